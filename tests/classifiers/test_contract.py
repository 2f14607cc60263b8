"""What every method promises."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from pyimp.classifiers import GBM, NN, PLR, RDA, RF, SVM
from pyimp.classifiers._base import Tuning, deal_folds
from tests.classifiers.support import blobs

SMALL_GRIDS = {
    PLR: {"alpha": [0, 1]},
    SVM: {"gamma": [0.1, 1], "cost": [1, 8]},
    RF: {"ntree": [10, 30], "nodesize": [1, 4]},
    NN: {"size": [1, 4], "decay": [0.01, 1]},
    RDA: {"alpha": [0, 0.9], "delta": [0, 0.1]},
    GBM: {"eta": [0.3], "max_depth": [1, 2], "subsample": [0.9], "nrounds": [5, 20]},
}
each_method = pytest.mark.parametrize("method", SMALL_GRIDS)


def seeded(method, **settings):
    model = method(**settings)
    return model.set_params(random_state=0) if "random_state" in model.get_params() else model


def tune_and_fit(method, X, y, folds):
    model = seeded(method)
    tuning = model.tune(X, y, folds, method.check_grid(SMALL_GRIDS[method]))
    return tuning, model.set_params(**tuning.points[tuning.best]).fit(X, y)


@parametrize_with_checks([method() for method in SMALL_GRIDS])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("method", "grid"),
    [
        (PLR, {"alpha": [0, 0.2, 0.4, 0.6, 0.8, 1], "lambda_": [None]}),
        (SVM, {"gamma": [0.01, 0.1, 1, 10, 100, 1000], "cost": [1, 2, 4, 8, 16, 32, 64]}),
        (NN, {"size": [1, 2, 4, 8, 16, 32, 64], "decay": [0.001, 0.01, 0.1, 1, 2, 4, 8, 16]}),
        (RDA, {"alpha": pytest.approx(np.linspace(0, 0.999, 6)), "delta": [0, 0.1, 1, 2, 3, 4]}),
    ],
)
def test_default_grids_are_those_of_r_without_a_gamma_of_zero(method, grid):
    assert method.check_grid({}) == grid


@pytest.mark.parametrize("method", [NN, RDA])
@pytest.mark.parametrize("sizes", [(24, 12), (9, 18, 12)])
def test_a_grid_scores_as_each_point_fitted_alone(method, sizes):
    X, y = blobs(sizes, spread=0.7)
    # Every fold has the classes in the same shares, so "balanced" means the same with and without it.
    folds, model = deal_folds(y, 3), seeded(method)

    tuning = model.tune(X, y, folds, method.check_grid(SMALL_GRIDS[method]))

    scores = [
        cross_val_score(clone(model).set_params(**point), X, y, cv=PredefinedSplit(folds)).mean()
        for point in tuning.points
    ]
    assert_allclose(tuning.errors, 1 - np.array(scores), atol=1e-12)


@each_method
@pytest.mark.parametrize("n_folds", [2, 3, "one row each"])
@pytest.mark.parametrize("sizes", [(20, 2), (1, 20), (15, 1, 15), (2, 15, 15), (1, 1), (1, 1, 1)])
def test_tiny_classes_can_be_tuned_and_fitted(method, sizes, n_folds):
    X, y = blobs(sizes, spread=3)
    folds = np.arange(len(y)) if n_folds == "one row each" else np.arange(len(y)) % n_folds

    tuning, model = tune_and_fit(method, X, y, folds)

    assert ((tuning.errors >= 0) & (tuning.errors <= 1 + 1e-12)).all()
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.predict_proba(X[:1]).shape == (1, len(sizes))


@each_method
def test_a_class_missing_from_a_fold_costs_only_its_own_rows(method):
    y = np.repeat([0, 1, 2], [4, 18, 18])
    X = 3.0 * y[:, None] - 4
    folds = np.where(y == 0, 0, np.arange(40) % 3 + 1)

    tuning, _ = tune_and_fit(method, X, y, folds)

    assert tuning.errors.min() == pytest.approx(1 / 3 if method is PLR else 1 / 4)


@each_method
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("n_constant", [0, 2])
def test_one_feature_is_enough_with_or_without_constant_ones(method, n_classes, n_constant):
    y = np.arange(45) % n_classes
    feature = 2 * (y - y.mean()) + np.random.default_rng(0).normal(scale=0.1, size=45)
    X = np.column_stack([feature, np.full((45, n_constant), 0.1)])

    tuning, model = tune_and_fit(method, X, y, deal_folds(y, 5))

    assert tuning.errors.min() == 0
    assert_array_equal(model.predict(X), y)


@each_method
@pytest.mark.parametrize("sizes", [(20, 10), (10, 15, 20)])
def test_constant_features_alone_leave_the_classes_about_equally_likely(method, sizes):
    _, y = blobs(sizes)
    X = np.full((len(y), 2), 0.1)

    _, model = tune_and_fit(method, X, y, deal_folds(y, 3))

    if method is not RF:  # Its probabilities are shares of hard votes.
        assert_allclose(model.predict_proba(X), 1 / len(sizes), atol=0.05)
    assert np.ptp(model.predict(X)) == 0


@each_method
def test_probabilities_follow_the_sorted_labels_whatever_their_order_in_the_data(method):
    X, y = blobs([20, 20, 20], spread=0)
    X += 6 * np.eye(3)[y]
    order = np.argsort((y + 2) % 3, kind="stable")
    labels = pd.Categorical(np.array(["a", "b", "c"])[y[order]], categories=["c", "a", "b"])

    model = seeded(method).fit(X[order], labels)

    assert model.classes_.tolist() == ["a", "b", "c"]
    assert np.mean(model.predict_proba(X).argmax(axis=1) == y) > 0.9


@each_method
def test_a_row_is_predicted_alike_alone_and_among_thousands(method):
    X, y = blobs([20, 20, 20])
    model = seeded(method).fit(X, y)

    stacked = model.predict_proba(np.tile(X, (200, 1)))

    assert_allclose(stacked[-60:], [model.predict_proba([row])[0] for row in X], atol=1e-12)


@each_method
def test_the_layout_of_the_data_does_not_matter(method):
    X, y = blobs([20, 20])
    X = X.round()
    awkward = np.asfortranarray(X.astype(np.int32))
    awkward.flags.writeable = False

    assert_array_equal(
        seeded(method).fit(awkward, y).predict_proba(awkward), seeded(method).fit(X, y).predict_proba(X)
    )


@each_method
@pytest.mark.parametrize("unit", [1e-100, 1e-9, 1e9, 1e100])
def test_extreme_units_still_give_probabilities(method, unit):
    X, y = blobs([15, 10, 12])

    _, model = tune_and_fit(method, unit * X, y, deal_folds(y, 3))

    assert_allclose(model.predict_proba(unit * X).sum(axis=1), 1)


@pytest.mark.parametrize("method", [PLR, SVM, NN, RDA])
def test_balanced_weights_find_a_rare_class(method):
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], [285, 15])
    X, rare = rng.normal(size=(300, 2)) + y[:, None], rng.normal(size=(500, 2)) + 1

    assert seeded(method).fit(X, y).predict(rare).mean() > 0.6
    assert seeded(method, class_weight=None).fit(X, y).predict(rare).mean() < 0.3


def test_the_first_point_wins_when_errors_differ_by_rounding():
    assert Tuning([{}, {}, {}], np.array([0.2, 4 / 27 + 3e-17, 4 / 27])).best == 1


@pytest.mark.parametrize(
    ("method", "name", "value"),
    [
        (NN, "size", 0),
        (NN, "size", 2.5),
        (NN, "decay", -1),
        (SVM, "gamma", -1),
        (SVM, "cost", 0),
        (PLR, "alpha", 1.5),
        (PLR, "lambda_", np.nan),
        (RDA, "alpha", 1),
        (RDA, "delta", "1"),
    ],
)
def test_a_bad_value_is_refused_by_name(method, name, value):
    with pytest.raises(ValueError, match=f"{name} must be .*; got {value!r}"):
        method(**{name: value}).fit(*blobs([5, 5]))
    with pytest.raises(ValueError, match=f"{name} must be"):
        method.check_grid({name: [value]})


def test_an_unknown_or_empty_grid_is_refused():
    with pytest.raises(ValueError, match="grid key of SVM must be one of 'gamma', 'cost'; got 'C'"):
        SVM.check_grid({"C": [1]})
    with pytest.raises(ValueError, match="cost is empty"):
        SVM.check_grid({"cost": []})


@each_method
def test_each_fold_is_scored_on_its_own_version_of_the_features(method):
    """Only the rows of a fold's own version carry the classes the right way round."""
    y, folds = np.arange(60) % 2, np.arange(60) // 20
    X = np.random.default_rng(0).normal(size=(60, 2)) / 10 + 4 * y[:, None]
    misleading = np.array([np.where((folds == fold)[:, None], 4 - X, X) for fold in range(3)])
    grid = method.check_grid(SMALL_GRIDS[method])

    plain, same, wrong = (
        seeded(method).tune(X, y, folds, grid, each) for each in (None, [X] * 3, misleading)
    )

    assert_array_equal(same.errors, plain.errors)
    assert (plain.errors.min(), wrong.errors[plain.errors == 0].max()) == pytest.approx((0, 1))

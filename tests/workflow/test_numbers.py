"""A continuous response, N-PLS, and samples that follow each other."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsRegressor

import pyimp
from benchmarks.workflow import rmse_by_grid_search
from tests.support import shared_file

GRIDS = {"alpha": 0.5, "gamma": 0.1, "cost": 4, "ntree": 30, "nodesize": 5, "size": 2, "decay": 0.1}
GRIDS |= {"max_depth": 2, "nrounds": 20, "eta": 0.2}


@pytest.fixture(scope="module")
def amount(data):
    """It follows the first of the two components."""
    return 20 + 3 * data.weights["samples"][:, 0] + np.random.default_rng(5).normal(size=80)


@pytest.fixture(scope="module")
def regress(run, amount):
    return lambda **options: run(**{"y": amount, "method": "PLR", "nrep": 3} | options)


@pytest.fixture(scope="module")
def fitted(regress):
    return regress(method=["PLR", "SVM", "RF", "NN", "GBM", "SCE"], parameters=GRIDS, nfolds=2)


def test_every_method_beats_the_training_mean_by_the_usual_measures(fitted, amount):
    rows = fitted.predictions.query("replication == 1 and method == 'RF'")
    ours = fitted.measures.query("replication == 1 and method == 'RF'").iloc[0]
    table = fitted.summary().query("metric == 'rmse'")
    scorers = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    constant = [np.sqrt(np.mean((amount[b] - amount[a].mean()) ** 2)) for a, b in fitted.splits]

    assert_allclose(
        ours[["rmse", "mae", "r2"]].tolist(), [f(rows["truth"], rows["predicted"]) for f in scorers]
    )
    assert_allclose(table["training_mean"], np.mean(constant))
    assert (table["mean"] < 0.7 * table["training_mean"]).all()
    assert fitted.best()[1] == table.loc[table["mean"].idxmin(), "method"]
    assert f"Test RMSE {fitted.selected['rmse'].mean():.3g}" in repr(fitted).splitlines()[1]


def test_the_default_methods_for_numbers_leave_out_rda(regress):
    assert regress(method=None, parameters=GRIDS, nrep=1, nfolds=2).methods == [
        "PLR",
        "SVM",
        "RF",
        "NN",
        "GBM",
    ]


@pytest.mark.parametrize("kind", ["marginal", "conditional", "wilks"])
def test_importance_finds_the_component_that_carries_the_numbers(fitted, amount, kind):
    scores = fitted.scores().pivot(index="sample", columns="component", values="score")
    carrier = scores.corrwith(pd.Series(amount)).abs().idxmax()

    if kind == "wilks":
        table = pyimp.wilks_importance(fitted).to_frame().assign(method="SCE")
    else:
        table = pyimp.pficpfa(fitted, type=kind, random_state=0).test()

    assert (table.loc[table.groupby("method")["importance"].idxmax(), "feature"] == carrier).all()


def test_the_rise_in_rmse_is_that_of_shuffling_by_hand(regress, amount):
    result = regress(nrep=1)
    own, rng = result.replications[0], np.random.default_rng(0)
    model, rows, y = own.classifiers[2]["PLR"], own.features[2].test, amount[own.test]
    shuffled = np.tile(rows, (3000, 1, 1))
    shuffled[..., 0] = rng.permuted(shuffled[..., 0], axis=1)
    errors = model.predict(shuffled.reshape(-1, 2)).reshape(3000, -1) - y
    rises = np.sqrt((errors**2).mean(axis=1)) - result.measures["rmse"][0]

    found = pyimp.pficpfa(result, nshuffles=3000, random_state=0).importances[0, 0]

    assert found == pytest.approx(rises.mean(), abs=4 * rises.std() * np.sqrt(2 / 3000))


@pytest.mark.parametrize(
    ("y", "family", "found"),
    [
        (np.arange(80) / 7, None, "gaussian"),
        (pd.array(np.arange(80) / 7, dtype="Float64"), None, "gaussian"),
        (np.arange(80) % 5, "gaussian", "gaussian"),
        (np.arange(80.0) % 5, None, "multinomial"),
        (np.arange(80) % 2 + 0.5, None, "multinomial"),
        (np.arange(80) % 2, "binomial", "multinomial"),
    ],
)
def test_the_task_follows_the_values_or_the_family(regress, y, family, found):
    assert regress(y=y, family=family, nrep=1, parameters={"alpha": 0}).task.family == found


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": np.full(80, 2.5)}, "constant response"),
        ({"y": np.full(80, 2.5), "family": "gaussian"}, "all have y = 2.5. A constant"),
        ({"y": np.r_[np.arange(79) / 7, np.nan]}, "y is missing .* position 79"),
        ({"y": np.r_[np.arange(79) / 7, np.inf]}, "(?i)infinit"),
        ({"y": ["1.5", "2.5"] * 40, "family": "gaussian"}, "holds text, such as '1.5'"),
        ({"y": np.arange(80)}, 'say family="gaussian"'),
        ({"y": np.arange(80) % 3, "family": "binomial"}, "two classes, but y has 3"),
        ({"family": "multinomial"}, "continuous values"),
        ({"family": "poisson"}, "family must be one of"),
        ({"y": np.r_[np.zeros(70), 1:11], "family": "gaussian", "splits": "time"}, "replication 0 all have"),
        ({"method": "RDA"}, "for a y of numbers"),
        ({"method": LogisticRegression()}, "cannot predict numbers"),
        ({"y": [0, 1] * 40, "method": Ridge()}, "cannot predict classes"),
        ({"parameters": {"delta": 1}}, "got 'delta'"),
        ({"class_weight": "none"}, "class_weight applies to classes"),
        ({"positive": 1}, "applies to classes"),
        ({"splits": "ordered"}, "'blocks', 'time'"),
        ({"splits": "time", "nrep": 60}, "too few for 60"),
    ],
)
def test_a_response_or_option_that_does_not_suit_is_refused_with_the_cause(regress, options, message):
    with pytest.raises(ValueError, match=message):
        regress(**options)


def test_what_needs_classes_says_so(fitted, data, amount):
    tuned = pyimp.tunecpfa(data.X, amount, model="pca", nfac=2, method="PLR", random_state=0)
    calls = [fitted.roc, fitted.confusion, lambda: tuned.predict_proba(data.X)]

    for call in [*calls, lambda: tuned.predict(data.X, threshold=0.5)]:
        with pytest.raises(ValueError, match=r"numbers|two classes"):
            call()


def test_the_unit_of_the_response_changes_no_choice_and_the_callers_y_is_not_kept(regress, amount):
    y = amount * 1e-200
    small, plain = regress(y=y, nfac=[1, 2]), regress(nfac=[1, 2])
    y[:] = 0

    assert_allclose(small.selected[["nfac", "r2"]], plain.selected[["nfac", "r2"]], rtol=1e-6)
    assert small.best() == plain.best()


def test_a_scikit_learn_regressor_is_tuned_as_grid_search_would(regress, amount):
    grid = {"n_neighbors": [1, 5, 25]}
    own = regress(method={"kNN": (KNeighborsRegressor(), grid)}, nrep=1).replications[0]
    search = GridSearchCV(
        KNeighborsRegressor(), grid, cv=PredefinedSplit(own.folds), scoring="neg_mean_squared_error"
    )
    search.fit(own.features[2].train, amount[own.train])

    assert_allclose(own.classifiers[2]["kNN"].grid["cv_error"] ** 2, -search.cv_results_["mean_test_score"])


def test_screen_ranks_levels_by_their_correlation_with_whole_numbers(regress):
    X, y = np.random.default_rng(0).normal(size=(80, 30, 2)), np.arange(80)
    X[:, 7] -= y[:, None] / 20
    X[::3, 7, 0] = X[::2, 8] = np.nan

    result = regress(
        X=X, y=y, family="gaussian", model="pca", nfac=1, preprocess=pyimp.Screen(keep=1), nrep=1
    )

    assert np.flatnonzero(result.replications[0].preprocessor.levels[0]).tolist() == [7]


@pytest.mark.parametrize("groups", [None, (np.arange(80) // 2 * 7) % 40])
def test_blocks_test_each_sample_once_and_time_never_trains_on_the_future(regress, groups):
    blocks, time = (regress(splits=kind, nrep=5, groups=groups, model="pca") for kind in ("blocks", "time"))

    assert_array_equal(np.concatenate([test for _, test in blocks.splits]), range(80))
    assert all(len(train) == 64 for train, _ in blocks.splits)
    assert [(len(train), len(test)) for train, test in time.splits][::4] == [(32, 8), (64, 16)]
    assert all(np.array_equal(np.concatenate(pair), range(pair[1][-1] + 1)) for pair in time.splits)
    for each in blocks.replications + time.replications:
        assert set(np.diff(each.folds)) == {0, 1}
        assert groups is None or set(groups[each.train]).isdisjoint(groups[each.test])


def test_drifting_samples_fool_random_splits_so_the_default_is_blocks(regress):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(200, 4, 3)).cumsum(axis=0), rng.normal(size=200).cumsum()
    options = {"X": X, "y": y, "model": "pca", "nfac": 6, "nrep": 5}

    mixed, blocks = regress(splits="random", **options), regress(**options)

    assert mixed.selected["r2"].mean() > 0.5 > 0 > blocks.selected["r2"].mean()
    assert ['splits="blocks"' in repr(each) for each in (mixed, blocks, regress())] == [True, False, False]
    assert ["in blocks" in repr(each) for each in (mixed, blocks, regress(X=X, y=np.sort(y)))] == [
        False,
        True,
        False,
    ]
    assert blocks.measures.equals(regress(splits="blocks", **options).measures)
    assert_array_equal(
        pyimp.tunecpfa(X, y, model="pca", nfac=1, method="PLR").fit.folds, np.arange(200) // 20
    )


def test_the_regressor_predicts_new_samples(data, amount):
    model = pyimp.CPFARegressor(model="npls", nfac=[1, 2], nfolds=4, random_state=0)

    assert cross_val_score(model, data.X, amount, cv=3).mean() > 0.7
    assert_array_equal(model.fit(data.X, amount, foldid="blocks").tuned_.fit.folds, np.arange(80) // 20)


def test_the_tuning_error_of_npls_is_that_of_refitting_it_in_each_fold():
    rng, folds = np.random.default_rng(0), np.arange(40) % 4
    X, y = rng.normal(size=(40, 9, 5)), rng.normal(size=40)

    tuned = pyimp.tunecpfa(
        X, y, model="npls", nfac=[1, 3], method="PLR", parameters={"lambda": 0, "alpha": 0}, foldid=folds
    )

    for nfac, error in zip([1, 3], tuned.tuning["cv_error"], strict=True):
        plain = cross_val_predict(pyimp.NPLS(nfac), X, y, cv=PredefinedSplit(folds))
        assert error == pytest.approx(metrics.root_mean_squared_error(y, plain))


@pytest.mark.parametrize("is_numeric", [False, True])
def test_npls_finds_a_small_component_in_four_ways_with_gaps_that_pca_passes_over(run, is_numeric):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(120, 4)) * [3, 3, 3, 1]
    X = np.einsum("kr,ir,jr,lr->kijl", scores, *(rng.normal(size=(size, 4)) for size in (7, 6, 5)))
    X[rng.random(X.shape) < 0.05] = np.nan
    y = scores[:, 3] if is_numeric else scores[:, 3] > 0

    aimed, blind = (
        run(X, y, model=model, nfac=2, method="PLR", nrep=2, nfolds=2).selected.iloc[:, 3].mean()
        for model in ("npls", "pca")
    )

    assert aimed < 0.7 * blind


def test_sugar_npls_is_as_good_as_tensorlys_and_the_odd_sample_is_flagged():
    sugar = np.load(shared_file("data/multiway/sugar_fluorescence.npz"))
    X = np.where(sugar["emission"][:, None] < sugar["excitation"] + 20, np.nan, sugar["X"])
    options = {"family": "gaussian", "method": "PLR", "nfolds": 4}

    result = pyimp.cpfa(X, sugar["ash"], model="npls", nrep=3, splits="random", **options)
    outliers = pyimp.cpfa(X, sugar["ash"], nfac=4, nrep=1, nstart=2, **options).outliers()

    assert result.nfac == list(range(1, 9))
    assert result.selected["rmse"].mean() <= 1.03 * rmse_by_grid_search(X, 1.0 * sugar["ash"], result)
    assert outliers["residual_ratio"].idxmax() == 70
    assert outliers["outlier"][70]
    assert outliers["outlier"].mean() < 0.04

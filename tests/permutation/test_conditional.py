"""Conditional shuffles, and their test."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

from benchmarks.permutation_level import KINDS, conditional_rates
from pyimp.evaluation import engine
from pyimp.evaluation.conditioning.conditioner import Conditioner
from pyimp.permutation import permutation_importance
from tests.permutation.support import holds_level, total


def correlated(n, seed=0):
    X = np.random.default_rng(seed).normal(size=(n, 3))
    X[:, 1] = 0.8 * X[:, 0] + 0.6 * X[:, 1]
    return X


def means(model, X, **options):
    return permutation_importance(model, X, model(X), random_state=0, **options).importances.mean(axis=1)


@pytest.mark.parametrize("X_train", [None, correlated(2000, 1)], ids=["folds", "training rows"])
@pytest.mark.parametrize("conditional", [True, "forest", LinearRegression()])
def test_conditional_importance_is_twice_the_unexplained_variance(conditional, X_train):
    assert_allclose(
        means(total, correlated(2000), conditional=conditional, X_train=X_train), [0.72, 0.72, 2], rtol=0.08
    )


def test_a_group_is_conditioned_on_the_columns_outside_it():
    groups = {"pair": [0, 1], "all": [0, 1, 2]}
    assert_allclose(
        means(total, correlated(4000), conditional="ridge", feature_groups=groups), [7.2, 9.2], rtol=0.06
    )


def test_the_result_says_how_well_each_feature_was_predicted():
    X = correlated(1000)
    X[:, 1] = X[:, 0] ** 2 + 0.5 * np.random.default_rng(1).normal(size=1000)
    result = permutation_importance(total, X, total(X), conditional=True, random_state=0)
    assert_allclose(result.test()["explained"], [0, 2 / 2.25, 0], atol=0.03)
    assert "explained" in repr(result)


def test_a_forest_follows_what_no_sum_of_curves_and_products_can():
    X = np.random.default_rng(0).uniform(size=(1500, 5))
    X[:, 4] = (X[:, :4] > 0.4).all(axis=1) + 0.05 * X[:, 4]
    results = (
        permutation_importance(total, X, total(X), features=[4], conditional=each)
        for each in (True, "forest")
    )
    ridge, forest = (each.keys["explained"][0] for each in results)
    assert forest > ridge + 0.05


@pytest.mark.parametrize("conditional", [True, "ridge", "forest"])
@pytest.mark.parametrize("with_training_rows", [False, True])
def test_the_model_gets_only_values_that_the_feature_takes(conditional, with_training_rows):
    rng, X = np.random.default_rng(0), correlated(600)
    frame = pd.DataFrame(
        {
            "severity": X[:, 0],
            "level": np.exp(2 * X[:, 1]),
            "site": rng.integers(15, size=600),
            "lab": np.where(X[:, 0] > 0, X[:, 2], np.nan),
            "ward": pd.Categorical(np.where(X[:, 0] > 0.5, "acute", "general")),
            "day": pd.Timestamp("2020") + pd.to_timedelta((100 * X[:, 1]).round(), "D"),
        }
    )
    seen = []

    def model(rows):
        seen.append(rows)
        return rows.severity + np.log(rows.level) + 0.1

    train = {"X_train": frame[300:]} if with_training_rows else {}
    permutation_importance(model, frame[:300], X[:300, 0], conditional=conditional, random_state=0, **train)
    assert all(rows.dtypes.equals(frame.dtypes) for rows in seen)
    assert all(rows[name].isin(frame[name]).all() for rows in seen for name in frame)
    shuffled = seen[-1]
    assert np.mean(shuffled.lab.isna() != (shuffled.severity < 0)) < 0.03
    assert np.mean((shuffled.ward == "acute") != (shuffled.severity > 0.5)) < 0.03


def test_units_do_not_matter():
    X, units = correlated(200), np.array([1e-170, 1e170, 1])
    assert_allclose(
        means(lambda X: total(X / units), X * units, conditional="ridge"),
        means(total, X, conditional="ridge"),
    )


def test_a_row_never_teaches_its_own_conditioning_and_nor_does_its_group():
    X, memory = correlated(300)[:, [0, 2]], KNeighborsRegressor(1)
    twins, groups = X.repeat(4, axis=0), np.arange(1200) // 4
    for data, options in [(X, {}), (X, {"X_train": X.copy()}), (twins, {"groups": groups})]:
        assert_allclose(means(total, data, conditional=memory, **options), 2 * X.var(axis=0), rtol=0.1)
    assert means(total, twins, conditional=memory).max() < 1


@pytest.mark.parametrize("conditional", ["ridge", "forest", (LinearRegression(), LogisticRegression())])
def test_a_category_is_drawn_from_its_predicted_probability(conditional):
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    share = expit(3 * x)
    frame = pd.DataFrame({"x": x, "kind": np.where(rng.random(3000) < share, "u", "v")})
    rise = means(lambda data: 2.5 * (data.kind == "u"), frame, conditional=conditional, features="kind")
    assert rise == pytest.approx(2.5**2 * np.mean(2 * share * (1 - share)), rel=0.06)


@pytest.mark.parametrize("conditional", ["ridge", ExtraTreesRegressor(3)])
def test_codes_stay_codes_and_training_categories_are_matched_by_value(conditional):
    X, train = correlated(200), correlated(400, 1)
    X[:, 1], train[:, 1] = 7 * np.digitize(X[:, 0], [-0.5, 0.5]), 7 * np.digitize(train[:, 0], [-0.5, 0.5, 2])

    def model(X):
        assert np.isin(X[:, 1], [0, 7, 14]).all()
        return X[:, 1] / 2

    assert means(model, X, conditional=conditional, X_train=train)[1] < means(model, X)[1] / 5


def test_a_number_follows_the_category_that_it_is_grouped_with():
    X = correlated(1000)
    X[:, 2] = X[:, 2] + X[:, 0] > 0
    X[:, 1] = 5 * X[:, 2] + 0.1 * X[:, 1]
    rise = means(
        lambda X: X[:, 1] - 5 * X[:, 2], X, conditional="ridge", feature_groups=[[1, 2]], features=[]
    )
    assert rise < 0.5  # Drawn apart, they would give about 8.


def test_gaps_constants_and_copies_can_be_conditioned_on():
    X = correlated(2000)
    X = np.column_stack([X, np.ones(2000), X[:, 2]])
    X[::10, 0] = np.nan
    rises = means(lambda X: np.nansum(X, axis=1), X, conditional="ridge")
    assert np.all((rises[:2] > 0.6) & (rises[:2] < 1))
    assert_allclose(rises[2:], 0, atol=1e-6)


def test_a_constant_response_and_an_empty_column_give_no_importance():
    X = correlated(100) * [1, 1, np.nan]
    result = permutation_importance(lambda X: X[:, 0], X, np.full(100, 2.5), conditional=True)
    assert_allclose(result.importances, 0, atol=1e-12)


def test_an_identifier_can_be_shuffled_and_conditioned_on():
    frame = pd.DataFrame({"x": correlated(200)[:, 0], "id": np.arange(200).astype(str)})
    assert_allclose(
        means(lambda data: data.x / 2, frame, conditional=True), [frame.x.var() / 2, 0], rtol=0.15
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("classes", "n_columns"), [(False, 6), (True, 50)])
def test_the_level_holds_however_a_null_feature_depends_on_the_others(kind, classes, n_columns):
    null, weak = conditional_rates(kind, "polynomial", classes, n_columns, 30)
    assert holds_level(null, 30)
    assert weak > (0.15 if classes else 0.5)


@pytest.mark.parametrize("conditional", ["forest", DummyRegressor()])
def test_the_level_holds_with_any_conditioning_model(conditional):
    assert holds_level(
        conditional_rates("square", "polynomial", False, 6, 30, conditional=conditional)[0], 30
    )


def test_a_marginal_test_flags_a_null_feature_that_the_model_leans_on():
    assert conditional_rates("linear", "polynomial", False, 6, 20, conditional=False)[0] > 0.6


def test_a_poor_sampler_does_not_make_a_null_feature_important(monkeypatch):
    monkeypatch.setattr(Conditioner, "_predicted", lambda self, targets, *_: (0 * targets, targets))
    assert holds_level(conditional_rates("square", "polynomial", False, 6, 40)[0], 40, 0.1)


def test_a_model_that_knows_more_than_the_regression_keeps_its_power():
    def model(X):
        return 5 * np.sign(X[:, 0] * X[:, 1] * X[:, 2]) + 0.2 * X[:, 3]

    X = np.random.default_rng(0).normal(size=(300, 5))
    result = permutation_importance(
        model, X[:, :4], model(X) + 0.3 * X[:, 4], conditional=True, random_state=0
    )
    assert result.test().p_value[3] < 1e-6


@pytest.mark.parametrize("n_columns", [400, 1500])
def test_few_of_many_columns_are_found(n_columns):
    X = np.random.default_rng(0).normal(size=(300, n_columns))
    X[:, 1] = X[:, 200] ** 2 + X[:, 300] * X[:, 301] + 0.3 * X[:, 1]
    result = permutation_importance(total, X, total(X), features=[0, 1], conditional=True, random_state=0)
    assert_allclose(result.to_frame()["explained"], [0, 0.97], atol=0.05)


def test_a_very_wide_table_of_mixed_columns_is_conditioned_alike_for_any_features_and_workers():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 700)))
    X[600] = np.sin(2 * X[5]) + 0.1 * X[600]
    X[1] = np.where(X[650] > 0, "high", "low")
    X.loc[X[400] > 1, 2] = np.nan

    def run(features, **options):
        def model(X):
            return X[600] + (X[1] == "high") + X[2].fillna(0)

        return permutation_importance(
            model, X, model(X), features=features, conditional=True, random_state=0, **options
        )

    together = run([600, 1, 2], n_jobs=2)

    assert (together.keys["explained"][:2] > 0.8).all()
    assert_allclose(together.importances[0], run([600]).importances[0])


def test_typical_values_give_the_same_beside_the_shuffles_as_in_a_pass_of_their_own(monkeypatch):
    X = correlated(200)
    y, options = total(X) + X[:, 0] ** 2, {"conditional": True, "n_repeats": 3, "random_state": 0}
    together = permutation_importance(total, X, y, **options).test()
    monkeypatch.setattr(engine, "MAX_SHUFFLES", 3)
    monkeypatch.delattr(engine, "_run_at_once")

    pd.testing.assert_frame_equal(permutation_importance(total, X, y, **options).test(), together)

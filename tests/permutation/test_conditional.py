"""Conditional shuffles, and the test over rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor

from benchmarks.permutation_level import rejection_rates
from pyimp.evaluation.ridge import _PENALTIES, TunedRidge
from pyimp.permutation import permutation_importance
from tests.permutation.support import regression, shuffles


def correlated(n, seed=0):
    X = np.random.default_rng(seed).normal(size=(n, 3))
    X[:, 1] = 0.8 * X[:, 0] + 0.6 * X[:, 1]
    return X


def total(X):
    return np.asarray(X, dtype=float).sum(axis=1)


def means(model, X, **options):
    return permutation_importance(model, X, model(X), random_state=0, **options).importances.mean(axis=1)


@pytest.mark.parametrize("X_train", [None, correlated(2000, 1)], ids=["folds", "training rows"])
@pytest.mark.parametrize("conditional", ["ridge", "forest", LinearRegression()])
def test_conditional_importance_is_twice_the_unexplained_variance(conditional, X_train):
    assert_allclose(
        means(total, correlated(2000), conditional=conditional, X_train=X_train), [0.72, 0.72, 2], rtol=0.08
    )


def test_a_group_is_conditioned_on_the_columns_outside_it():
    groups = {"pair": [0, 1], "all": [0, 1, 2]}
    assert_allclose(
        means(total, correlated(4000), conditional="ridge", feature_groups=groups), [7.2, 9.2], rtol=0.06
    )


def test_a_forest_follows_a_curve_that_ridge_misses():
    X = correlated(1000)[:, [0, 2]]
    X[:, 1] = X[:, 0] ** 2 + 0.3 * X[:, 1]
    ridge, forest = (means(lambda X: X[:, 1], X, conditional=each)[1] for each in ("ridge", "forest"))
    assert forest < 0.5 < 3 < ridge


def test_units_do_not_matter():
    X, units = correlated(200), np.array([1e-170, 1e170, 1])
    assert_allclose(
        means(lambda X: total(X / units), X * units, conditional="ridge"),
        means(total, X, conditional="ridge"),
    )


def test_a_row_never_teaches_its_own_conditioning_and_nor_does_its_group():
    X, memory = correlated(300)[:, [0, 2]], KNeighborsRegressor(1)
    assert means(total, X, conditional=memory).min() > 2
    assert means(total, X, conditional=memory, X_train=X.copy()).min() > 2
    twins, groups = X.repeat(2, axis=0), np.arange(600) // 2
    assert (
        means(total, twins, conditional=memory, groups=groups).min()
        > 2
        > means(total, twins, conditional=memory).max()
    )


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
    with pytest.raises(AssertionError):
        means(model, X, conditional=conditional, categorical_features=[])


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


def test_too_many_categories_are_refused_by_name():
    frame = pd.DataFrame({"x": np.arange(200.0), "id": np.arange(200).astype(str)})
    with pytest.raises(ValueError, match="'id' has 200 categories"):
        means(lambda data: data.x / 3, frame, conditional="ridge")


@pytest.mark.parametrize("n_rows", [8, 40])
def test_the_ridge_penalty_minimises_generalised_cross_validation(n_rows):
    Z = np.random.default_rng(0).normal(size=(n_rows, 6))
    Z[:, 0] += Z[:, 3]
    others, target = Z[:, 2:] - Z[:, 2:].mean(axis=0), Z[:, 0]
    singular = np.linalg.svd(others, compute_uv=False) ** 2
    residuals = [target - Ridge(each).fit(others, target).predict(others) for each in n_rows * _PENALTIES]
    free = [n_rows - 1 - np.sum(singular / (singular + each)) for each in n_rows * _PENALTIES]
    best = np.argmin(np.sum(np.square(residuals), axis=1) / np.square(free))
    ridge = TunedRidge(Z, np.arange(n_rows))
    assert_allclose(
        (Z - ridge.mean) @ ridge.residual_weights(np.array([0, 1]), np.array([0]))[:, 0], residuals[best]
    )


@pytest.mark.parametrize("column", [0, 3])
def test_the_standard_error_counts_every_pair_of_rises_that_share_a_row(column):
    X, y = regression(60)
    model, w = LinearRegression().fit(*regression(30, seed=1)), np.arange(60) / 1770
    donors = shuffles(60, 3)
    error = model.predict(X) - y
    d = (error + model.coef_[column] * (X[donors, column] - X[:, column])) ** 2 - error**2
    centred = w * (d - np.mean(d @ w)) / 3
    touches = (np.eye(60)[np.tile(np.arange(60), 3)] + np.eye(60)[donors.ravel()]) * centred.reshape(-1, 1)
    variance = max(np.sum(centred.sum(axis=0) ** 2), np.sum(touches.sum(axis=0) ** 2) - np.sum(centred**2))

    row = (
        permutation_importance(model, X, y, sample_weight=w, n_repeats=3, random_state=0).test().iloc[column]
    )

    assert row.se == pytest.approx(np.sqrt(variance * 59 / 58))
    assert row.p_value == pytest.approx(stats.t.sf(np.mean(d @ w) / row.se, 58))


def test_intervals_cover_the_true_importance_of_a_strong_feature():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        X = rng.normal(size=(300, 1))
        result = permutation_importance(total, X, X[:, 0] + 0.3 * rng.normal(size=300), random_state=rng)
        row = result.test(correction=None).iloc[0]
        covered.append(row.lower < 2 < row.upper)
    assert 0.92 <= np.mean(covered) <= 0.98  # Ignoring the donors would halve the standard error.


def test_repeated_rows_in_groups_bring_no_further_evidence():
    X, y = regression(100)
    model, rows = LinearRegression().fit(X, y), np.arange(100).repeat(8)
    alone = permutation_importance(model, X, y, n_repeats=40, random_state=0).test()
    grouped = permutation_importance(
        model, X[rows], y[rows], groups=rows, n_repeats=40, random_state=0
    ).test()
    assert_allclose(grouped.se, alone.se, rtol=0.2)
    assert grouped.df.tolist() == [99] * 4


def test_an_unused_feature_has_a_p_value_of_one():
    X, y = regression()
    table = permutation_importance(lambda X: X @ [2, -1, 0, 0], X, y).test(correction="bonferroni")
    assert table.p_value[2:].tolist() == [1, 1]
    assert_allclose(table.p_adjusted, np.minimum(1, 4 * table.p_value))


@pytest.mark.parametrize(("conditional", "n_runs"), [("ridge", 600), ("forest", 200)])
def test_conditional_tests_hold_their_level_and_have_power(conditional, n_runs):
    useful, *nulls, weak = rejection_rates(n_runs, conditional, False, False)
    # So few runs cannot tell 5% from 6%; the full simulation in the benchmarks does.
    assert max(nulls) * n_runs <= stats.binom.ppf(0.99, n_runs, 0.05)
    assert min(useful, weak) > 0.9


def test_a_marginal_test_flags_a_null_feature_that_the_model_leans_on():
    assert rejection_rates(40, None, False, False)[1] > 0.7

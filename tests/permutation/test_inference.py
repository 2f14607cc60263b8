"""Standard errors and tests: over rows, in time order, by resampling, and over replications."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from statsmodels.stats.multitest import multipletests

import pyimp
from benchmarks.permutation_level import scorer_rates, serial_rates, series
from pyimp.evaluation.significance.inference import replication_errors
from pyimp.evaluation.significance.inference import verdicts as t_test
from pyimp.permutation import CustomLoss, permutation_importance
from tests.permutation.support import classification, holds_level, regression, shuffles, total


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


def test_intervals_reach_into_the_long_tail_when_few_rows_carry_the_importance():
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        X = rng.normal(size=(200, 1)) ** 2
        row = permutation_importance(total, X, X[:, 0], random_state=rng).test().iloc[0]
        covered.append([row.lower < 4 < row.upper, abs(row.importance - 4) < 1.972 * row.se])
        assert row.lower == pytest.approx(row.importance - stats.t.ppf(0.975, row.df) * row.se)
    skewed, symmetric = np.mean(covered, axis=0)
    assert skewed > max(0.89, symmetric + 0.02)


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


@pytest.mark.parametrize("options", [{}, {"conditional": True}, {"classes": True, "loss": "roc_auc"}])
def test_an_independent_series_is_rejected_at_the_level(options):
    assert holds_level(serial_rates(0.95, 0.9, 100, model="polynomial", **options)[0], 200, 0.07)


def test_the_result_says_when_it_allowed_for_time_and_follows_a_date_index():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"slow": series(rng, 0.95, 400), "fast": rng.normal(size=400)}, pd.date_range("2020", periods=400)
    )
    y = X.fast + series(rng, 0.9, 400)
    mixed = X.sample(frac=1, random_state=0)
    ordered, dated, undated = (
        permutation_importance(total, *each, random_state=0)
        for each in [(X, y), (mixed, y), (mixed.to_numpy(), y[mixed.index].to_numpy())]
    )
    assert "serial correlation in slow" in ordered.notes[0]
    assert ordered.test().df[0] <= 10
    assert_allclose(dated.test().se[0], ordered.test().se[0], rtol=0.3)
    assert (undated.notes, undated.test().df.tolist()) == ((), [399, 399])
    assert undated.test().se[0] < ordered.test().se[0] / 2


@pytest.mark.parametrize("loss", ["neg_log_loss", "f1"])
def test_rows_sorted_by_class_are_no_time_series(loss):
    X, y = classification(400)
    y &= X[:, 1] < 0
    model, order = LogisticRegression().fit(X, y), np.argsort(y, kind="stable")
    result = permutation_importance(model, X[order], y[order], features=[0, 1], loss=loss, random_state=0)
    assert not result.notes


@pytest.mark.parametrize("conditional", [False, True])
def test_the_auc_test_holds_its_level_and_its_interval_covers(conditional):
    null, weak, coverage = scorer_rates("roc_auc", 0.5, conditional, 200)
    assert holds_level(null, 200)
    assert holds_level(1 - coverage, 200, 0.07)
    assert weak > 0.5


@pytest.mark.parametrize("conditional", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
def test_resampling_a_scorer_gives_the_standard_error_of_the_same_loss_over_rows(conditional, grouped):
    X, y = regression(600)
    rows = np.arange(200).repeat(3) if grouped else np.arange(600)
    losses = {
        "rows": "neg_mean_absolute_error",
        "function": CustomLoss(lambda y, predicted, W: W @ abs(y - predicted), "regression"),
        "scorer": CustomLoss(lambda model, X, y: -np.mean(abs(y - model(X))), "scorer"),
    }
    result = permutation_importance(
        total,
        X[rows],
        y[rows],
        loss=losses,
        conditional=conditional,
        groups=rows if grouped else None,
        random_state=0,
    )
    se = result.test().se.to_numpy().reshape(3, -1)
    assert_allclose(result["function"].importances, result["rows"].importances, atol=1e-12)
    assert_allclose(se[1], se[2])
    assert np.mean(se[1] / se[0]) == pytest.approx(1, abs=0.25)


def test_resampled_errors_are_stored_as_numbers(tmp_path):
    X, y = regression()
    result = permutation_importance(
        total, X, y, loss=CustomLoss(lambda y, f, W: np.median(abs(y - f)), "regression")
    )
    pyimp.save(result, tmp_path / "result.pyimp")
    for copy in (pickle.loads(pickle.dumps(result)), pyimp.load(tmp_path / "result.pyimp")):
        pd.testing.assert_frame_equal(copy.test(), result.test())
    assert result.test().se.gt(0).all()


def test_a_scorer_is_not_resampled_once_its_model_has_changed():
    X, y = regression()
    model = LinearRegression().fit(X, y)
    result = permutation_importance(model, X, y, loss=CustomLoss(LinearRegression.score, "scorer"))
    model.fit(X, -y)
    with pytest.warns(UserWarning, match="have changed since"):
        assert result.test().p_value.isna().all()


def test_holms_correction_equals_statsmodels():
    p_values = np.r_[np.random.default_rng(0).random(30) ** 4, 0.01, 0.01, 1]
    found = t_test(np.ones(34), None, None, np.r_[np.nan, p_values], 0.95, "holm").p_adjusted
    assert_allclose(found, np.r_[np.nan, multipletests(p_values, method="holm")[1]])


def test_replication_test_without_overlap_is_the_t_test():
    values = np.random.default_rng(3).normal(0.5, size=(3, 8))
    table = t_test(values.mean(axis=1), *replication_errors(values, 0).values(), None, 0.9, "fdr_bh")
    p_values = stats.ttest_1samp(values, 0, axis=1, alternative="greater").pvalue
    assert_allclose(table.p_value, p_values)
    assert_allclose(table.p_adjusted, stats.false_discovery_control(p_values))
    assert_allclose([table.lower, table.upper], stats.ttest_1samp(values, 0, axis=1).confidence_interval(0.9))


def test_replication_test_widens_for_overlap_and_skips_missing_values():
    nan = np.nan
    values = np.array([[1, 3, nan], [0.1 + 0.2, 0.3, 0.3], [1, nan, nan], [nan, nan, nan]])
    table = t_test(np.array([2, 0.3, 1, nan]), *replication_errors(values, 0.25).values(), None, 0.95, "holm")
    assert_allclose(table.se, [np.sqrt((1 / 2 + 0.25) * 2), 0, nan, nan], atol=1e-15)
    assert_allclose(table.p_value[1:], [1, nan, nan])
    assert table.p_adjusted[0] == pytest.approx(2 * table.p_value[0])

"""The engine on plain matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LogisticRegression, Ridge

from pyimp._input.options import random_source
from pyimp.evaluation.inference import replication_errors
from pyimp.evaluation.inference import verdicts as t_test
from pyimp.permutation import (
    forest_expectations,
    replaced_probabilities,
    ridge_expectations,
    shuffled_columns,
)
from pyimp.trees.forest import regression_forest


class Forest:
    def __init__(self, X, y):
        self.trees = regression_forest(X, np.eye(3)[y], n_trees=20, node_size=1, seed=0)[0]

    def tree_sum(self):
        return self.trees

    def predict_proba(self, X):
        return self.trees.predict(X)


@pytest.mark.parametrize("fit", [Forest, lambda X, y: LogisticRegression().fit(X, y)])
@pytest.mark.parametrize("n_shuffles", [1, 40])
def test_probabilities_equal_one_prediction_for_each_shuffle(fit, n_shuffles):
    X = np.random.default_rng(0).normal(size=(90, 4))
    model = fit(X, X[:, :3].argmax(axis=1))
    permutations = random_source(0).permutations(90, 4 * n_shuffles).reshape(4, n_shuffles, 90)

    intact, replaced = replaced_probabilities(model, X, shuffled_columns(X, permutations))

    assert_allclose(intact, model.predict_proba(X), atol=1e-13)
    for column, shuffle in np.ndindex(4, n_shuffles):
        changed = X.copy()
        changed[:, column] = X[permutations[column, shuffle], column]
        assert_allclose(replaced[column, shuffle], model.predict_proba(changed), atol=1e-13)


def test_conditional_values_keep_the_expectation_and_shuffle_the_residual():
    X, expected = np.array([[1.0], [5.0], [9.0]]), np.array([[0.0], [3.0], [6.0]])
    assert shuffled_columns(X, np.array([[[2, 0, 1]]]), expected).tolist() == [[[3, 4, 8]]]


@pytest.mark.parametrize(("n_train", "penalty"), [(50, 1e-4), (50, 30), (3, 1e-4), (None, 2)])
def test_ridge_expectations_equal_separate_ridge_fits(n_train, penalty):
    rows = np.random.default_rng(1).normal(3, size=(70, 5)) * [1, 30, 0.01, 1, 0]
    X, train = rows[:20], rows[20 : 20 + n_train] if n_train else None
    expected = ridge_expectations(X, train, penalty=penalty)
    train = X if train is None else train
    for j in range(5):
        ridge = Ridge(penalty, solver="svd").fit(np.delete(train, j, 1), train[:, j])
        assert_allclose(expected[:, j], ridge.predict(np.delete(X, j, 1)), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("has_training_rows", [False, True])
def test_forest_expectations_follow_only_what_the_other_columns_tell(has_training_rows):
    rows = np.random.default_rng(2).normal(size=(600, 3))
    rows[:, 1] = rows[:, 0] + 0.1 * rows[:, 1]
    X, train = rows[:300], rows[300:] if has_training_rows else None
    expected = forest_expectations(X, train, n_trees=50, node_size=5, seed=0)
    assert np.corrcoef(expected[:, 1], X[:, 1])[0, 1] > 0.9
    assert abs(np.corrcoef(expected[:, 2], X[:, 2])[0, 1]) < 0.2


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
    assert_allclose(table.se, [np.sqrt((1 / 2 + 0.25) * 2), 0, nan, nan])
    assert_allclose(table.p_value[1:], [1, nan, nan])
    assert table.p_adjusted[0] == pytest.approx(2 * table.p_value[0])

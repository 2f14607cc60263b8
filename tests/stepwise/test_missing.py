"""Predictors with gaps."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor

import pyimp
from pyimp.stepwise import SCA, SCE, SCEClassifier
from tests.stepwise.support import simulated


def gappy(n=150, seed=0):
    X, y = simulated(n, 3, seed)
    return np.where(np.random.default_rng(seed + 1).random(X.shape) < 0.25, np.nan, X), y


@given(st.integers(0, 10**6))
def test_the_first_cut_is_that_of_scikit_learn(seed):
    X, y = gappy(60, seed)
    y += np.isnan(X[:, 0]) * (seed % 7 - 3)
    root, peer = SCA(alpha=0.5).fit(X, y).node_table().iloc[0], DecisionTreeRegressor(max_depth=1).fit(X, y)

    assert 1 - root["wilks"] == pytest.approx(peer.score(X, y))


@given(st.integers(0, 10**6))
def test_rows_with_gaps_are_predicted_by_the_leaf_that_they_trained(seed):
    X, y = gappy(seed=seed)
    X = np.column_stack([X.round(1), np.full(len(X), np.nan)])
    trees = SCA(alpha=0.02, min_samples=2).fit(X, y).trees_
    leaves = trees.nodes.leaves(X)[0]

    assert_array_equal(np.bincount(leaves, minlength=len(trees.size)), trees.size * (trees.nodes.left == -1))
    assert_allclose(trees.nodes.value[np.unique(leaves), 0], pd.Series(y).groupby(leaves).mean())
    assert trees.scores[0, 3] == 0


@pytest.mark.parametrize(("at_gaps", "expected"), [(0, [0, 1, 0]), (1, [0, 1, 1]), (9, [0, 1, 9])])
def test_gaps_join_the_side_that_they_resemble_or_stand_alone(at_gaps, expected):
    x = np.append(np.arange(20.0), [np.nan] * 10)
    tree = SCA().fit(x[:, None], np.where(np.isnan(x), at_gaps, x >= 10))

    assert_allclose(tree.predict([[-5], [99], [np.nan]]), expected)


@pytest.mark.parametrize(("at_gaps", "expected"), [(0, [0, 1, 0]), (1, [0, 1, 1]), (9, [0, 1, 9])])
def test_random_cuts_place_gaps_likewise(at_gaps, expected):
    x = np.append(np.arange(100.0), [np.nan] * 50)
    model = SCE(n_estimators=20, random_state=0).fit(x[:, None], np.where(np.isnan(x), at_gaps, x >= 50))

    assert_allclose(model.predict([[-5], [199], [np.nan]]), expected, atol=0.02)


@pytest.mark.parametrize(("edge", "expected"), [(7, 1), (13, 0)])
def test_a_gap_that_training_never_had_follows_most_rows(edge, expected):
    x = np.arange(20.0)

    assert SCA().fit(x[:, None], x >= edge).predict([[np.nan]]) == expected


@pytest.mark.parametrize("kind", [SCE, SCEClassifier])
def test_gaps_survive_nullable_columns_saving_and_the_fast_evaluator(kind, tmp_path):
    X, y = gappy()
    y = y > 8 if kind is SCEClassifier else y
    model = kind(n_estimators=10, random_state=0).fit(pd.DataFrame(X, dtype="Float64"), y)
    pyimp.save(model, tmp_path / "model.pyimp")
    new, truth = gappy(400, seed=5)

    assert_array_equal(pyimp.load(tmp_path / "model.pyimp").predict(new), model.fit(X, y).predict(new))
    truth = truth > 8 if kind is SCEClassifier else truth
    result = pyimp.permutation_importance(model, new, truth, random_state=0)
    assert result.evaluator == "trees"


@pytest.mark.parametrize("kind", [SCA, SCE])
def test_rs_rules_refuse_gaps_by_name(kind):
    X, y = gappy()

    with pytest.raises(ValueError, match="holds NaN"):
        kind(r_compatible=True).fit(X, y)
    with pytest.raises(ValueError, match="holds NaN"):
        kind(r_compatible=True).fit(np.nan_to_num(X), y).predict(X)

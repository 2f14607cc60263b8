from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pyimp.trees.forest import regression_forest
from pyimp.trees.table import LEAF, NodeTable, TreeSum

# A tree whose right branch merges into a leaf of its left, a lone leaf, and a tree that starts with a link.
TABLE = NodeTable(
    feature=np.array([0, 1, -1, -1, -1, -1, -1, -1]),
    threshold=np.array([0.0, 1, -1, -1, -1, -1, -1, -1]),
    left=np.array([1, 3, 4, -1, -1, -1, 7, -1]),
    right=np.array([2, 4, 4, -1, -1, -1, 7, -1]),
    value=np.arange(8.0)[:, None],
    roots=np.array([0, 5, 6]),
)
ROWS = np.array([[0.0, 1.0], [0.0, 1.5], [0.1, 0.0]])


def walk(table, row, node):
    while table.left[node] != LEAF:
        node = table.left[node] if row[table.feature[node]] <= table.threshold[node] else table.right[node]
    return node


def test_rows_at_the_threshold_go_left_and_links_are_followed():
    assert_array_equal(TABLE.leaves(ROWS), [[3, 4, 4], [5, 5, 5], [7, 7, 7]])


def test_blocks_of_trees_and_rows_agree_with_a_plain_walk():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2100, 3))
    forest = regression_forest(X[:40], rng.normal(size=(40, 2)), n_trees=140, node_size=1, seed=0)
    table, leaves = forest.nodes, forest.nodes.leaves(X)

    assert_array_equal(leaves[:, ::31], [[walk(table, row, root) for row in X[::31]] for root in table.roots])
    assert_allclose(forest.predict(X), table.value[leaves].sum(axis=0), atol=1e-12)


def test_each_tree_adds_to_its_own_column_before_the_link():
    model = TreeSum(TABLE, np.array([0, 1, 0]), np.array([-10.0, -5.0]), "softmax")
    share = np.e / (1 + np.e)

    assert_array_equal(model.totals(ROWS), [[0, 0], [1, 0], [1, 0]])
    assert_allclose(model.predict(ROWS)[:2], [[0.5, 0.5], [share, 1 - share]])


def test_no_rows_give_no_predictions():
    assert TreeSum(TABLE, np.zeros(3, dtype=int), np.zeros(1)).predict(ROWS[:0]).shape == (0, 1)


def test_joined_tables_keep_their_trees():
    leaves = TABLE.leaves(ROWS)

    assert_array_equal(NodeTable.concatenate([TABLE, TABLE]).leaves(ROWS), np.vstack([leaves, leaves + 8]))


def test_read_only_arrays_work_and_the_state_is_the_fields():
    left = TABLE.left.copy()
    left.flags.writeable = False
    table = replace(TABLE, left=left)

    assert_array_equal(table.leaves(ROWS), TABLE.leaves(ROWS))
    assert set(vars(table)) == {field.name for field in fields(table)}


def changed(name, position, value):
    array = getattr(TABLE, name).copy()
    array[position] = value
    return {name: array}


@pytest.mark.parametrize(
    "damage",
    [
        changed("left", 1, 1),
        changed("right", 1, 0),
        changed("right", 1, 5),
        changed("right", 1, -1),
        changed("left", 7, 8),
        changed("feature", 0, -1),
        changed("feature", 3, 0),
        changed("feature", 0, -2),
        changed("roots", 0, -1),
        changed("roots", 2, 8),
        changed("roots", 2, 5),
        {"threshold": TABLE.threshold[:-1]},
        {"value": TABLE.value[:, 0]},
        {"left": TABLE.left.astype(float)},
        {"roots": None},
    ],
)
def test_a_damaged_table_is_refused(damage):
    with pytest.raises(ValueError, match="damaged"):
        replace(TABLE, **damage)


@pytest.mark.parametrize(
    "damage",
    [
        {"column": [0, 0]},
        {"column": [0, 0, 2]},
        {"column": [0, -1, 0]},
        {"link": "logistic"},
        {"link": "log"},
    ],
)
def test_a_damaged_sum_is_refused(damage):
    with pytest.raises(ValueError, match="damaged"):
        replace(TreeSum(TABLE, np.array([0, 1, 0]), np.zeros(2)), **damage)


def test_a_feature_beyond_the_data_is_refused():
    with pytest.raises(ValueError, match="X has 2 features, but the trees use 10"):
        replace(TABLE, **changed("feature", 1, 9)).leaves(ROWS)


@given(st.sampled_from(["feature", "left", "right", "roots"]), st.integers(-(2**31), 2**31 - 1))
def test_any_change_is_refused_or_leads_to_leaves(name, extreme):
    for position in range(len(getattr(TABLE, name))):
        for value in [extreme, *range(-2, 10)]:
            try:
                table = replace(TABLE, **changed(name, position, value))
                leaves = table.leaves(ROWS)
            except ValueError:
                continue
            assert_array_equal(leaves, [[walk(table, row, root) for row in ROWS] for root in table.roots])

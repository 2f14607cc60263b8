import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from pyimp.trees import _cart
from pyimp.trees._cart import Growth, grow_batches
from pyimp.trees.forest import forest_votes, out_of_bag, regression_forest, voting_forest
from pyimp.trees.table import LEAF


def noisy_plane(n_rows, n_features, n_outputs=1):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    return X, X @ rng.normal(size=(n_features, n_outputs)) + rng.normal(size=(n_rows, n_outputs))


def fit(X, y, n_trees=20, node_size=5):
    settings = {"n_trees": n_trees, "node_size": node_size, "seed": 1}
    return regression_forest(X, y, **settings), out_of_bag(X, y, **settings)


def one_tree(X, targets, weights, rules):
    return next(grow_batches(X, targets, weights, 1, rules))


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_a_tree_is_scikit_learns_on_the_same_sample(n_outputs):
    X, y = noisy_plane(300, 4, n_outputs)
    tree = one_tree(X, y, np.ones(300), Growth(4, 20, False, 0))
    peer = DecisionTreeRegressor(min_samples_split=21).fit(X, y, sample_weight=tree.draws[0]).tree_

    assert_array_equal(np.sort(tree.size), np.sort(peer.n_node_samples))
    assert_allclose(np.sort(tree.mean, axis=0), np.sort(peer.value[:, :, 0], axis=0))


@pytest.mark.parametrize("share", [0.0, 0.03])
def test_squared_error_of_weighted_indicators_is_gini(share):
    X, y = noisy_plane(400, 3, 3)
    y = y.argmax(axis=1)
    weights = np.array([1.0, 2.3, 0.4])[y]
    tree = one_tree(X, np.eye(3)[y], weights, Growth(3, 30, False, 0, share))
    peer = (
        DecisionTreeClassifier(min_samples_split=31, min_weight_fraction_leaf=share)
        .fit(X, y, sample_weight=weights * tree.draws[0])
        .tree_
    )

    assert_allclose(np.sort(tree.mean, axis=0), np.sort(peer.value[:, 0], axis=0))
    assert_array_equal(tree.vote, tree.mean.argmax(axis=1))


@pytest.mark.parametrize("count_repeats", [False, True])
def test_nodes_are_split_exactly_when_larger_than_the_node_size(count_repeats):
    X, y = noisy_plane(200, 2)
    tree = one_tree(X, y, np.ones(200), Growth(1, 8, count_repeats, 0))

    assert tree.size[0] == (200 if count_repeats else np.count_nonzero(tree.draws))
    assert_array_equal(tree.left != LEAF, tree.size > 8)


def test_the_root_is_split_whatever_the_node_size():
    assert len(fit(*noisy_plane(30, 2), n_trees=10, node_size=1000)[0].nodes.left) == 30


def test_samples_are_bootstraps():
    X, y = noisy_plane(20, 1)
    draws = next(grow_batches(X, y, np.ones(20), 3000, Growth(1, 20, True, 0))).draws

    assert_array_equal(draws.sum(axis=1), 20)
    assert_allclose(draws.mean(axis=0), 1, atol=0.07)
    assert_allclose((draws == 0).mean(), 0.95**20, atol=0.005)


def test_out_of_bag_predictions_average_the_trees_without_the_row():
    X, y = noisy_plane(60, 2, 2)
    forest, out_of_bag = fit(X, y, n_trees=3)
    absent = next(grow_batches(X, y, np.ones(60), 3, Growth(1, 5, True, 1))).draws == 0
    each = 3 * forest.nodes.value[forest.nodes.leaves(X)]
    expected = [
        each[trees, row].mean(axis=0) if trees.any() else y.mean(axis=0) for row, trees in enumerate(absent.T)
    ]

    assert not absent.any(axis=0).all()
    assert_allclose(out_of_bag, expected)


def test_the_forest_is_scikit_learns_in_distribution():
    X, y = noisy_plane(400, 6)
    forest, out_of_bag = fit(X[:200], y[:200], n_trees=1000, node_size=1)
    peer = RandomForestRegressor(400, max_features=2, oob_score=True, random_state=0).fit(X[:200], y[:200, 0])

    assert np.abs(forest.predict(X[200:])[:, 0] - peer.predict(X[200:])).mean() < 0.05 * y.std()
    assert np.abs(out_of_bag[:, 0] - peer.oob_prediction_).mean() < 0.08 * y.std()


def test_indicators_give_probabilities():
    X, y = noisy_plane(80, 2, 3)
    forest, out_of_bag = fit(X, y.argmax(axis=1)[:, None] == np.arange(3))

    for shares in forest.predict(X), out_of_bag:
        assert shares.min() >= 0
        assert_allclose(shares.sum(axis=1), 1)


@pytest.mark.parametrize("unit", [2.0**-900, 2.0**900])
def test_units_do_not_matter(unit):
    X, y = noisy_plane(80, 3)

    assert_array_equal(fit(X / unit, y * unit)[1], fit(X, y)[1] * unit)


@pytest.mark.parametrize("n_rows", [1, 2, 30])
@pytest.mark.parametrize("level", [0.0, 3.0])
def test_a_constant_target_is_predicted_by_lone_leaves(n_rows, level):
    X, _ = noisy_plane(n_rows, 2)
    forest, out_of_bag = fit(X, np.full((n_rows, 1), level))

    assert len(forest.nodes.left) == 20
    assert_allclose([forest.predict(X), out_of_bag], level)


def test_batches_do_not_change_the_forest(monkeypatch):
    X, y = noisy_plane(50, 3)
    classes = (y[:, 0] > 0).astype(int)

    def results():
        forest, out_of_bag = fit(X, y)
        votes = forest_votes(X, classes, np.ones(2), X, n_trees=[4, 20], node_sizes=[1, 9], seed=0)
        return forest.predict(X), out_of_bag, votes

    whole = results()
    monkeypatch.setattr(_cart, "_BATCH_CELLS", 2500)
    for parted, expected in zip(results(), whole, strict=True):
        assert_array_equal(parted, expected)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_votes_at_all_settings_are_those_of_separate_forests(n_classes):
    X, y = noisy_plane(120, 4, n_classes)
    X, y, new = X[:90].round(1), y[:90].argmax(axis=1), X[90:]
    weights, counts, sizes = np.linspace(1, 2, n_classes), [30, 1, 7], [8, 2, 500, 3]
    votes = forest_votes(X, y, weights, new, n_trees=counts, node_sizes=sizes, seed=3)

    for i, j in np.ndindex(len(sizes), len(counts)):
        alone = voting_forest(X, y, weights, n_trees=counts[j], node_size=sizes[i], seed=3)
        assert_allclose(votes[i, j], alone.predict(new) * counts[j])


def test_rows_without_a_response_are_out_of_every_bag():
    X, y = noisy_plane(60, 3, 2)

    found = out_of_bag(X, y[:40], n_trees=20, node_size=5, seed=1)

    forest, own = fit(X[:40], y[:40])
    assert_allclose(found, np.vstack([own, forest.predict(X[40:])]))

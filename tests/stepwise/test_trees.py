"""One tree: its tests, its cuts and merges, and the faults of R that it repairs."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import f
from statsmodels.multivariate.manova import MANOVA

from pyimp.stepwise import SCA, SCE
from pyimp.stepwise._growth import grower
from pyimp.stepwise._rules import critical_gains
from tests.stepwise.plain import PlainTree, wilks
from tests.stepwise.support import Case, assert_same_cuts, simulated

TWO_LEVELS = np.array([1, 2, 1, 2, 11, 12, 11, 12.0])
seeds = st.integers(0, 10**6)


def column(values):
    return np.array(values, dtype=float)[:, None]


def assert_equals_plain(X, Y, min_samples, alpha, r_compatible):
    plain = PlainTree(X, Y, min_samples, alpha, repaired=not r_compatible)
    trees = SCA(min_samples=min_samples, alpha=alpha, r_compatible=r_compatible).fit(X, Y).trees_
    assert_array_equal(np.column_stack([trees.nodes.left, trees.nodes.right]), plain.links)
    assert_array_equal(trees.size, [len(rows) for rows in plain.rows])
    assert_allclose(trees.nodes.value, [plain.Y[rows].mean(axis=0) for rows in plain.rows], atol=1e-12)
    return trees.counts().iloc[0]


@pytest.mark.parametrize("p", [1, 2, 4])
def test_lambda_and_its_f_test_equal_manova(p):
    rng = np.random.default_rng(p)
    group = np.repeat([0.0, 1.0], [17, 23])
    Y = rng.normal(size=(40, p)) @ rng.normal(size=(p, p)) + 0.5 * group[:, None]
    # MANOVA needs two responses; with one, Lambda is 1 - R2 and its test is that of the correlation.
    if p > 1:
        table = MANOVA(Y, np.column_stack([np.ones(40), group])).mv_test().results["x1"]["stat"]
        value, p_value = table.loc["Wilks' lambda", ["Value", "Pr > F"]]
    else:
        value = 1 - np.corrcoef(group, Y[:, 0])[0, 1] ** 2
        p_value = f.sf((1 - value) / value * 38, 1, 38)

    cut, uncut = (
        SCA(alpha=p_value * factor).fit(column(group), Y).node_table() for factor in (1.000001, 0.999999)
    )

    assert cut["wilks"][0] == pytest.approx(value, rel=1e-10)
    assert (len(cut), len(uncut)) == (3, 1)


@pytest.mark.parametrize("alpha", [0.5, 0.05, 1e-8])
def test_critical_values_of_large_nodes_are_f_quantiles(alpha):
    table, sizes = critical_gains(100_000, 12, alpha), np.geomspace(14, 100_000, 60).astype(int)
    for p in (1, 2, 12):
        df = sizes - p - 1
        gains = table[p, sizes[df > 5]]
        assert_allclose(f.sf(gains / (1 - gains) * df[df > 5] / p, p, df[df > 5]), alpha, rtol=1e-9)


@given(seeds, st.integers(1, 3), st.booleans())
def test_merges_are_those_of_the_plain_rule(seed, p, r_compatible):
    rng = np.random.default_rng(seed)
    # Blocks of very different sizes and spreads, of which some are small, some lonely and some alike.
    block = np.repeat(np.arange(16), rng.integers(1, 12, 16))
    noise = rng.normal(size=(len(block), p)) * rng.choice([0.05, 0.3, 1], 16)[block, None]
    Y = rng.integers(0, 3, (16, p))[block] * 3 + noise

    assert_equals_plain(column(block), Y, 3, rng.choice([0.2, 0.05, 0.01]), r_compatible)


@pytest.mark.parametrize("p", [1, 2])
def test_many_merges_are_those_of_the_plain_rule(p):
    rng = np.random.default_rng(p)
    block = np.repeat(np.arange(90), rng.integers(3, 9, 90))
    Y = (
        rng.normal(size=(90, p))[block] * 4 / p**2
        + rng.normal(size=(len(block), p)) * rng.random(90)[block, None]
    )

    assert assert_equals_plain(column(block), Y, 2, 0.1, False)["merges"] > 30


@given(seeds, st.booleans())
def test_tied_predictors_and_degenerate_responses_follow_the_plain_rule(seed, r_compatible):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 8, (50, 3 if r_compatible else 1)).astype(float)
    y = X[:, 0] % 3 * 2 + rng.normal(size=50)
    second = [np.where(X[:, 0] > 3, rng.normal(size=50), 0), X[:, 0] % 2, rng.normal(size=50)][seed % 3]

    assert_equals_plain(X, np.column_stack([second, y]), 3, 0.05, r_compatible)


@given(seeds, st.integers(1, 3))
def test_rows_are_predicted_by_the_leaf_that_they_trained(seed, p):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 6, (200, 3)).astype(float)
    Y = X[:, :p] + rng.normal(size=(200, p))
    trees = SCA(alpha=0.02).fit(X, Y).trees_

    leaves = trees.nodes.leaves(X)[0]
    assert_array_equal(np.bincount(leaves, minlength=len(trees.size)), trees.size * (trees.nodes.left == -1))
    assert_allclose(trees.nodes.value[np.unique(leaves)], pd.DataFrame(Y).groupby(leaves).mean(), atol=1e-12)


@given(seeds, st.integers(1, 3), st.booleans())
def test_random_cuts_record_the_rows_means_and_lambda_that_their_thresholds_give(seed, p, gaps):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(80, 3)).round(1) * [1, 1e300, 1e-300]
    Y = np.sign(X[:, :p]) + rng.normal(size=(80, p))
    X[rng.random(X.shape) < 0.3 * gaps] = np.nan
    model = SCE(n_estimators=1, random_state=seed).fit(X, Y)
    members = defaultdict(list, {0: model.bootstrap(0).tolist()})

    for node in model.node_table().itertuples():
        rows = np.array(members[node.node])
        assert len(rows) == node.rows
        assert_allclose(node[-p:], Y[rows].mean(axis=0), atol=1e-12)
        if node.kind == "cut":
            x = X[rows, int(node.feature[1:])]
            left = np.where(np.isnan(x), node.missing_left, x <= node.threshold)
            members[node.left], members[node.right] = rows[left].tolist(), rows[~left].tolist()
            assert node.wilks == pytest.approx(wilks(Y[rows[left]], Y[rows[~left]], True)[0], abs=1e-8)
        elif node.kind == "merge":
            members[node.left] += rows.tolist()


def test_the_best_of_four_evenly_spaced_cuts_lies_within_a_step_of_the_true_one():
    x = np.linspace(0, 1, 2001)
    nodes = SCE(n_estimators=200, random_state=0).fit(x[:, None], x > 0.5).trees_.nodes

    assert_allclose(np.quantile(nodes.threshold[nodes.roots], [0, 0.5, 1]), [0.375, 0.5, 0.625], atol=0.025)


def test_an_outlier_does_not_hide_a_predictor_from_random_cuts():
    (X, y), new = simulated(300, 2), simulated(300, 2, seed=1)
    clean = SCE(random_state=0).fit(X, y).score(*new)
    X[:2] = [[-9999, 1e12], [1e12, -9999]]

    assert SCE(random_state=0).fit(X, y).score(*new) > clean - 0.01


def test_skipping_the_links_of_merges_changes_no_leaf():
    X, y = simulated(2000)
    trees = SCA(alpha=0.01).fit(X, y).trees_
    direct = trees.direct()
    links = (direct.left == direct.right) & (direct.left >= 0)

    assert_array_equal(direct.leaves(X), trees.nodes.leaves(X))
    assert links[trees.nodes.left[links]].any()
    assert not links[direct.left[links]].any()


def test_a_cutting_phase_can_be_resumed_after_any_node(monkeypatch):
    X, y = simulated(150)
    whole = SCA(alpha=0.01).fit(X, y)
    monkeypatch.setattr(grower, "VISITS", 1)

    resumed = SCA(alpha=0.01).fit(X, y)

    assert_same_cuts(resumed, whole)
    assert_array_equal(resumed.trees_.scores, whole.trees_.scores)


def test_equal_values_are_never_parted():
    X = np.ones((8, 1))

    assert_array_equal(SCA(min_samples=2).fit(X, TWO_LEVELS).predict(X), 6.5)
    assert_array_equal(SCA(min_samples=2, r_compatible=True).fit(X, TWO_LEVELS).predict(X), 1.5)


def test_a_perfect_cut_is_taken():
    case = Case("sca_step")
    model = case.fit(r_compatible=False)

    assert model.node_table()["threshold"].dropna().tolist() == [9]
    assert_array_equal(model.predict(case.X), case.y)


def test_the_best_position_is_found_whatever_the_resolution():
    root = Case("sca_grid_index").fit(r_compatible=False).node_table().iloc[0]

    assert (root["threshold"], round(root["wilks"], 3)) == (5, 0.455)


@pytest.mark.parametrize(("slope", "offset"), [(0, 0), (0, 0.1), (2, 0), (0.1, 0.3)])
@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_constant_or_collinear_response_is_set_aside(slope, offset, order):
    X = column(range(1, 21))
    y = X[:, 0] ** 2
    alone = SCA(min_samples=6).fit(X, y)

    assert_same_cuts(SCA(min_samples=5).fit(X, np.column_stack([y, slope * y + offset])[:, order]), alone)
    assert alone.summary().trees["cuts"][0] == 3


def test_a_cut_that_merges_undo_is_scored_once():
    case = Case("sca_round_cap")
    once, repeated = (case.fit(r_compatible=flag).trees_.scores.sum() for flag in (False, True))
    cuts = case.fit().node_table().query("kind == 'cut'").round(9)
    distinct = cuts.drop_duplicates(["rows", "feature", "threshold", "wilks"])

    assert len(cuts) - len(distinct) == 18
    assert once == pytest.approx((distinct["rows"] * (1 - distinct["wilks"])).sum() / len(case.X))
    assert once / repeated == pytest.approx(0.75, abs=0.005)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (-3, 0), (1, 1e12), (2**-30, -1e3)])
@pytest.mark.parametrize("r_compatible", [False, True])
def test_units_and_offsets_of_responses_change_nothing(scale, offset, r_compatible):
    X, y = simulated()
    # Multiples of 1 / 1024 survive the offsets unrounded.
    Y = np.round(1024 * np.column_stack([y, y * X[:, 2]])) / 1024
    plain, moved = (
        SCE(n_estimators=10, random_state=0, r_compatible=r_compatible).fit(X, responses)
        for responses in (Y, Y * [scale, 1] + [offset, 0])
    )

    assert_same_cuts(moved, plain)
    assert_allclose(moved.weights_, plain.weights_, atol=1e-3 if offset else 1e-10)


@given(seeds)
def test_the_order_of_rows_and_columns_changes_no_tree(seed):
    (X, y), (new, _) = simulated(80, 6, seed), simulated(50, 6, seed + 1)
    rng = np.random.default_rng(seed)
    rows, columns = rng.permutation(80), rng.permutation(6)
    first, second = SCA().fit(X, y), SCA().fit(X[rows][:, columns], y[rows])

    assert_allclose(second.predict(new[:, columns]), first.predict(new))
    assert_allclose(second.feature_importances_, first.feature_importances_[columns])

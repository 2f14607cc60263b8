"""Agreement with outputs recorded from R's SCE package."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pyimp._runtime.random import RSource
from pyimp.stepwise import goodness_of_fit, rfe_sce, wilks_importance
from pyimp.stepwise._ensemble import tree_weights
from tests.stepwise.support import Case, assert_same_cuts

TREES = ["grid_index", "multi", "negative", "resolution", "round_cap", "single", "step", "tied"]
ENSEMBLES = ["multi", "single", "stumps"]
TABLES = {"Training": "training", "Validation": "out-of-bag", "Testing": "test"}


def assert_close(actual, recorded):
    assert_allclose(actual, np.array(recorded, dtype=float), rtol=1e-9, atol=1e-11)


def assert_tree(trees, recorded, columns):
    nodes, cut = trees.nodes, np.array(recorded["feature"]) >= 0
    assert_array_equal(nodes.feature, np.append(columns, -1)[recorded["feature"]])
    for name in ("threshold", "left", "right"):
        assert_array_equal(getattr(nodes, name), recorded[name])
    leaf = nodes.left == -1
    assert_array_equal(trees.size[nodes.left[~leaf]], np.array(recorded["n_left"])[~leaf])
    assert_array_equal(trees.size[nodes.right[~leaf]], np.array(recorded["n_right"])[~leaf])
    assert_close(trees.wilks[cut], np.array(recorded["wilks"])[cut])
    assert_close(nodes.value[leaf], np.array(recorded["value"])[leaf])
    assert trees.counts().iloc[0].to_dict() == {part: recorded[f"n_{part}"] for part in trees.counts()}


def assert_importance(frame, recorded):
    listed = pd.Series(recorded["value"], recorded["predictor"])
    assert_close(frame["importance"], listed.reindex(frame["name"], fill_value=0))


def assert_measures(model, case):
    measures = goodness_of_fit(model, case.X_test, case.y_test).to_frame().set_index(["response", "rows"])
    for response, tables in case.outputs["evaluate"].items():
        for table, values in tables.items():
            assert_close(
                measures.loc[(response, TABLES[table]), [name.lower() for name in values]], [*values.values()]
            )


@pytest.mark.parametrize("name", TREES)
def test_tree_equals_r(name):
    case = Case(f"sca_{name}")
    model = case.fit()

    assert_tree(model.trees_, case.outputs["tree"], np.arange(case.X.shape[1]))
    assert_close(model.training_prediction_, case.outputs["predict_train"])
    assert_close(model.predict(case.X_test), case.outputs["predict_test"])
    assert_importance(wilks_importance(model).to_frame(), case.outputs["importance"])


@pytest.mark.parametrize("name", ENSEMBLES)
def test_ensemble_equals_r_from_the_seed_alone(name):
    case = Case(f"sce_{name}")
    model, outputs = case.fit(), case.outputs

    for number, tree in enumerate(outputs["trees"]):
        assert_array_equal(model.tree_features_[number], tree["features"])
        assert_array_equal(model.bootstrap(number), tree["bootstrap"])
        assert_tree(model.trees_.select(number, number + 1), tree["tree"], tree["features"])
    assert_close(model.oob_scores_, [tree["oob_r2"] for tree in outputs["trees"]])
    assert_close(model.weights_, [tree["weight"] for tree in outputs["trees"]])
    assert_close(model.training_prediction_[outputs["training_rows"]], outputs["predict_training"])
    assert_close(model.oob_prediction_[outputs["validation_rows"]], outputs["predict_validation"])
    assert_close(model.predict(case.X_test), outputs["predict_testing"])
    assert_importance(wilks_importance(model).to_frame(), outputs["importance_weighted"])
    assert_importance(wilks_importance(model, oob_weight=False).to_frame(), outputs["importance_median"])


@pytest.mark.parametrize(
    "name", ["sca_grid_index", "sca_single", "sca_tied", *(f"sce_{n}" for n in ENSEMBLES)]
)
def test_measures_of_positive_responses_equal_r(name):
    case = Case(name)
    assert_measures(case.fit(), case)


def test_fitting_takes_as_many_draws_as_r():
    case = Case("sce_single")
    source = RSource(case.options["random_state"])
    case.fit(random_state=source)

    assert source.uniform(1)[0] == case.outputs["next_runif"]


def test_elimination_equals_r():
    case = Case("rfe")
    source = RSource(case.options.pop("random_state"))
    result = rfe_sce(
        case.X, case.y, case.X_test, case.y_test, **case.options, r_compatible=True, random_state=source
    )

    rounds = zip(
        result.importances.groupby("round"),
        result.to_frame().itertuples(),
        case.outputs["rounds"],
        strict=True,
    )
    for (_, table), row, recorded in rounds:
        assert table["name"].tolist() == recorded["predictors"]
        assert_importance(table, recorded["importance_weighted"])
        assert (round(row.oob_pearson_r2, 3), round(row.test_pearson_r2, 3)) == (
            recorded["validation_r2"],
            recorded["testing_r2"],
        )
    assert source.uniform(1)[0] == case.outputs["next_runif"]


@pytest.mark.parametrize("name", ["multi", "negative", "round_cap", "single"])
def test_repairs_change_no_tree_that_has_no_fault(name):
    case = Case(f"sca_{name}")
    assert_same_cuts(case.fit(r_compatible=False), case.fit())


def test_default_rules_pair_each_tree_with_its_own_weight():
    case = Case("sce_stumps")
    model = case.fit()
    as_in_r, scores = model.feature_importances_, model.weights_ @ model.trees_.scores
    model.rules_ = model.rules_._replace(count_zeros=True)

    assert_close(tree_weights(model.oob_scores_), [tree["weight"] for tree in case.outputs["trees"]])
    assert_allclose(model.feature_importances_, scores / scores.sum())
    assert (scores[4], as_in_r[4]) == pytest.approx((0, 0.045), abs=5e-4)


def count_agreeing_cuts(trees, recorded, columns):
    """Follow both trees down to their first closed nodes, or to where R's rounding broke a tie."""
    nodes, agreed, pairs = trees.nodes, 0, [(0, 0)]
    while pairs:
        ours, theirs = pairs.pop()
        assert (nodes.feature[ours] < 0) == (recorded["feature"][theirs] < 0)
        if nodes.feature[ours] >= 0:
            assert_close(trees.wilks[ours], recorded["wilks"][theirs])
            if theirs not in recorded["rounding_ties"]:
                assert nodes.feature[ours] == columns[recorded["feature"][theirs]]
                assert nodes.threshold[ours] == recorded["threshold"][theirs]
                assert trees.size[nodes.left[ours]] == recorded["n_left"][theirs]
                pairs += [(getattr(nodes, side)[ours], recorded[side][theirs]) for side in ("left", "right")]
                agreed += 1
    return agreed


def test_streamflow_tree_equals_r_up_to_its_rounding():
    case = Case("sca_streamflow10")
    recorded = case.outputs["tree"]

    assert count_agreeing_cuts(case.fit().trees_, recorded, range(10)) > 0.8 * recorded["n_cuts"]


def test_streamflow_ensemble_equals_r_up_to_its_rounding():
    case = Case("sce_streamflow22")
    model, agreed = case.fit(), 0

    for number, tree in enumerate(case.outputs["trees"]):
        assert_array_equal(model.bootstrap(number), tree["bootstrap"])
        ours = model.trees_.select(number, number + 1)
        agreed += count_agreeing_cuts(ours, tree["tree"], tree["features"])
        if not tree["tree"]["rounding_ties"]:
            assert_tree(ours, tree["tree"], tree["features"])
            assert_close(model.oob_scores_[number], tree["oob_r2"])
    assert agreed > 0.9 * sum(tree["tree"]["n_cuts"] for tree in case.outputs["trees"])

"""Comparing stepwise trees, on recorded outputs and live, and reading R's models."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyimp
from r_bridge import compare_sce, evaluate, stepwise_from_r
from r_bridge._compare_sce import check_stepwise
from r_bridge._report import DIFFERENT, EQUAL, KNOWN
from tests.r_bridge.support import in_r, need, verdicts
from tests.r_bridge.test_session import ODD_NAMES
from tests.stepwise.support import Case, simulated

TREES = ["grid_index", "multi", "negative", "resolution", "round_cap", "single", "step", "tied"]


def judge(name, disturb=lambda record: None, **options):
    case = Case(name)
    record = copy.deepcopy(case.outputs) | {"x_names": list(case.X)}
    disturb(record)
    return verdicts(check_stepwise(case.fit(**options), case.X_test.to_numpy(float), record))


def nudge(*path, by):
    def disturb(record):
        for key in path[:-1]:
            record = record[key]
        record[path[-1]] += by

    return disturb


@pytest.mark.parametrize("name", [*(f"sca_{n}" for n in TREES), "sce_multi", "sce_single", "sce_stumps"])
def test_the_records_are_equal_at_every_stage(name):
    assert set(judge(name).values()) == {EQUAL}


@pytest.mark.parametrize(
    ("stage", "disturb"),
    [
        ("draws", nudge("trees", 3, "bootstrap", 0, by=-1)),
        ("trees", nudge("trees", 3, "tree", "threshold", 0, by=1e-9)),
        ("trees", nudge("trees", 3, "tree", "wilks", 0, by=1e-7)),
        ("trees", nudge("trees", 3, "tree", "value", -1, 0, by=1e-6)),
        ("trees", nudge("trees", 3, "weight", by=1e-7)),
        ("predictions", nudge("predict_testing", 5, 0, by=1e-6)),
        ("predictions", nudge("predict_validation", 5, 0, by=np.nan)),
        ("Wilks importance", nudge("importance_median", "value", 1, by=1e-7)),
    ],
)
def test_a_disturbed_record_is_different(stage, disturb):
    assert judge("sce_single", disturb)[stage] == DIFFERENT


@pytest.mark.parametrize("options", [{"min_samples": 30}, {"alpha": 0.3}, {"random_state": 23}])
def test_trees_grown_by_other_rules_are_different(options):
    found = judge("sce_single", **options)

    assert found["trees"] == found["predictions"] == DIFFERENT


@pytest.mark.parametrize("name", ["sca_streamflow10", "sce_streamflow22"])
def test_tied_cuts_are_known_but_excuse_nothing_else(name):
    found = judge(name)
    table = "predict_test" if name.startswith("sca") else "predict_testing"

    assert found["trees"] == KNOWN
    assert DIFFERENT not in found.values()
    assert judge(name, nudge(table, 0, 0, by=1e-3))["predictions"] == DIFFERENT


def test_a_cut_is_a_tie_only_if_the_data_say_so():
    a = np.arange(1.0, 9.0)
    X, y = np.column_stack([a, a**2, [1, 5, 2, 6, 3, 7, 4, 8]]), np.array([1, 2, 1, 2, 11, 12, 11, 12.0])
    model = pyimp.SCA(min_samples=3, r_compatible=True).fit(X, y)

    def judge_cut(feature, threshold):
        tree = {"feature": [feature, -1, -1], "threshold": [threshold, 0, 0], "value": [[0], [1.5], [11.5]]}
        tree |= {"left": [1, -1, -1], "right": [2, -1, -1], "n_left": [4, -1, -1], "n_right": [4, -1, -1]}
        record = {"tree": tree | {"wilks": [1 / 101, 0, 0]}, "x_names": [0, 1, 2]}
        record |= dict.fromkeys(["predict_train", "predict_test"], model.predict(X)[:, None])
        return verdicts(
            check_stepwise(model, X, record | {"importance": {"predictor": [feature], "value": [1]}})
        )

    assert judge_cut(1, 16) == {"trees": KNOWN, "predictions": EQUAL, "Wilks importance": KNOWN}
    assert judge_cut(2, 4)["trees"] == judge_cut(2, 4)["Wilks importance"] == DIFFERENT


def test_a_live_comparison_takes_any_column_names():
    need("SCE")
    X, y = simulated(80, len(ODD_NAMES))
    X = pd.DataFrame(X, columns=ODD_NAMES)
    report = compare_sce(X, y, X_test=X.iloc[:9, ::-1], n_estimators=6, min_samples=10, random_state=4)

    assert report.agrees
    assert report.to_frame()["stage"].tolist() == ["draws", "trees", "predictions", "Wilks importance"]
    assert "importance of a b" in report.defaults["quantity"].tolist()
    assert "SCE" not in " ".join(in_r("search()"))


def as_r_tree(tree, x_names, y_names):
    """Lay a recorded tree out as R's object is."""
    columns = {"xCol": "feature", "xVal": "threshold", "lfNID": "left", "rtNID": "right"}
    columns |= {"lfMat": "n_left", "rtMat": "n_right", "wilk_min": "wilks"}
    nodes = pd.DataFrame({name: tree[key] for name, key in columns.items()})
    nodes["xCol"] += 1
    nodes[["lfNID", "rtNID"]] += nodes[["lfNID", "rtNID"]] >= 0
    fields = {"Tree": evaluate("as.matrix(x)", x=nodes), "Map": np.array(tree["value"], dtype=float)}
    return fields | {"XName": x_names, "YName": y_names, "cuttingActions": tree["n_cuts"]}


def test_an_sca_is_read_from_a_file_without_the_sce_package(r, tmp_path):
    case, path = Case("sca_multi"), tmp_path / "tree.rds"
    fields = as_r_tree(case.outputs["tree"], list(case.X), list(case.y))
    code = "x$call <- quote(SCA(d, Nmin = n, alpha = 0.005)); saveRDS(structure(x, class = 'SCA'), path)"
    evaluate(code, x=fields, path=str(path))

    with pytest.raises(ValueError, match="min_samples="):
        stepwise_from_r(path)
    with pytest.raises(ValueError, match="250 rows"):
        stepwise_from_r(path, case.X_test, case.y_test, min_samples=6)
    with pytest.raises(TypeError, match="wrap_model"):
        stepwise_from_r(evaluate("lm(dist ~ speed, cars)"))
    bare, full = stepwise_from_r(path, min_samples=6), stepwise_from_r(path, case.X, case.y, min_samples=6)
    assert_allclose(bare.predict(case.X_test.iloc[:, ::-1]), case.outputs["predict_test"])
    assert_allclose(bare.feature_importances_, case.outputs["importance"]["value"])
    assert pyimp.permutation_importance(bare, case.X_test, case.y_test).to_frame()["importance"].max() > 0
    pd.testing.assert_frame_equal(full.node_table(), case.fit().node_table())


def test_an_sce_from_r_is_the_model_that_pyimp_fits(tmp_path):
    need("SCE")
    case = Case("sce_multi")
    code = """
        set.seed(21)
        SCE::SCE(cbind(X, y), names(X), names(y), mfeature = 2, Nmin = 12, Ntree = 16, alpha = 0.01,
                 resolution = 20, parallel = FALSE)
    """
    model, own = stepwise_from_r(evaluate(code, X=case.X, y=case.y)), case.fit()

    assert model.get_params() == own.get_params() | {"random_state": None}
    assert_allclose(model.X_train_, case.X)
    assert_allclose(model.predict(case.X_test), case.outputs["predict_testing"])
    assert_allclose(model.oob_prediction_, own.oob_prediction_)
    assert_allclose(model.feature_importances_, case.outputs["importance_weighted"]["value"])
    pd.testing.assert_frame_equal(*(pyimp.goodness_of_fit(each).to_frame() for each in (model, own)))

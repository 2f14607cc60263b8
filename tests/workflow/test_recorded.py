"""Whole runs against the outputs recorded from R."""

import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyimp
from pyimp.workflow import MEASURES
from tests.support import reference

WORKFLOWS = ["cpfa/workflow_parafac", "cpfa/workflow_parafac2"]
FEATURE_TOLERANCE = dict(zip(WORKFLOWS, [1e-4, 5e-3], strict=True))


def outputs(name):
    return reference(name)["cases"][0]["outputs"]


@functools.cache
def rerun(name, from_seeds):
    inputs, options = reference(name)["inputs"], dict(reference(name)["cases"][0]["args"])
    del options["family"]
    X = np.array(inputs["X"]) if options["model"] == "parafac" else [np.array(each) for each in inputs["X"]]
    if from_seeds:
        options["r_compatible"] = True
    else:
        # Two of three starts end in a local optimum here, so other starts need more than R's five.
        options["nstart"] = 30
        options["splits"] = [(each["train_ids"], each["test_ids"]) for each in outputs(name)["replications"]]
        options["foldid"] = [each["fold_ids"] for each in outputs(name)["replications"]]
    return pyimp.cpfa(X, inputs["y"], method=["PLR", "RDA"], sample_axis=-1, **options)


@pytest.mark.parametrize("name", WORKFLOWS)
def test_seeds_alone_give_the_splits_folds_and_class_weights(name):
    for ours, theirs in zip(rerun(name, True).replications, outputs(name)["replications"], strict=True):
        assert_array_equal(ours.train, theirs["train_ids"])
        assert_array_equal(ours.test, theirs["test_ids"])
        assert_array_equal(ours.folds, theirs["fold_ids"])
        assert_allclose(ours.class_weights, theirs["class_weights"], rtol=1e-12)


@pytest.mark.parametrize("from_seeds", [False, True])
@pytest.mark.parametrize("name", WORKFLOWS)
def test_features_tuning_labels_and_measures_equal_r(name, from_seeds):
    result, keys = rerun(name, from_seeds), ["replication", "nfac", "method"]
    tuning, measures = result.tuning.set_index(keys), result.measures.set_index(keys)
    labels = result.predictions.groupby(keys)["predicted"].agg(list)
    for number, replication in enumerate(outputs(name)["replications"]):
        for model in replication["models"]:
            features = result.replications[number].features[model["nfac"]]
            signs = np.sign(np.sum(features.train * model["train_features"], axis=0))
            assert_allclose(features.test * signs, model["test_features"], atol=FEATURE_TOLERANCE[name])
            plr, rda = (tuning.loc[number, model["nfac"], method] for method in ("PLR", "RDA"))
            assert (plr["alpha"], rda["rda_alpha"], rda["delta"]) == (
                model["PLR"]["alpha"],
                model["RDA"]["alpha"],
                model["RDA"]["delta"],
            )
            # Neighbours on the path differ by a tenth.
            assert plr["lambda"] == pytest.approx(model["PLR"]["lambda"], rel=0.01)
            for method in ("PLR", "RDA"):
                key = (number, model["nfac"], method)
                assert labels[key] == model[method]["test_pred"]
                assert_allclose(
                    measures.loc[key, list(MEASURES)],
                    pd.Series(model[method]["measures"], dtype=float)[list(MEASURES)],
                    atol=1e-12,
                )


@pytest.mark.parametrize("from_seeds", [False, True])
@pytest.mark.parametrize("name", WORKFLOWS)
def test_alignment_equals_r(name, from_seeds):
    for theirs in outputs(name)["alignment"]:
        ours = rerun(name, from_seeds).alignment[theirs["nfac"]]
        assert ours.target == theirs["target"]
        assert_array_equal(ours.order[theirs["replications"]], theirs["changeorders"])
        # A cosine moves by the sine of its angle, here at most 0.06, times the weights' own tolerance.
        found = ours.congruence["B"][theirs["replications"]]
        assert_allclose(found, theirs["tccb"], atol=0.06 * FEATURE_TOLERANCE[name])


@pytest.mark.filterwarnings("ignore:.*safealign dropped")
@pytest.mark.parametrize("case", [1, 2, 3], ids=["marginal", "conditional", "safealign"])
@pytest.mark.parametrize("name", WORKFLOWS)
def test_seeds_alone_give_the_importance_tables(name, case):
    recorded = reference(name)["cases"][case]
    options = {key.replace(".", "_"): value for key, value in recorded["args"].items()}
    theirs = pd.DataFrame(recorded["outputs"]["table"]).assign(feature=lambda rows: rows["feature"] + 1)

    ours = pyimp.pficpfa(rerun(name, True), random_state=7, **options).to_frame()
    ours = ours[ours["metric"].isin(MEASURES)].reset_index(drop=True)

    assert list(ours.columns[:11]) == [*theirs.columns, "name", "importance"]
    pd.testing.assert_frame_equal(ours[theirs.columns], theirs, check_dtype=False, rtol=0, atol=1e-12)

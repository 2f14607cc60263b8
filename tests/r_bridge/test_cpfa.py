"""Comparing the cpfa workflow: on recorded outputs, with pyimp standing in for R, and live."""

import copy
import functools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import pyimp
from pyimp.workflow import MEASURES
from r_bridge import compare_cpfa
from r_bridge._cpfa_checks import check_workflow
from r_bridge._replay import Pair
from r_bridge._report import DIFFERENT, EQUAL, IN_DISTRIBUTION, KNOWN, among
from r_bridge._suite import SMALL_GRIDS, simulate_samples, simulated_cases
from tests.r_bridge.support import in_r, need, verdicts
from tests.r_bridge.test_sce import nudge
from tests.r_bridge.test_session import ODD_NAMES
from tests.support import reference

STAGES = ["splits", "weights", "tuning", "measures", "alignment", "importance"]
MODEL = ("replications", 1, "models", 0)


@functools.cache
def recorded(model="parafac", case=1):
    file = reference(f"cpfa/workflow_{model}")
    run, shuffles = file["cases"][0], file["cases"][case]
    options = {key: value for key, value in run["args"].items() if key != "family"}
    X = file["inputs"]["X"]
    X = np.moveaxis(X, -1, 0) if model == "parafac" else [np.array(each) for each in X]
    result = pyimp.cpfa(X, file["inputs"]["y"], method=["PLR", "RDA"], r_compatible=True, **options)
    shuffling = {key.replace(".", "_"): value for key, value in shuffles["args"].items()} | {
        "random_state": 7
    }
    record = run["outputs"] | {"importance": shuffles["outputs"]["table"]}
    return Pair(result, record, X, options, shuffling, pyimp.pficpfa(result, **shuffling), 10)


def disturbed(pair, disturb):
    record = copy.deepcopy(pair.record)
    disturb(record)
    return verdicts(check_workflow(replace(pair, record=record)))


@pytest.mark.filterwarnings("ignore:.*safealign dropped")
@pytest.mark.parametrize("case", [1, 2, 3], ids=["marginal", "conditional", "safealign"])
@pytest.mark.parametrize("model", ["parafac", "parafac2"])
def test_the_records_are_equal_at_every_stage(model, case):
    assert verdicts(check_workflow(recorded(model, case))) == dict.fromkeys(STAGES, EQUAL)


@pytest.mark.parametrize(
    ("stage", "disturb"),
    [
        ("splits", nudge("replications", 2, "train_ids", 0, by=1)),
        ("splits", nudge("replications", 2, "fold_ids", 0, by=1)),
        ("weights", nudge(*MODEL, "B", 0, 0, by=1e-3)),
        ("weights", nudge(*MODEL, "test_features", 0, 0, by=1e-3)),
        ("tuning", nudge(*MODEL, "PLR", "lambda", by=5)),
        ("tuning", nudge(*MODEL, "RDA", "delta", by=0.05)),
        ("measures", nudge(*MODEL, "RDA", "measures", "npv", by=1e-6)),
        ("measures", nudge(*MODEL, "PLR", "test_prob", 0, 0, by=0.02)),
        ("alignment", nudge("alignment", 0, "target", by=1)),
        ("alignment", nudge("alignment", 1, "tccb", 0, 0, by=-1e-3)),
        ("importance", nudge("importance", "mean", 3, by=1e-6)),
        ("importance", nudge("importance", "nvalid", 40, by=-1)),
    ],
)
def test_a_disturbed_record_is_different(stage, disturb):
    assert disturbed(recorded(), disturb)[stage] == DIFFERENT


def test_a_wrong_label_of_pyimps_is_different():
    pair = recorded()
    predicted = copy.deepcopy(pair.result.predicted)
    predicted[0][0, 1, 0] ^= 1

    found = verdicts(check_workflow(replace(pair, result=replace(pair.result, predicted=predicted))))
    assert found["measures"] == DIFFERENT


def test_another_grid_point_is_known_only_if_it_ties():
    pair, seen = recorded(), set()
    theirs = pair.record["replications"][1]["models"][0]["RDA"]
    for point in pd.DataFrame(theirs["cv_grid"]).to_dict("records"):
        if (point["alpha"], point["delta"]) != (theirs["alpha"], theirs["delta"]):
            found = disturbed(
                pair, lambda record, new=point: record["replications"][1]["models"][0]["RDA"].update(new)
            )
            assert found["tuning"] == (KNOWN if point["cv_error"] < theirs["cv_error"] + 1e-9 else DIFFERENT)
            seen.add(found["tuning"])

    assert seen == {KNOWN, DIFFERENT}


def test_parafac2_test_weights_are_known_to_differ_only_if_pyimps_fit_better():
    pair = recorded("parafac2")
    result = copy.deepcopy(pair.result)
    result.replications[1].features[3].test[0, 0] += 0.3

    assert disturbed(pair, nudge(*MODEL, "test_features", 0, 0, by=0.3))["weights"] == KNOWN
    assert verdicts(check_workflow(replace(pair, result=result)))["weights"] == DIFFERENT


def test_the_prediction_interval_rarely_alarms_and_sees_a_shift():
    draws = np.random.default_rng(0).normal(size=(2000, 21))

    def alarms(shift):
        return np.mean([among("", "", each[1:], each[0] + shift, 0).verdict == DIFFERENT for each in draws])

    assert alarms(0) <= 0.001
    assert alarms(8) > 0.97


GRIDS = {"ntree": 60, "nodesize": [4, 200], "size": 2, "decay": [0.1, 500], "gamma": [0.5, 1e4], "cost": 1}
GRIDS |= {"eta": [1e-9, 0.3], "max_depth": 2, "subsample": 0.7, "nrounds": 20}
USELESS = {"RF": {"nodesize": 200}, "NN": {"decay": 500}, "SVM": {"gamma": 1e4}, "GBM": {"eta": 1e-9}}


@functools.cache
def stand_in(method):
    """Return a run beside a record of itself: its seeds are none of the refits', so it stands in for R."""
    X, y = simulate_samples((180, 6, 5), 3)
    result = pyimp.cpfa(X, y, nfac=2, method=method, parameters=GRIDS, nrep=3, nfolds=3, r_compatible=True)
    shuffling, replications = {"nshuffles": 5, "random_state": 99}, []
    for number, each in enumerate(result.replications):
        features, classifier = each.features[2], each.classifiers[2][method]
        measures = dict(zip(MEASURES, result.score(number, result.predicted[number][0, 0]), strict=True))
        tuned = classifier.grid.iloc[classifier.best].to_dict() | {
            "test_pred": result.predicted[number][0, 0]
        }
        tuned |= {"test_prob": classifier.predict_proba(features.test)}
        model = features.model.weights_ | {"train_features": features.train, "test_features": features.test}
        model |= {"nfac": 2, method: tuned | {"measures": measures, "stored_measures": dict(measures)}}
        ids = {"train_ids": each.train, "test_ids": each.test, "fold_ids": each.folds}
        replications.append(ids | {"class_weights": each.class_weights, "models": [model]})
    importance = pyimp.pficpfa(result, **shuffling)
    table = importance.to_frame().iloc[:, :9].assign(feature=lambda rows: rows["feature"] - 1)
    record = {"replications": replications, "alignment": [], "importance": table}
    return Pair(result, record, X, {"parameters": GRIDS}, shuffling, importance, 20)


def in_each(method, change):
    return lambda record: [change(each["models"][0][method]) for each in record["replications"]]


@pytest.mark.parametrize("method", USELESS)
def test_a_random_method_equals_itself_in_distribution(method):
    found = verdicts(check_workflow(stand_in(method)))

    assert found["measures"] == found["importance"] == IN_DISTRIBUTION
    assert found["tuning"] == (EQUAL if method == "SVM" else IN_DISTRIBUTION)


@pytest.mark.parametrize("method", USELESS)
def test_a_disturbed_random_method_is_different(method):
    def blur(record):
        in_each(method, lambda own: own.update(test_prob=0.75 * own["test_prob"] + 0.25 / 3))(record)
        record["importance"]["mean"] *= 0.3

    def worsen(own):
        own["measures"]["acc"] -= 0.12

    blurred = disturbed(stand_in(method), blur)
    assert blurred["measures"] == blurred["importance"] == DIFFERENT
    assert disturbed(stand_in(method), in_each(method, worsen))["measures"] == DIFFERENT
    assert (
        disturbed(stand_in(method), in_each(method, lambda own: own.update(USELESS[method])))["tuning"]
        == DIFFERENT
    )


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"groups": np.arange(30)}, "nothing like groups"),
        ({"class_weight": "none"}, "only prior"),
        ({"method": ["PLR", "SCE"]}, "only the methods"),
        ({"method": LogisticRegression()}, "only the methods"),
        ({"safealign": "component"}, "True or False"),
        ({"const": {"B": pyimp.Constraint("smooth", df=4)}}, "plain codes"),
        ({"r_compatible": False}, "Leave it out"),
        ({"n_refits": 2}, "n_refits"),
    ],
)
def test_what_r_lacks_is_refused_before_r_is_needed(keywords, message):
    with pytest.raises(ValueError, match=message):
        compare_cpfa(*simulate_samples((30, 6, 5)), **keywords)


def test_missing_cells_and_unknown_keywords_are_refused():
    X, y = simulate_samples((30, 6, 5))
    with pytest.raises(TypeError, match="cmode"):
        compare_cpfa(X, y, cmode=3)
    X[0, 0, 0] = np.nan
    with pytest.raises(ValueError, match="missing cells"):
        compare_cpfa(X, y)


def test_a_live_comparison_takes_the_users_labels_layout_and_keywords():
    need("cpfa")
    X, y = simulate_samples((60, 6, 5))
    z = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=ODD_NAMES[4:6])
    attached = list(in_r("search()"))
    options = {"nfac": [1, 2], "method": ["rda", "RF"], "parameters": SMALL_GRIDS, "seeds": [5, 9]}
    options |= {
        "prior": {"control": 0.3, "mild": 0.7},
        "foldid": np.arange(60) % 3,
        "const": {"samples": "nonneg"},
    }

    report = compare_cpfa(X.transpose(1, 0, 2), y, z, sample_axis=1, nshuffles=3, **options)

    assert report.agrees, report.details
    assert report.to_frame()["stage"].tolist() == STAGES
    assert len(repr(report).splitlines()) <= 24
    assert report.versions["cpfa"] in repr(report)
    assert set(report.defaults["kind"]) == {"accuracy", "top importance"}
    assert list(in_r("search()")) == attached


def test_departures_on_purpose_are_known_once_undoing_them_closes_the_gap():
    need("cpfa")
    X, y = simulate_samples((240, 6, 5))
    kept = (y == "control") | (np.arange(240) % 6 == 1)
    grids = {"gamma": 0.1, "cost": 1, "eta": 0.5, "max_depth": 3, "subsample": 1, "nrounds": 30}

    report = compare_cpfa(X[kept], y[kept], nfac=2, nrep=3, nfolds=3, method=["SVM", "GBM"], parameters=grids)

    assert report.agrees, report.details
    verdicts = report.details.set_index("part")
    assert verdicts.loc["SVM probabilities", "verdict"] == IN_DISTRIBUTION
    assert "halfway" in verdicts.loc["GBM probabilities", "reason"]


def test_a_model_that_learnt_nothing_breaks_its_ties_as_r_does():
    """R's own defaults for Parafac2 leave PLR no signal, and probabilities of exactly one half."""
    need("cpfa")
    report = simulated_cases()["parafac2-defaults"]()

    assert report.agrees, report.details


def test_another_parafac2_fit_is_known_only_if_r_disagrees_with_itself():
    pair = recorded("parafac2")
    moved = copy.deepcopy(pair.record)
    nudge(*MODEL, "train_features", 0, 0, by=1e-3)(moved)
    pair = replace(pair, options=pair.options | {"ctol": 1e-4})

    def weights(again):
        return verdicts(check_workflow(replace(pair, record=moved, jittered=lambda: again)))["weights"]

    assert weights(pair.record) == KNOWN
    assert weights(moved) == DIFFERENT

"""What is asked of each kind of object in the folder version_1. `data` was saved beside the object."""

import pyimp
from pyimp.workflow import MEASURES


def attributes(it, *names):
    return {name: getattr(it, name) for name in names}


def eleven(table):
    """Return the rows of the measures that version 1 had."""
    return table[table["metric"].isin(MEASURES)]


def cpfa(it, data):
    shuffles = {"nshuffles": 3, "random_state": 1}
    answers = attributes(it, "measures", "predictions", "tuning", "splits", "classes") | {
        "summary": eleven(it.summary()),
        "diagnostics": it.diagnostics(),
        "print": repr(it),
    }
    if data.get("aligned", True):
        answers |= {"congruence": it.congruence, "weights": it.weights(max(it.nfac))}
        answers["marginal"] = eleven(pyimp.pficpfa(it, **shuffles).to_frame())
    if data.get("r_compatible"):
        for model, more in {"ridge": {}, "rf": {"ntree": 5}}.items():
            found = pyimp.pficpfa(it, type="conditional", conditional_model=model, **shuffles, **more)
            answers[model] = eleven(found.to_frame())
    if "SCEClassifier" in it.methods:
        answers["wilks"] = pyimp.wilks_importance(it).to_frame()
    return answers


def tuned(it, data):
    new = data["X"], data.get("z")
    return {
        "tuning": it.tuning,
        "best": list(it.best()),
        "predict": it.predict(*new),
        "transform": it.transform(*new),
        "print": repr(it),
    } | {method: it.predict_proba(*new, method=method) for method in it.tuning["method"]}


def classifier(it, data):
    X = data["X"]
    return {"classes_": it.classes_, "predict": it.predict(X), "predict_proba": it.predict_proba(X)}


def step(it, data):
    return {"transform": it.transform(data["X"])}


def decomposition(it, data):
    return step(it, data) | attributes(it, "weights_", "r2_", "sse_", "n_iter_", "converged_")


def stepwise(it, data):
    answers = {
        "predict": it.predict(data["X"]),
        "feature_importances_": it.feature_importances_,
        "nodes": it.node_table(0),
        "summary": it.summary().to_frame(),
        "wilks": pyimp.wilks_importance(it).to_frame(),
        "median wilks": pyimp.wilks_importance(it, oob_weight=False).to_frame(),
        "wilks test": pyimp.wilks_importance(it, n_permutations=3, random_state=0).to_frame(),
    }
    if isinstance(it, pyimp.SCEClassifier):
        return answers | classifier(it, data) | attributes(it, "oob_decision_function_")
    if isinstance(it, pyimp.SCE):
        answers |= attributes(it, "oob_prediction_", "training_prediction_")
    return answers | {"goodness": pyimp.goodness_of_fit(it).to_frame()}


def from_r(it, data):
    return {"predict": it.predict(data["X"]), "wilks": pyimp.wilks_importance(it).to_frame()}


def report(it, data):
    return {"to_frame": it.to_frame(), "print": repr(it)}


def wilks(it, data):
    return report(it, data) | attributes(it, "features", "importances")


def components(it, data):
    return report(it, data) | {"test": it.test(), "test of err": it.test("err", level=0.9, correction=None)}


def permutation(it, data):
    answers = report(it, data) | attributes(it, "features")
    try:
        answers["test"] = it.test()
    except ValueError:
        answers["test"] = None
    if data.get("by_class"):
        answers["by class"] = it.to_frame(by_class=True)
    if len(it.losses) == 1:
        answers |= attributes(it, "importances", "baseline")
    return answers


def elimination(it, data):
    answers = report(it, data) | attributes(it, "selected", "importances", "measures")
    # Version 1 judged by the squared correlation, whose columns now say so.
    return answers | {"to_frame": it.to_frame().rename(columns=lambda name: name.replace("_pearson", ""))}


def simulation(it, data):
    return attributes(it, "X", "y", "weights", "noise")


def unfitted(it, data):
    return {"print": repr(it)}

"""Data for the classifiers' tests."""

import numpy as np
import pytest

from tests.support import reference


def blobs(sizes, n_features=3, *, spread=1.5, seed=0):
    """Return shuffled rows of unit-variance classes whose centres are random, and their codes."""
    rng = np.random.default_rng(seed)
    centres = spread * rng.normal(size=(len(sizes), n_features))
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return centres[y] + rng.normal(size=(len(y), n_features)), y


def recorded_inputs(name, case):
    """Return the features, labels and new features of a recorded case."""
    inputs = reference(name)["inputs"]
    return np.array(inputs["X"]), np.array(inputs[case["args"]["y"]]), np.array(inputs["Xnew"])


def recorded_models():
    """Return each component model of the recorded workflows with its labels, folds, weights and grids."""
    for name in ["workflow_parafac", "workflow_parafac2"]:
        recorded = reference(f"cpfa/{name}")
        run = recorded["cases"][0]
        for replication in run["outputs"]["replications"]:
            for model in replication["models"]:
                extras = {
                    "X": np.array(model["train_features"]),
                    "y": np.array(recorded["inputs"]["y"])[replication["train_ids"]],
                    "folds": np.array(replication["fold_ids"]),
                    "class_weight": dict(enumerate(replication["class_weights"])),
                    "grid": run["args"]["parameters"],
                }
                yield pytest.param(model | extras, id=f"{name}-{replication['seed']}-{model['nfac']}")

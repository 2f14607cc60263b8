"""A file that pyimp 0.2.0 wrote, with the numbers that it gave for it. Never write it anew."""

from pathlib import Path

from numpy.testing import assert_allclose

import pyimp
from tests.storage import examples


def answers(models, inputs):
    X = inputs["cube"].X
    return examples.answers(models, inputs) | {
        "regression": models["regression"].selected[["rmse", "mae", "r2"]].to_numpy(),
        "regression importance": pyimp.pficpfa(models["regression"], random_state=0).importances,
        "regressor": models["regressor"].predict(X),
        "npls": models["npls"].transform(X),
        "intervals": models["sce"].predict_interval(inputs["frame"], level=0.5),
    }


def test_the_examples_give_their_numbers():
    """The file holds ``(examples.fitted(inputs), inputs, answers(...))``."""
    models, inputs, recorded = pyimp.load(Path(__file__).with_name("version_2.pyimp"))

    found = answers(models, inputs)

    assert found.keys() == recorded.keys()
    for name, expected in recorded.items():
        assert_allclose(found[name], expected, rtol=1e-6, atol=1e-8, err_msg=name)

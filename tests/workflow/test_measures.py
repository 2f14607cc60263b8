import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import precision_recall_fscore_support

import pyimp
from pyimp.workflow._measures import MEASURES, measures_of
from tests.support import recorded_cases


@pytest.mark.parametrize("case", recorded_cases("cpfa/cpm"))
def test_measures_equal_r(case):
    options = dict(case["args"])
    found = pyimp.cpm(options.pop("truth"), options.pop("pred"), **options)

    assert_array_equal(found.cm, case["outputs"]["cm"])
    pd.testing.assert_series_equal(
        pd.Series(found.measures), pd.Series(case["outputs"]["measures"], dtype=float), atol=1e-10, rtol=0
    )


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), max_size=30))
def test_averaged_rates_equal_scikit_learns(pairs):
    truth, predicted = np.array([*pairs, (0, 0), (1, 1), (2, 2)]).T
    found = pyimp.cpm(truth, predicted).measures

    assert_allclose(
        [found["ppv"], found["tpr"]], precision_recall_fscore_support(truth, predicted, average="macro")[:2]
    )


def test_a_categorical_truth_and_a_numeric_prediction_make_two_classes():
    found = pyimp.cpm(pd.Categorical([0, 0, 1, 1], categories=[1, 0]), [0.0, 1.0, 1.0, 1.0])

    assert found.cm.shape == (2, 2)
    assert (found.measures["tpr"], found.measures["ppv"]) == (1, 2 / 3)


def test_level_sets_the_positive_class():
    found = pyimp.cpm(["case", "case", "control"], ["case", "control", "control"], level=["control", "case"])

    assert found.measures["tpr"] == 0.5
    assert "'case'" in repr(found)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([0, 1], [0]), {}, "2 rows but predicted has 1"),
        (([0, 1], ["0", "1"]), {}, "mix text and numbers"),
        (([0, 0], [0, 0]), {}, "List all classes in level"),
        (([0, 2], [0, 1]), {"level": [0, 1]}, "got 2"),
        (([0, 1, 2], [0, 1, 2]), {"prior": [0.5, 0.5]}, "a finite number for each class"),
        (([0, None], [0, 1]), {}, "truth is missing"),
    ],
)
def test_bad_input_is_refused(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        pyimp.cpm(*arguments, **options)


def test_a_rate_of_expected_counts_is_undefined_where_nothing_was_called():
    counts = np.random.default_rng(0).random((200, 2, 2)) * [0, 1]

    assert np.isnan(measures_of(counts, np.eye(2)[1])[:, MEASURES.index("npv")]).all()

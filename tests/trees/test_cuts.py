"""Where both kinds of tree cut, on awkward numbers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pyimp.classifiers._boosting import GBM
from pyimp.classifiers._forest import RF
from tests.classifiers.support import blobs

pytestmark = pytest.mark.parametrize("method", [RF, GBM])
LARGEST = np.finfo(float).max


@pytest.mark.parametrize(
    "pair",
    [
        (1.0, 1 + 2**-52),
        (1 + 2**-52, 1 + 2**-51),
        (5e-324, 1e-323),
        (1.5e-323, 2e-323),
        (-5e-324, 0.0),
        (-LARGEST, LARGEST),
        (LARGEST / 1.5, LARGEST),
    ],
)
def test_any_two_distinct_values_can_be_told_apart(method, pair):
    y = np.arange(40) % 2
    X = np.array(pair)[y, None]

    assert_array_equal(method(random_state=0).fit(X, y).predict(X), y)


def test_cuts_lie_halfway_between_values(method):
    y = np.arange(40) % 2

    assert_array_equal(method(random_state=0).fit(y[:, None], y).predict([[0.49], [0.51]]), [0, 1])


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_units_do_not_matter(method, unit):
    X, y = blobs((150, 150, 100), spread=0.5)
    plain, scaled = (method(random_state=0).fit(Z[:300], y[:300]).predict_proba(Z) for Z in (X, X * unit))

    assert_array_equal(scaled, plain)


def test_tied_values_are_never_parted(method):
    x, y = np.repeat([0, 1], 40), np.repeat([0, 1, 1], [20, 20, 40])
    table = method(random_state=0).fit(x[:, None], y).tree_sum().nodes

    assert set(table.threshold[table.feature >= 0]) == {0.5}


@pytest.mark.parametrize("sizes", [(1, 1), (9, 1), (6, 5, 1)])
def test_tuning_copes_with_classes_of_one_row(method, sizes):
    X, y = blobs(sizes, 1)
    tuning = method(random_state=0).tune(X, y, np.arange(len(y)) % 2, method.check_grid({}))

    assert len(tuning.errors) == {RF: 49, GBM: 320}[method]
    assert ((tuning.errors > 0) & (tuning.errors <= 1)).all()

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pyimp._input.options import random_source
from tests.support import reference


@pytest.mark.parametrize("stream", reference("sce/rng")["outputs"]["streams"], ids=lambda s: str(s["seed"]))
def test_r_source_draws_what_r_draws(stream):
    source = random_source(stream["seed"], r_compatible=True)
    for draw in stream["draws"]:
        if draw["fn"] == "runif":
            assert_array_equal(source.uniform(draw["size"]), draw["values"])
        elif draw["fn"] == "rnorm":
            assert_allclose(source.normal(draw["size"]), draw["values"], rtol=0, atol=1e-14)
        else:
            method = source.resample if draw["replace"] else source.sample
            assert_array_equal(method(draw["n"], draw["size"]), draw["values"])


def test_branches_do_not_depend_on_earlier_draws():
    used, fresh = random_source(3), random_source(3.0)
    used.normal(10)

    assert_array_equal(used.branch(2).uniform(4), fresh.branch(2).uniform(4))
    assert used.seed(1) == fresh.seed(1) != fresh.seed(2)


@pytest.mark.parametrize("r_compatible", [False, True])
def test_permutations_hold_each_row_once(r_compatible):
    rows = random_source(None, r_compatible=r_compatible).permutations(17, 5)

    assert_array_equal(np.sort(rows), np.tile(np.arange(17), (5, 1)))

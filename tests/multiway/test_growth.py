"""Cost follows the data: memory beside the even, complete or plain case, and the cells that sweeps read."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyimp
from pyimp.multiway import NPLS, PCA, Parafac, Parafac2, _cp, _filling, _observed
from pyimp.multiway._sliced import stack, sweeps
from tests.multiway.data import parafac2_data, parafac_data, quiet, with_gaps

pytestmark = quiet


def peak(function, X):
    function(X)  # Compiling and importing allocate too.
    tracemalloc.start()
    function(X)
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return size


def with_one_gap(X):
    X = [each.copy() for each in X] if isinstance(X, list) else X.copy()
    X[0][0, 0] = np.nan
    return X


def count_calls(monkeypatch, owner, name, size):
    sizes, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: sizes.append(size(*arguments)) or real(*arguments))
    return sizes


@pytest.mark.parametrize("code", ["uncons", "smooth", "ortnon"])
@pytest.mark.parametrize("share", [0, 0.3])
def test_one_long_slice_takes_the_memory_of_even_slices(code, share):
    even = parafac2_data(count=100, rows=(40, 41))[0]
    uneven = [each[:10] for each in even[1:]] + parafac2_data(count=1, rows=(3010, 3011))[0]

    def fit(X):
        Parafac2(constraints={"A": code}, n_starts=2, max_iter=5, random_state=0).fit(X).transform(X[-3:])

    assert peak(fit, with_gaps(uneven, share)) < 3 * peak(fit, with_gaps(even, share))


def test_a_long_slice_is_not_padded_to_in_cpfa_or_its_findings():
    even, y = parafac2_data(count=100, rows=(40, 41))[0], np.arange(100) % 2
    uneven = [each[:10] for each in even[1:]] + parafac2_data(count=1, rows=(3010, 3011))[0]
    steps = [pyimp.Screen("B", keep=6), pyimp.Center(), pyimp.Center("A"), pyimp.Scale("samples")]

    def analyse(X):
        model = Parafac2(n_starts=1, max_iter=5)
        result = pyimp.cpfa(X, y, model=model, nfac=2, method="RDA", nrep=2, preprocess=steps)
        pyimp.cell_effects(result, X)

    assert peak(analyse, uneven) < 3 * peak(analyse, even)


@pytest.mark.parametrize("code", ["uncons", "smooth"])
def test_one_gap_adds_little_to_the_cells_that_parafac2_sweeps(code, monkeypatch):
    X = parafac2_data(rows=(100, 300))[0]
    model = Parafac2(constraints={"A": code}, n_starts=3, max_iter=300, random_state=0)
    cells = count_calls(monkeypatch, sweeps.Slices, "sweep", lambda self, trial, _: self.size * len(trial))

    model.fit(X)
    whole = sum(cells)
    model.fit(with_one_gap(X))

    assert sum(cells) - whole < 2 * whole


@pytest.mark.parametrize("code", ["uncons", "smooth"])
@pytest.mark.parametrize("share", [0, 0.03])
def test_shortening_slices_changes_no_fit(code, share, monkeypatch):
    X = with_gaps(parafac2_data(rows=(6, 40))[0], share)
    options = {"constraints": {"A": code, "samples": "nonneg"}, "n_starts": 1, "r_compatible": True}
    short = Parafac2(random_state=1, **options).fit(X)
    placed = short.transform(X)
    monkeypatch.setattr(stack.Stack, "_tall", [])

    full = Parafac2(random_state=1, **options).fit(X)

    assert_allclose(short.sse_, full.sse_)
    assert_allclose(np.vstack(short.projections_), np.vstack(full.projections_), atol=1e-6)
    assert_allclose(placed, full.transform(X), atol=1e-3)


def test_with_few_gaps_only_one_start_sweeps_the_full_array(monkeypatch):
    starts = count_calls(monkeypatch, _observed.Incomplete, "sweep", lambda _, trial, last: len(trial))

    Parafac(random_state=0).fit(with_gaps(parafac_data(shape=(100, 40, 30))[0], 0.01))

    assert set(starts) == {1}
    assert len(starts) < 25


@pytest.mark.parametrize("seed", range(4))
def test_searching_filled_data_finds_a_weak_component_beside_a_corner_of_gaps(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    B = rng.random((18, 3)) * [1, 0.5, 0.1]
    X = [
        np.linalg.qr(rng.normal(size=(n, 3)))[0] * rng.uniform(1, 3, 3) @ B.T
        for n in rng.integers(15, 22, 25)
    ]
    X = [np.where(np.tri(*x.shape, -10), np.nan, x + 0.005 * rng.normal(size=x.shape)) for x in X]
    model = Parafac2(random_state=0, max_iter=600)
    full = model.fit(X).sse_
    monkeypatch.setattr(_cp, "COMPRESS_FROM", 0)

    assert model.fit(X).sse_ < 1.01 * full


@pytest.mark.parametrize("model", [Parafac(random_state=0), PCA()])
def test_subtracting_few_gaps_equals_adding_the_other_cells(model, monkeypatch):
    X = with_gaps(parafac_data()[0], 0.01)
    wanted = model.fit(X).transform(X)
    monkeypatch.setattr(_observed, "FEW_GAPS", 0)

    assert_allclose(model.fit(X).transform(X), wanted, atol=1e-5)


def test_one_gap_takes_npls_few_rounds_of_filling_one_sample(monkeypatch):
    X, (samples, *_) = parafac_data(shape=(100, 20, 15))
    rows = count_calls(monkeypatch, _filling, "fill", lambda centred, _: len(centred))

    NPLS().fit(with_one_gap(X), samples[:, 0])

    assert sum(rows) <= 3


@pytest.mark.parametrize(
    "constraint",
    [
        *("period", "pernon", "uniper", "unpeno", "unsmpe"),
        pyimp.Constraint("uniper", peak_range=[[500, 900]] * 2),
        pyimp.Constraint("unimod", structure=np.tri(2000, 2, -300)),
    ],
)
def test_no_shape_builds_a_matrix_of_levels_by_levels(constraint):
    X = parafac_data(shape=(10, 2000, 4), draw="uniform")[0]

    def fit(code):
        Parafac(2, constraints={"A": code}, n_starts=2, max_iter=3, random_state=0).fit(X)

    assert peak(fit, constraint) < 3 * peak(fit, "unimod")

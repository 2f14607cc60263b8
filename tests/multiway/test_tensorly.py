"""TensorLy's part: it finishes the search's best start, or does everything."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tensorly import decomposition
from tensorly.parafac2_tensor import parafac2_to_slices

from pyimp.multiway import Constraint, Parafac, Parafac2, _base
from tests.multiway.data import congruence, parafac2_data, parafac_data, quiet, with_gaps

CUBE, TRUE = parafac_data(draw="uniform")
SLICES = parafac2_data()[0]
CASES = {
    "free": (Parafac, {}, CUBE, "CP"),
    "four-way": (Parafac, {}, parafac_data(shape=(20, 6, 5, 4))[0], "CP"),
    "nonneg": (Parafac, {"constraints": {"A": "nonneg", "samples": "nonneg"}}, CUBE, "CP_NN_HALS"),
    "parafac2": (Parafac2, {}, SLICES, "Parafac2"),
}
FIXED = (Parafac, {"constraints": {"B": Constraint(fixed=TRUE[2])}}, CUBE, "CP")


def watch(monkeypatch, name):
    """Return the list that gathers each of TensorLy's solvers once it has run."""
    cls, solvers = getattr(decomposition, name), []
    real = cls.fit_transform
    monkeypatch.setattr(cls, "fit_transform", lambda self, X: solvers.append(self) or real(self, X))
    return solvers


@pytest.mark.parametrize(("cls", "options", "X", "name"), [*CASES.values(), FIXED], ids=[*CASES, "fixed"])
def test_tensorly_iterates_from_a_poor_start_to_its_own_stopping_rule(cls, options, X, name, monkeypatch):
    best = cls(random_state=0, **options).fit(X)
    solvers, search = watch(monkeypatch, name), _base.search

    def spoilt(problem, *arguments):
        start = search(problem, *arguments)
        for mode, part in zip(problem.modes, problem.split(start.weights[0]), strict=True):
            part += (mode.fixed is None) * 0.5 * np.roll(part, 1, axis=0)
        start.errors *= 2
        return start

    monkeypatch.setattr(_base, "search", spoilt)
    model = cls(random_state=0, **options).fit(X)

    [solver] = solvers
    assert (best.solver_, model.solver_, model.converged_) == ("tensorly", "tensorly", True)
    assert len(solver.errors_) > 3
    assert abs(solver.errors_[-2] - solver.errors_[-1]) < solver.tol < 1e-8
    assert solver.errors_[0] ** 2 > 1 - best.r2_ + 1e-6
    assert model.r2_ == pytest.approx(best.r2_, abs=1e-7)
    assert model.r2_ == pytest.approx(1 - solver.errors_[-1] ** 2, abs=1e-12)


@pytest.mark.parametrize(("cls", "options", "X", "name"), CASES.values(), ids=CASES)
def test_tensorly_can_do_everything(cls, options, X, name, monkeypatch):
    best, solvers = cls(random_state=0, **options).fit(X), watch(monkeypatch, name)
    monkeypatch.delattr(_base, "search")

    model = cls(solver="tensorly", n_starts=2, tol=1e-8, random_state=0, **options).fit(X)

    assert [solver.init for solver in solvers if hasattr(solver, "errors_")] == ["random"] * 2
    assert (model.solver_, model.converged_) == ("tensorly", True)
    assert model.r2_ == pytest.approx(best.r2_, abs=1e-5)
    assert congruence(model.transform(X), best.weights_["samples"]) > 0.999


@pytest.mark.parametrize("cls", [Parafac, Parafac2])
def test_tensorly_fits_the_observed_cells(cls):
    X = with_gaps(CUBE if cls is Parafac else np.array(parafac2_data(rows=(10, 11))[0]), 0.1)
    kept = X.copy()

    model = cls(solver="tensorly", n_starts=2, tol=1e-7, random_state=0).fit(X)

    assert model.r2_ == pytest.approx(cls(random_state=0).fit(X).r2_, abs=1e-4)
    assert_allclose(X, kept)


@quiet
@pytest.mark.parametrize(
    "make",
    [
        lambda: decomposition.CP(3, n_iter_max=7, normalize_factors=True),
        lambda: decomposition.CP_NN(3, n_iter_max=7),
        lambda: decomposition.CP_NN_HALS(3, n_iter_max=7, nn_modes=[0], init="random", random_state=1),
    ],
)
def test_an_instance_runs_as_it_was_set_up(make):
    model = Parafac(3, solver=(given := make())).fit(CUBE)

    assert_allclose(model.decomposition_.to_tensor(), make().fit_transform(CUBE).to_tensor(), atol=1e-8)
    assert (model.n_iter_, model.converged_) == (7, False)
    assert model.nonneg_samples_ == (type(given) is not decomposition.CP)
    assert vars(given) == vars(make())


@quiet
def test_an_instance_of_parafac2_keeps_the_sample_weights_positive():
    options = {"n_iter_max": 9, "init": "svd", "return_errors": True}
    model = Parafac2(3, solver=decomposition.Parafac2(3, **options)).fit(SLICES)

    peer = decomposition.Parafac2(3, nn_modes=[0], **options).fit_transform(SLICES)
    assert_allclose(
        *(np.vstack(parafac2_to_slices(each)) for each in (model.decomposition_, peer)), atol=1e-7
    )


@pytest.mark.parametrize(("cls", "options", "X", "name"), CASES.values(), ids=CASES)
@pytest.mark.parametrize("share", [0.01, 0.3])
def test_tensorly_finishes_a_fit_with_gaps_and_keeps_its_damping(cls, options, X, name, share, monkeypatch):
    X, solvers = with_gaps(X, share), watch(monkeypatch, name)
    model = cls(random_state=0, **options).fit(X)
    monkeypatch.setattr(_base, "finish", lambda *_: None)

    alone = cls(random_state=0, **options).fit(X)

    assert (model.solver_, model.converged_, alone.solver_) == ("tensorly", True, "pyimp")
    assert len(solvers[0].errors_) < 10
    assert model.sse_ == pytest.approx(alone.sse_, rel=1e-4)
    assert_allclose(model.weights_["samples"], alone.weights_["samples"], atol=1e-3)


def test_the_search_finishes_what_tensorly_cannot(monkeypatch):
    best = Parafac(random_state=0).fit(CUBE)
    for X, options in [
        (CUBE, {"r_compatible": True}),
        (CUBE, {"constraints": {"A": "smooth"}}),
    ]:
        assert Parafac(1, random_state=0, **options).fit(X).solver_ == "pyimp"
    monkeypatch.setattr(decomposition.CP, "fit_transform", lambda *_: np.linalg.inv(np.zeros((1, 1))))

    model = Parafac(random_state=0).fit(CUBE)

    assert (model.solver_, model.r2_) == ("pyimp", pytest.approx(best.r2_))
    with pytest.raises(ValueError, match="broke down in every start"):
        Parafac(solver="tensorly").fit(CUBE)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Parafac(solver="tensorly", constraints={"A": "smooth"}), 'no constraint but "nonneg"'),
        (Parafac2(solver="tensorly", constraints={"A": "orthog"}), 'no constraint but "nonneg"'),
        (Parafac(solver="tensorly", **FIXED[1]), "beside fixed"),
        (Parafac(solver="tensorly", r_compatible=True), "Choose one"),
        (Parafac(solver="als"), "got 'als'"),
        (Parafac(solver=decomposition.Parafac2(3)), "TensorLy's for this model"),
        (Parafac(solver=decomposition.CP(3, l2_reg=1)), "option l2_reg"),
        (Parafac(solver=decomposition.CP(3), tol=1e-3), "Set them there"),
    ],
)
def test_what_tensorly_cannot_do_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(CUBE)

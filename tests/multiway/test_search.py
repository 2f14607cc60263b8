"""The search finds the optimum, whatever the seed and whether or not it compresses."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from tensorly import decomposition
from tensorly.parafac2_tensor import parafac2_to_slices

from pyimp.multiway import (
    FitWarning,
    Parafac,
    Parafac2,
    _cp,
    core_consistency,
)
from tests.multiway.data import congruence, model_of, parafac2_data, parafac_data, quiet, vowels
from tests.support import shared_file


@pytest.mark.parametrize("shape", [(40, 10, 8), (20, 6, 5, 4)])
def test_parafac_reaches_the_optimum_that_tensorly_does(shape):
    X, true = parafac_data(shape=shape)

    model, peer = Parafac(random_state=0).fit(X), decomposition.parafac(X, 3, tol=1e-13, n_iter_max=1000)

    assert_allclose(model.decomposition_.to_tensor(), peer.to_tensor(), atol=1e-4)
    assert congruence(model.weights_["samples"], true[0]) > 0.99
    assert model.core_consistency_ == pytest.approx(core_consistency(X, model.weights_))


@pytest.mark.parametrize("columns", [(8,), (4, 3)])
def test_parafac2_recovers_positive_weights_and_projects_them_back(columns):
    X, true = parafac2_data(columns=columns)

    model = Parafac2(random_state=0).fit(X)

    fitted = np.vstack(parafac2_to_slices(model.decomposition_))
    assert_allclose(((np.concatenate(X).reshape(fitted.shape) - fitted) ** 2).sum(), model.sse_)
    assert congruence(model.weights_["samples"], true) > 0.999
    assert model.weights_["samples"].min() > 0
    assert_allclose(model.transform(X), model.weights_["samples"], rtol=1e-3)
    assert model.cp_view_.shape == (30, 3, *columns)


def test_the_default_tolerance_separates_collinear_components():
    found = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        true = [rng.random((60, 3)), *rng.uniform(0.5, 1.5, (2, 10, 3))]
        X = model_of(true) + 0.02 * rng.normal(size=(60, 10, 10))
        found.append(congruence(Parafac(random_state=seed).fit_transform(X), true[0]))

    assert min(found) > 0.995
    assert np.median(found) > 0.9995


@quiet
@pytest.mark.parametrize("rank", [2, 3, 4])
@pytest.mark.parametrize("source", ["vowels", "gut", "noisy", "four-way"])
def test_compressing_finds_as_good_a_fit_as_the_full_search(source, rank, monkeypatch):
    if source == "vowels":
        X = np.array([each[:12].reshape(6, 24) for each in vowels()[0] if len(each) >= 12])[:200]
    elif source == "gut":
        counts = np.load(shared_file("data/multiway/shao2019_infant_gut.npz"))["X"][..., 1]
        counts = counts[np.isfinite(counts[:, 0])][:100]
        X = np.log1p(counts[:, counts.sum(axis=0).argsort()[-400:]]).reshape(-1, 20, 20)
    else:
        X, _ = parafac_data(rank, (30, 24, 22) if source == "noisy" else (10, 22, 4, 20), rank=5, noise=1.5)
    full = Parafac(rank, random_state=0).fit(X)
    monkeypatch.setattr(_cp, "COMPRESS_FROM", 0)

    assert Parafac(rank, random_state=0).fit(X).r2_ > full.r2_ - 1e-4


@quiet
@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("columns", [(30,), (18, 20)])
def test_compressing_the_columns_of_slices_loses_no_fit(columns, rank, monkeypatch):
    X, _ = parafac2_data(columns=columns, noise=2.0, rows=(10, 30))
    full = Parafac2(rank, random_state=0).fit(X)
    monkeypatch.setattr(_cp, "COMPRESS_FROM", 0)

    assert Parafac2(rank, random_state=0).fit(X).r2_ > full.r2_ - 1e-6


@pytest.mark.parametrize("seed", range(8))
def test_disjoint_components_are_found_from_any_seed(seed):
    rng = np.random.default_rng(0)
    blocks = np.repeat(np.eye(3), 6, axis=0) * rng.uniform(0.5, 1, (18, 1))
    X = np.einsum("kr,ir,jr->kij", rng.random((60, 3)), blocks, rng.random((12, 3)))

    assert Parafac(constraints={"A": "ortnon"}, random_state=seed).fit(X).r2_ > 1 - 1e-8


def test_compressing_keeps_constraints_on_the_full_weights(monkeypatch):
    X, _ = parafac_data(shape=(30, 24, 22), draw="uniform", noise=0.5)
    model = Parafac(constraints=["nonneg"] * 3, random_state=0)
    full = model.fit(X).sse_
    monkeypatch.setattr(_cp, "COMPRESS_FROM", 0)

    assert_allclose(model.fit(X).sse_, full, rtol=1e-6)
    assert min(each.min() for each in model.weights_.values()) >= 0


@pytest.mark.parametrize(("estimator", "X"), [(Parafac, parafac_data()[0]), (Parafac2, parafac2_data()[0])])
def test_scale_sign_and_order_do_not_depend_on_the_seed(estimator, X):
    first, second = (estimator(tol=1e-14, random_state=seed).fit(X) for seed in (0, 1))

    for name in first.weights_:
        assert_allclose(second.weights_[name], first.weights_[name], atol=1e-4)


def test_three_parafac2_components_tell_the_speakers_of_the_vowels():
    grid = [
        {"final": [LinearDiscriminantAnalysis(), QuadraticDiscriminantAnalysis()]},
        {"final": [SVC()], "final__C": [16, 64], "final__gamma": [0.1, 1]},
    ]
    tuned = GridSearchCV(Pipeline([("final", SVC())]), grid)
    pipeline = make_pipeline(Parafac2(random_state=0), StandardScaler(), tuned)

    with warnings.catch_warnings(action="ignore", category=FitWarning):
        scores = cross_val_score(pipeline, *vowels(), cv=StratifiedKFold(5, shuffle=True, random_state=0))

    assert scores.mean() >= 0.75

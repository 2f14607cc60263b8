import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cross_decomposition import PLSRegression
from tensorly.regression import CP_PLSR

import pyimp
from pyimp import NPLS
from tests.multiway.data import with_gaps


def data(shape, n_responses=1, n=70, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    X = scores = rng.normal(size=(n, 3)) * [3, 2, 1]
    for size in shape:
        X = X[..., None, :] * rng.normal(size=(size, 3))
    X = X.sum(axis=-1)
    Y = scores @ rng.normal(size=(3, n_responses)) + rng.normal(0, 0.1, (n, n_responses))
    return X + 5 + rng.normal(0, noise, X.shape), Y + 10


@pytest.mark.parametrize("shape", [(8, 5), (6, 5, 4)])
@pytest.mark.parametrize("n_responses", [1, 3])
def test_it_equals_tensorlys_on_complete_data(shape, n_responses):
    X, Y = data(shape, n_responses)
    ours, theirs = NPLS(3).fit(X[:50], Y[:50]), CP_PLSR(3, n_iter_max=500).fit(X[:50], Y[:50])

    assert_allclose(ours.predict(X[50:]), theirs.predict(X[50:]).squeeze(), rtol=1e-6)
    assert_allclose(np.abs(ours.transform(X[50:])), np.abs(theirs.transform(X[50:])), atol=1e-5)


@pytest.mark.parametrize("n_responses", [1, 3])
def test_on_a_matrix_it_is_ordinary_pls_with_the_usual_vip(n_responses):
    X, Y = data((12,), n_responses)
    ours, theirs = NPLS(4).fit(X, Y), PLSRegression(4, scale=False, tol=1e-20, max_iter=5000).fit(X, Y)
    gains = (theirs.x_scores_**2).sum(axis=0) * (theirs.y_loadings_**2).sum(axis=0)

    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert_allclose(ours.vip_["A"], np.sqrt(12 * theirs.x_weights_**2 @ gains / gains.sum()), atol=1e-6)
    assert_allclose(ours.y_r2_[-1], gains.sum() / ((Y - Y.mean(axis=0)) ** 2).sum())


@pytest.mark.parametrize("share", [0, 0.3])
def test_components_are_nested_and_new_samples_are_placed_as_the_fitted_were(share):
    X, Y = data((8, 5))
    X = with_gaps(X, share)
    few, many = NPLS(2).fit(X, Y), NPLS(5).fit(X, Y)

    assert_allclose(many.weights_["samples"][:, :2], few.weights_["samples"], atol=1e-9)
    assert_allclose(many.transform(X[:1]), many.weights_["samples"][:1], atol=1e-9)
    assert_allclose([np.mean(each**2) for each in many.vip_.values()], 1)


@pytest.mark.parametrize("train_share", [0, 0.4])
def test_gaps_cost_far_less_than_filling_in_means(train_share):
    X, Y = data((12, 8), n=140)
    train, test = with_gaps(X[:70], train_share), with_gaps(X[70:], 0.4)
    means = np.nanmean(train, axis=0)
    plain = CP_PLSR(3).fit(np.where(np.isnan(train), means, train), Y[:70])

    ours = np.std(NPLS(3).fit(train, Y[:70]).predict(test) - Y[70:, 0])

    assert ours < 0.4 * np.std(plain.predict(np.where(np.isnan(test), means, test)) - Y[70:])


def test_a_level_that_no_sample_has_gets_no_weight_and_no_say():
    X, Y = data((8, 5))
    gapped = X.copy()
    gapped[:, 2] = np.nan
    model, without = NPLS(3).fit(gapped, Y), NPLS(3).fit(np.delete(X, 2, axis=1), Y)

    assert np.isnan(model.weights_["A"][2]).all()
    assert_allclose(model.predict(X), without.predict(np.delete(X, 2, axis=1)))


def test_classes_are_matched_by_label_and_their_names_do_not_matter():
    X, Y = data((8, 5))
    codes = pd.qcut(Y[:, 0], 3, labels=False)
    labelled = xr.DataArray(X, dims=["id", "gene", "day"], coords={"id": [f"s{k}" for k in range(70)]})
    names = pd.Series(np.array(["z", "a", "m"])[codes], index=labelled["id"].values)

    model, coded = NPLS(3).fit(labelled, names[::-1]), NPLS(3).fit(X, codes)

    assert_allclose(model.transform(X), coded.transform(X), atol=1e-7)
    assert_array_equal(model.predict(X), np.array(["z", "a", "m"])[coded.predict(X)])
    assert np.mean(model.predict(X) == names) > 0.6
    assert_allclose(NPLS(3).fit_quietly(X, np.eye(3)[codes]).transform(X), coded.transform(X))


@pytest.mark.parametrize("unit", [1e-40, 1e40])
def test_units_do_not_matter(unit):
    X, Y = data((8, 5), 2)

    assert_allclose(NPLS(3).fit(X * unit, Y / unit).predict(X * unit) * unit, NPLS(3).fit(X, Y).predict(X))


@pytest.mark.parametrize("scores", [[-1.0, 1, -1, 1], np.random.default_rng(0).normal(size=9)])
def test_components_beyond_what_the_data_hold_are_idle(scores):
    X = np.multiply.outer(scores, np.eye(3)[:2, :1] * np.eye(3)[0])

    with pytest.warns(pyimp.FitWarning, match="fits nothing"):
        model = NPLS(3, family="gaussian").fit(X, scores)

    assert_allclose(model.predict(X), scores)
    assert not model.transform(X)[:, 1:].any()


def test_a_saved_model_predicts_as_before(tmp_path):
    X, Y = data((6, 5, 4), 2)
    model = NPLS(2).fit(X := with_gaps(X, 0.1), Y)
    pyimp.save(model, tmp_path / "model.pyimp")

    assert_array_equal(pyimp.load(tmp_path / "model.pyimp").predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("family", "y", "message"),
    [
        (None, None, "requires y"),
        (None, [1.5] * 6, "same for every sample"),
        (None, ["a"] * 6, "same for every sample"),
        (None, [1.5, 2, 3, np.nan, 5, 6], "missing"),
        (None, [1, 2, 3, 4, 5, 6], 'family="gaussian"'),
        (None, [1.5, 2.5], "6 samples but y has 2"),
        ("gaussian", list("aabbcc"), "number"),
        ("poisson", [1, 2, 3, 4, 5, 6], "family"),
    ],
)
def test_a_response_that_cannot_be_fitted_is_refused_with_the_cause(family, y, message):
    with pytest.raises(ValueError, match=message):
        NPLS(1, family=family).fit(data((4, 3), n=6)[0], y)

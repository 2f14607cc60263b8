import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tensorly.decomposition import parafac

from pyimp.multiway import PCA, Parafac, Parafac2, core_consistency
from tests.multiway.data import congruence, model_of, parafac2_data, parafac_data, with_gaps
from tests.support import shared_file

pytestmark = pytest.mark.filterwarnings("ignore::pyimp.multiway.FitWarning")


@pytest.mark.parametrize("shape", [(30, 10, 8), (20, 6, 5, 4)])
def test_parafac_recovers_the_missing_cells_of_an_exact_array(shape):
    X, _ = parafac_data(shape=shape, noise=0)

    model = Parafac(random_state=0).fit(with_gaps(X, 0.4))

    assert_allclose(model_of(model.decomposition_.factors), X, atol=1e-3)
    assert model.core_consistency_ == pytest.approx(100)


def test_pca_recovers_means_and_missing_cells_of_an_exact_matrix():
    X = parafac_data(shape=(50, 20), noise=0)[0] + 10 * np.arange(20)

    model = PCA().fit(with_gaps(X, 0.25))

    scores, loadings = model.weights_["samples"], model.weights_["A"]
    assert_allclose(model.mean_ + scores @ loadings.T, X, atol=1e-3)
    assert_allclose(scores, PCA().fit_transform(X), atol=1e-3)


@pytest.mark.parametrize("columns", [(8,), (4, 3)])
def test_parafac2_recovers_the_sample_weights_despite_gaps(columns):
    X, true = parafac2_data(columns=columns)
    X = with_gaps(X, 0.2)

    model = Parafac2(n_starts=4, random_state=0).fit(X)

    assert congruence(model.weights_["samples"], true) > 0.995
    assert congruence(model.transform(X), true) > 0.995
    assert model.core_consistency_ == pytest.approx(
        core_consistency(X, model.weights_, projections=model.projections_)
    )


def test_the_fit_is_that_of_tensorly_with_a_mask():
    X = with_gaps(parafac_data(noise=0.3)[0], 0.2)

    peer = parafac(np.nan_to_num(X), 3, mask=X == X, tol=1e-12, n_iter_max=500)

    model = Parafac(random_state=0).fit(X)

    # The pull of missing cells towards the mean sample costs about the square of its weight.
    excess = model.sse_ / np.nansum((X - peer.to_tensor()) ** 2) - 1
    assert -1e-9 < excess < 5 * model.damping_**2


@pytest.mark.parametrize(
    ("estimator", "constraints"),
    [(Parafac, None), (Parafac, ["orthog", "smonon", "nonneg"]), (Parafac2, None)],
)
def test_the_error_never_rises(estimator, constraints):
    X = with_gaps(parafac_data(noise=1)[0], 0.5)
    options = {"constraints": constraints, "n_starts": 1, "random_state": 0}

    errors = [estimator(max_iter=sweeps, **options).fit(X).sse_ for sweeps in range(1, 40)]

    assert np.diff(errors).max() <= 1e-10 * errors[0]
    assert errors[-1] < errors[0]


@pytest.mark.parametrize("model", [Parafac(random_state=0), PCA()])
def test_r2_counts_observed_cells_only_and_training_samples_project_to_their_weights(model):
    X = with_gaps(parafac_data(noise=0.5)[0], 0.3)

    weights = model.fit_transform(X)

    if isinstance(model, PCA):
        rows = X.reshape(len(X), -1, order="F")
        residuals, total = (
            rows - model.mean_ - weights @ model.weights_["A"].T,
            rows - np.nanmean(rows, axis=0),
        )
    else:
        residuals, total = X - model.decomposition_.to_tensor(), X
    assert_allclose(model.r2_, 1 - np.nansum(residuals**2) / np.nansum(total**2))
    assert_allclose(model.transform(X), weights, atol=1e-3)


@pytest.mark.parametrize("model", [Parafac(random_state=0), PCA()])
@pytest.mark.parametrize("cells", [1, 2, 3, 5])
def test_new_samples_with_few_cells_get_weights_in_the_usual_range(model, cells):
    X, _ = parafac_data(shape=(160, 10, 8), noise=0.3)
    known = np.random.default_rng(0).random((100, 80)).argsort(axis=1).reshape(100, 10, 8) < cells

    trained = model.fit_transform(X[:60])
    placed = model.transform(np.where(known, X[60:], np.nan))

    assert np.abs((placed - trained.mean(axis=0)) / trained.std(axis=0)).max() < 6


def test_a_parafac2_slice_with_few_columns_gets_weights_in_the_usual_range():
    X, _ = parafac2_data()
    model = Parafac2(n_starts=3, random_state=0).fit(X)

    placed = model.transform([np.where(np.arange(8) == k % 8, each, np.nan) for k, each in enumerate(X)])

    assert placed.min() >= 0
    assert (placed < 2 * model.weights_["samples"].max(axis=0)).all()


def test_slices_padded_with_nan_give_the_fit_of_the_ragged_slices():
    X, _ = parafac2_data()
    padded = np.array([np.pad(each, [(0, 14 - len(each)), (0, 0)], constant_values=np.nan) for each in X])

    ragged, whole = (Parafac2(n_starts=3, random_state=0).fit(each) for each in (X, padded))

    assert_allclose(whole.weights_["samples"], ragged.weights_["samples"], rtol=1e-4)
    assert_allclose(whole.gcv_, ragged.gcv_, rtol=1e-6)


@pytest.mark.parametrize("model", [Parafac(random_state=0), Parafac2(n_starts=2, random_state=0), PCA()])
def test_a_level_that_is_never_observed_changes_next_to_nothing(model):
    X = np.array(parafac2_data(rows=(9, 10))[0]) if isinstance(model, Parafac2) else parafac_data()[0]
    wanted = model.fit(X).r2_

    model.fit(np.pad(X, [(0, 0), (0, 0), (0, 1)], constant_values=np.nan))

    assert_allclose(model.r2_, wanted, atol=1e-4)


@pytest.mark.parametrize("model", [Parafac(random_state=0), Parafac2(n_starts=3, random_state=0), PCA()])
def test_losing_a_fifth_of_the_cells_costs_little_accuracy(model):
    X, true = (
        parafac2_data(count=160, noise=0.3)
        if isinstance(model, Parafac2)
        else parafac_data(1, (160, 10, 8), noise=1)
    )
    score = (true if isinstance(model, Parafac2) else true[0]) @ [1, -1, 0]
    y, pipeline = score > 0, make_pipeline(model, StandardScaler(), LogisticRegression())

    whole, gapped = (
        pipeline.fit(each[:60], y[:60]).score(each[60:], y[60:]) for each in (X, with_gaps(X, 0.2))
    )

    assert whole > 0.85
    assert gapped >= whole - 0.05


def test_infant_gut_data_converge_to_weights_that_tell_the_mode_of_delivery():
    data = np.load(shared_file("data/multiway/shao2019_infant_gut.npz"))
    logs = np.log1p(data["X"])
    common = (data["X"] > 0).sum(axis=(0, 2)) > 0.1 * np.isfinite(logs[:, 0]).sum()
    X = (logs - logs.mean(axis=1, keepdims=True))[:, common]
    model = Parafac(random_state=0)

    weights = model.fit_transform(X)
    scores = cross_val_score(make_pipeline(model, StandardScaler(), LogisticRegression()), X, data["y"])

    assert model.converged_
    assert np.abs(StandardScaler().fit_transform(weights)).max() < 6
    assert scores.mean() > 0.72

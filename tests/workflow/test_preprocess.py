import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.feature_selection import f_classif
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pyimp


@pytest.fixture
def gappy(data):
    return np.where(np.random.default_rng(0).random(data.X.shape) < 0.2, np.nan, data.X + 3)


@pytest.mark.parametrize(("mode", "axis"), [("samples", 0), ("A", 1), ("B", 2)])
def test_centring_and_scaling_use_the_observed_cells(gappy, mode, axis):
    others = tuple({0, 1, 2} - {axis})

    assert_allclose(
        pyimp.Center(mode).fit_transform(gappy), gappy - np.nanmean(gappy, axis, keepdims=True), atol=1e-12
    )
    assert_allclose(np.nanmean(pyimp.Scale(mode).fit_transform(gappy) ** 2, axis=others), 1)


def test_new_samples_get_the_training_statistics(data):
    train, new = data.X[:50], data.X[50:]

    assert_allclose(pyimp.Center().fit(train).transform(new), new - train.mean(axis=0))
    assert_allclose(pyimp.Scale("B").fit(train).transform(new), new / np.sqrt((train**2).mean(axis=(0, 1))))


def test_ragged_slices_are_centred_over_all_their_rows(data):
    slices = [each[: 3 + i % 4] for i, each in enumerate(data.X)]

    done = pyimp.Center().fit_transform(slices)

    assert_allclose(np.vstack(done), np.vstack(slices) - np.vstack(slices).mean(axis=0))
    with pytest.raises(ValueError, match="ragged mode"):
        pyimp.Scale("A").fit(slices)


def test_the_log_ratio_ignores_each_samples_total():
    counts = np.random.default_rng(0).integers(1, 50, (4, 6, 3))
    step = pyimp.LogRatio("A", pseudocount=0)

    assert_allclose(step.fit_transform(counts), step.fit_transform(7 * counts), atol=1e-12)
    assert_allclose(step.fit_transform(counts).sum(axis=1), 0, atol=1e-12)
    with pytest.raises(ValueError, match="falls to -"):
        step.fit_transform(-counts)


def test_screening_ranks_levels_by_anova_and_drops_rare_ones(data):
    best = np.argsort(-f_classif(data.X.mean(axis=2), data.y)[0])
    X = data.X.copy()
    X[5:, best[0]] = 0

    assert set(np.flatnonzero(pyimp.Screen(keep=2).fit(data.X, data.y).get_support())) == set(best[:2])
    assert set(np.flatnonzero(pyimp.Screen(keep=2, prevalence=0.1).fit(X, data.y).get_support())) == set(
        best[1:3]
    )


def test_screening_inside_the_workflow_finds_nothing_in_noise(run):
    X = np.random.default_rng(0).normal(size=(80, 400, 2))
    y, options = np.arange(80) % 2, {"nfac": 1, "nrep": 10}

    leaked = run(pyimp.Screen(keep=10).fit_transform(X, y), y, **options).measures["acc"].mean()
    honest = run(X, y, preprocess=pyimp.Screen(keep=10), **options).measures["acc"].mean()

    assert honest < 0.6 < leaked


def test_screened_levels_keep_their_labels_and_are_aligned_by_label(run, data):
    X = np.concatenate([np.random.default_rng(0).normal(size=(80, 30, 5)) * 0.3, data.X], axis=1)
    cube = xr.DataArray(X, dims=["id", "taxon", "time"], coords={"taxon": [f"t{i}" for i in range(36)]})

    result = run(cube, preprocess=pyimp.Screen("taxon", keep=12), nfac=1)
    kept = result.weights().query("mode == 'taxon'").dropna().groupby("replication")["level"].agg(frozenset)

    assert kept.nunique() > 1
    assert set(pyimp.plotcpfa(result).weights["taxon"].index) == frozenset.union(*kept)
    for each, labels in zip(result.replications, kept, strict=True):
        assert labels == {f"t{i}" for i in np.flatnonzero(each.preprocessor.steps[0].get_support())}
    assert result.congruence["congruence"].min() > 0.9


class Mix(BaseEstimator):
    """Replaces mode A by random combinations of its levels, and notes what it was fitted on."""

    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y):
        self.seen_, self.mix_ = (X.copy(), y), np.random.default_rng(self.random_state).normal(size=(4, 6))
        return self

    def transform(self, X):
        return self.mix_ @ X


def test_a_users_transformer_is_cloned_and_sees_training_samples_only(run, data):
    step, y = Mix(), np.array(["no", "yes"])[data.y]

    result = run(y=y, preprocess=step)

    assert not hasattr(step, "seen_")
    for each in result.replications:
        assert_array_equal(each.preprocessor.steps[0].seen_[0], data.X[each.train])
        assert_array_equal(each.preprocessor.steps[0].seen_[1], y[each.train])
    # The mixed levels mean something else in each replication, so the samples are compared instead.
    assert set(result.congruence["mode"]) == {"B", "samples"}
    assert result.congruence["congruence"].min() > 0.9


def test_pipelines_functions_and_column_wise_scalers_are_steps(run, data):
    ours = run(data.X + 5, preprocess=[np.negative, pyimp.Center()], nrep=1)
    theirs = run(-data.X, preprocess=make_pipeline(StandardScaler(with_std=False)), nrep=1)

    assert_allclose(ours.replications[0].features[2].test, theirs.replications[0].features[2].test, atol=1e-6)

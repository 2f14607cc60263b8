import copy
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn.decomposition
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from pyimp._input import cells
from pyimp.multiway import (
    DEGENERATE,
    NPLS,
    PCA,
    Constraint,
    FitWarning,
    Parafac,
    Parafac2,
    _cp,
    _observed,
    _pca,
    check_samples,
)
from tests.multiway.data import model_of, parafac2_data, parafac_data, quiet, with_gaps


@pytest.fixture(params=["parafac", "parafac2", "pca"])
def case(request):
    """An unfitted model, and an array that suits it."""
    if request.param == "parafac2":
        return Parafac2(n_starts=3, random_state=0), np.array(parafac2_data(rows=(10, 11))[0])
    return Parafac(random_state=0) if request.param == "parafac" else PCA(), parafac_data()[0]


@parametrize_with_checks([PCA(1), NPLS(1, family="gaussian")])
def test_models_of_a_matrix_keep_the_estimator_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("share", [0, 0.2])
def test_projection_is_repeatable_ignores_the_batch_and_leaves_the_model_alone(case, share):
    model, X = case
    state, new = copy.deepcopy(vars(model.fit(X[8:]))), with_gaps(X[:8], share)
    new[0] = X[0]

    together = model.transform(new)

    assert_array_equal(model.transform(new), together)
    assert_allclose(np.vstack([model.transform([each]) for each in new]), together, rtol=1e-6)
    assert_equal(*({**each, "row_constraint_": 0} for each in (vars(model), state)))


@pytest.mark.parametrize("code", ["orthog", "ortnon"])
@quiet
def test_orthogonal_sample_weights_do_not_make_projection_depend_on_the_batch(code):
    X, _ = parafac_data()
    model = Parafac(constraints={"samples": code}, random_state=0).fit(X)

    assert_allclose(model.transform(X[:3]), model.transform(X)[:3], atol=1e-12)
    assert (model.transform(X).min() >= 0) == (code == "ortnon")


@pytest.mark.parametrize("unit", [1e-40, 1e40])
@pytest.mark.parametrize("share", [0, 0.1])
def test_units_only_scale_the_sample_weights(case, unit, share):
    model, X = case[0], with_gaps(case[1], share)
    wanted = model.fit(X).transform(X)

    assert_allclose(model.fit(X * unit).transform(X * unit) / unit, wanted, atol=1e-3)


def test_any_container_gives_the_same_fit_and_is_left_unchanged(case, tmp_path):
    model, X = case[0], np.round(case[1] * 100)
    wanted = model.fit_transform(X)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    frames = [pd.DataFrame(each).astype("Int64") for each in X]

    assert np.shares_memory(check_samples(mapped, ragged=False), mapped)
    for other in (mapped, np.asfortranarray(X), X.astype(int), X.astype("float32"), X.tolist(), frames):
        assert_allclose(model.fit_transform(other), wanted, rtol=1e-7)


def test_columns_of_frames_are_matched_by_name(case):
    model, X = case
    frames = [pd.DataFrame(each).add_prefix("v") for each in X]
    reversed_frames = [each.iloc[:, ::-1] for each in frames]

    wanted = model.fit(frames).transform(frames)

    assert_allclose(model.transform(reversed_frames), wanted)
    assert_allclose(model.fit(frames[:1] + reversed_frames[1:]).transform(frames), wanted)
    with pytest.raises(ValueError, match="was fitted on"):
        model.transform([frames[0].add_prefix("w")])


def test_masked_cells_and_pandas_na_are_missing():
    wanted = [[1, np.nan], [3, 4]]

    assert_array_equal(check_samples(np.ma.masked_equal([[1, 2], [3, 4]], 2), ragged=False), wanted)
    assert_array_equal(check_samples(pd.DataFrame(wanted).astype("Int64"), ragged=False), wanted)


@pytest.mark.parametrize("share", [0, 0.1])
def test_reading_in_blocks_changes_nothing(case, share, monkeypatch):
    model, X = case[0], np.asfortranarray(with_gaps(case[1], share))
    wanted = model.fit(X).transform(X)
    for module, name in [
        (cells, "BLOCK_CELLS"),
        (_cp, "KEPT_CELLS"),
        (_observed, "KEPT_CELLS"),
        (_pca, "KEPT_CELLS"),
        (_pca, "LARGEST_SVD"),
    ]:
        monkeypatch.setattr(module, name, 900)
    monkeypatch.setattr("pyimp.multiway._sliced.sweeps.BLOCK_CELLS", 20_000)
    monkeypatch.setattr("pyimp.multiway._search.WORKING_CELLS", 2000)

    assert_allclose(model.fit(X).transform(X), wanted, atol=2e-3)


@quiet
@pytest.mark.parametrize(
    ("model", "corner"),
    [
        (Parafac(2, max_iter=3), 1),
        (Parafac(2, max_iter=1), np.nan),
        (Parafac2(2, n_starts=2, max_iter=2), 1),
        (PCA(2), 1),
    ],
)
def test_a_large_array_is_not_copied(model, corner):
    rng = np.random.default_rng(0)
    X = model_of([rng.random((size, 2)) for size in (2000, 100, 100)])
    X[0, 0, 0] = corner
    model.fit(X[:5, :9, :9])

    tracemalloc.start()
    model.fit(X).transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 0.5 * X.nbytes


@pytest.mark.parametrize("shape", [(30, 12), (60, 2000), (2000, 60), (1600, 1600)])
def test_pca_equals_scikit_learn(shape):
    X = parafac_data(shape=shape)[0] + 5

    model, peer = PCA().fit(X), sklearn.decomposition.PCA(3, svd_solver="arpack", random_state=0).fit(X)

    assert_allclose(model.weights_["A"], peer.components_.T, atol=1e-9)
    assert_allclose(model.transform(X), peer.transform(X), atol=1e-8)
    assert_allclose(model.r2_, peer.explained_variance_ratio_.sum())


def test_pca_unfolds_an_array_with_its_earliest_axis_fastest():
    X, _ = parafac_data(shape=(20, 4, 3, 2))
    rows = X.reshape(20, -1, order="F")

    array, matrix = PCA(rotation="varimax").fit(X), PCA(rotation="varimax").fit(rows)

    assert_allclose(array.weights_["A"], matrix.weights_["A"], atol=1e-12)
    assert_allclose(array.transform(X), matrix.transform(rows), atol=1e-12)


def test_the_global_random_state_is_left_alone(case):
    model, X = case
    before = np.random.get_state()  # noqa: NPY002

    model.fit(X).transform(X)

    assert_equal(np.random.get_state(), before)  # noqa: NPY002


def test_feature_names_and_pandas_output(case):
    model, X = case
    prefix = type(model).__name__.lower()

    assert list(model.set_output(transform="pandas").fit_transform(X)) == [f"{prefix}{r}" for r in range(3)]


def test_a_model_with_constraint_objects_can_be_cloned():
    X, (_, A, _) = parafac_data()
    model = Parafac(constraints={"A": Constraint("smooth", start=A)}, random_state=0)

    assert_array_equal(clone(model).fit_transform(X), model.fit_transform(X))


@quiet
@pytest.mark.parametrize("share", [0, 0.1])
@pytest.mark.parametrize(
    "model",
    [
        PCA(rotation="varimax"),
        *(
            estimator(constraints=constraints, n_starts=3, random_state=0, r_compatible=r_compatible)
            for estimator in (Parafac, Parafac2)
            for constraints in (None, ["orthog", "nonneg", "nonneg"], ["uncons", "unimod", "uncons"])
            for r_compatible in (False, True)
        ),
    ],
)
def test_a_rank_one_array_at_rank_three_gives_a_finite_fit(model, share):
    X = with_gaps(model_of([np.arange(1.0, size)[:, None] for size in (9, 7, 6)]), share)

    model.fit(X)

    assert all(np.isfinite(each).all() for each in (*model.weights_.values(), model.transform(X)))
    assert model.r2_ > 0.99


def test_an_all_zero_sample_gets_zero_weights():
    X = [*parafac2_data()[0], np.zeros((5, 8))]

    model = Parafac2(n_starts=3, random_state=0).fit(X)

    assert_allclose([model.weights_["samples"][-1], model.transform(X)[-1]], 0, atol=1e-12)


def test_a_slice_with_fewer_rows_than_components_is_named():
    X, _ = parafac2_data()
    model, short = Parafac2(n_starts=2, random_state=0), [*X[:4], X[4][:2]]

    for call in (model.check, model.fit(X).transform):
        with pytest.raises(
            ValueError, match=r"Sample 4 .* has 2 rows with data, fewer than the 3 components"
        ):
            call(short)


def test_stopping_early_is_a_warning_and_a_field():
    with pytest.warns(FitWarning, match="did not converge in 2 sweeps"):
        model = Parafac(max_iter=2, random_state=0).fit(parafac_data()[0])

    assert not model.converged_


def test_a_degenerate_fit_is_a_warning_and_stops_once_it_stalls():
    X = 0.05 * np.random.default_rng(0).normal(size=(4, 4, 4))
    X[[0, 0, 1], [0, 1, 0], [1, 0, 0]] += 1
    X[1, 1, 1] = -0.3

    with pytest.warns(FitWarning, match="is degenerate"):
        default, tight = (Parafac(2, tol=tol, random_state=0).fit(X) for tol in (None, 1e-10))

    assert tight.triple_cosine_ < default.triple_cosine_ < DEGENERATE
    assert default.converged_
    assert default.r2_ > tight.r2_ - 1e-3


def test_a_component_that_cannot_fit_anything_is_a_warning():
    with pytest.warns(FitWarning, match="fits nothing"):
        model = Parafac(2, constraints=["nonneg"] * 3, random_state=0).fit(-np.ones((4, 4, 4)))

    assert model.r2_ == 0


def test_one_component_has_no_triple_cosine(case):
    model, X = case

    assert np.isnan(model.set_params(n_components=1).fit(X).triple_cosine_)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([], "no samples"),
        (np.ones(3), "Reshape your data"),
        ([np.ones((2, 2)), [[1, 2], [3, np.inf]]], "Sample 1 .* infinity"),
        (np.array([[1, 2], [np.nan, np.nan]]), "Sample 1 .* wholly missing"),
        ([np.ones((2, 2)), np.ones((2, 3))], r"Sample 1 .* shape \(2, 3\)"),
        ([np.ones((2, 2)), np.ones((0, 2))], "Sample 1 "),
        (np.array([["1", "a"]]), "real numbers"),
        (np.ones((2, 2), complex), "real numbers"),
        (np.full((2, 2), 1e200), "Rescale"),
    ],
)
@pytest.mark.parametrize("ragged", [False, True])
def test_bad_samples_are_refused(X, ragged, message):
    with pytest.raises(ValueError, match=message):
        check_samples(X, ragged=ragged)


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (Parafac(7), np.ones((9, 3, 2)), "at most 6"),
        (Parafac2(3), np.ones((9, 5, 2)), "at most 2"),
        (PCA(3), np.eye(3), "at most 2"),
        (PCA(1), np.ones((3, 3)), "are equal"),
        (PCA(rotation="promax"), np.eye(5), "rotation must be"),
        (Parafac(1), np.eye(3), "use PCA"),
        (Parafac(1), np.zeros((3, 3, 3)), "Every value of X is 0"),
        (Parafac(1.5), np.ones((3, 3, 3)), "n_components must be"),
        (Parafac(n_starts=0), np.ones((3, 3, 3)), "n_starts must be"),
        (Parafac2(tol=-1), np.ones((3, 3, 3)), "tol must be"),
        (Parafac(random_state="one"), np.ones((3, 3, 3)), "random_state must be"),
    ],
)
def test_options_that_the_data_cannot_bear_are_refused_without_fitting(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.check(X)


def test_new_samples_of_another_shape_are_refused(case):
    model, X = case

    with pytest.raises(ValueError, match="is expecting"):
        model.fit(X).transform(X.mT)

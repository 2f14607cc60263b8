"""Reordering a labelled input never changes a result in silence."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import pyimp
from pyimp.classifiers import GBM, NN, PLR, RDA, RF, SVM
from tests.input.support import CUBE, IDS, QUICK, TABLE, TAXA, N, X, Y, fit, long, run, xr

rng = np.random.default_rng(0)
Z = pd.DataFrame(rng.normal(size=(N, 2)), IDS, ["age", "dose"])
FRAME = pd.DataFrame(X[:, :, 0], IDS, TAXA).assign(e=X[:, 0, 1])
TARGETS = pd.DataFrame({"u": X[:, 0, 0] + Z["age"], "v": X[:, 1, 0]})
WEIGHTS = pd.Series(rng.random(N) ** 4, IDS)
GROUPS, FOLDS = pd.Series(np.arange(N) // 2, IDS), pd.Series(np.arange(N) // 2 % 3, IDS)
IS_TEST = pd.Series(np.arange(N) >= 28, IDS)
DECOMPOSITIONS = [
    pyimp.Parafac(2, random_state=0),
    pyimp.Parafac2(1, random_state=0),
    pyimp.PCA(2),
]
seeds = st.integers(0, 2**32 - 1)
few = settings(max_examples=6, deadline=None, derandomize=True)


def shuffler(seed):
    """Return a function that reorders every axis of a pandas object, and may change its container."""
    rng = np.random.default_rng(seed)

    def shuffle(values):
        values = values.iloc[tuple(map(rng.permutation, values.shape))]
        if values.ndim == 1:
            return [values, values.to_dict(), xr.DataArray(values.to_numpy(), {"id": values.index})][
                rng.integers(3)
            ]
        return values if rng.integers(2) else xr.DataArray(values.rename_axis("id"))

    return shuffle


def shuffled_cube(seed):
    """Reorder the modes and their levels, but not the samples."""
    rng = np.random.default_rng(seed)
    cube = CUBE.isel(taxon=rng.permutation(4), day=rng.permutation(5))
    return cube.transpose(*rng.permutation(cube.dims).tolist())


@few
@given(seeds, st.sampled_from([CUBE, long(), pd.Series(list(X), IDS), dict(zip(IDS, X, strict=True))]))
def test_cpfa_matches_every_argument_to_the_samples(seed, samples):
    def outcome(f):
        options = {
            "groups": f(GROUPS),
            "foldid": f(FOLDS),
            "class_weight": f(pd.Series({"case": 3, "control": 1})),
        }
        splits = [(pd.Series(~IS_TEST).sample(frac=1, random_state=seed), IS_TEST)]
        return run(samples, f(Y), f(Z[["age"]]), splits=splits, **options).replications[0]

    expected, found = outcome(lambda values: values), outcome(shuffler(seed))

    assert_array_equal(found.train, np.arange(28))
    assert_array_equal(found.folds, FOLDS[:28])
    assert_array_equal(found.class_weights, [3, 1])
    assert_array_equal(found.features[2].test, expected.features[2].test)
    pd.testing.assert_frame_equal(*(each.classifiers[2]["RDA"].grid for each in (found, expected)))


@few
@given(seeds)
def test_the_rows_of_a_long_table_may_come_in_any_order(seed):
    found = run(long(TABLE.sample(frac=1, random_state=seed)), shuffler(seed)(Y))

    pd.testing.assert_frame_equal(found.predictions, run().predictions)


@few
@given(seeds)
def test_beside_a_plain_array_arguments_that_disagree_in_order_are_refused(seed):
    with pytest.raises(ValueError, match="different orders, and X has none"):
        run(X, Y, shuffler(seed)(Z))
    with pytest.raises(ValueError, match="different orders, and X has none"):
        pyimp.tunecpfa(X, Y, groups=shuffler(seed)(GROUPS), **QUICK)
    assert_array_equal(pyimp.tunecpfa(X, Y, foldid=shuffler(seed)(FOLDS), **QUICK).fit.folds, FOLDS)


@few
@given(seeds)
def test_predictions_match_modes_levels_and_covariates(seed):
    model, shuffle = fit(z=Z), shuffler(seed)

    assert_allclose(
        model.predict_proba(shuffled_cube(seed), shuffle(Z)), model.predict_proba(X, Z.to_numpy())
    )
    assert fit().score(CUBE, shuffle(Y), shuffle(WEIGHTS)) == fit().score(X, Y.to_numpy(), WEIGHTS.to_numpy())


@pytest.mark.parametrize("model", [*DECOMPOSITIONS, pyimp.Center(), pyimp.Scale("day")], ids=repr)
@few
@given(seed=seeds)
def test_transformers_match_modes_and_levels(model, seed):
    model = clone(model).fit(CUBE)

    assert_allclose(model.transform(shuffled_cube(seed)), model.transform(X), atol=1e-7)


@pytest.mark.parametrize("model", DECOMPOSITIONS, ids=repr)
def test_decompositions_match_the_frames_of_a_list_and_keep_their_labels(model):
    frames = {name: each.to_pandas() for name, each in zip(IDS, CUBE, strict=True)}
    mixed = frames | {name: frames[name].iloc[rng.permutation(4), rng.permutation(5)] for name in IDS[1:]}
    found = clone(model).fit(mixed)

    assert found.r2_ == pytest.approx(clone(model).fit(X).r2_)
    assert (found.axes_[1].name, found.axes_[1].labels) == ("day", [1, 2, 5, 10, 20])
    assert found.sample_labels_ == IDS


@few
@given(seeds)
def test_given_weights_are_matched_to_the_levels(seed):
    model = pyimp.Parafac(2, random_state=0).fit(CUBE)
    A = pd.DataFrame(model.weights_["A"], TAXA).sample(frac=1, random_state=seed)
    refit = pyimp.Parafac(2, constraints={"taxon": pyimp.Constraint(fixed=A)}, random_state=0).fit(CUBE)

    assert_array_equal(refit.weights_["A"], model.weights_["A"])
    assert pyimp.core_consistency(CUBE, model.weights_ | {"A": A}) == pytest.approx(model.core_consistency_)


@pytest.mark.parametrize(
    "model",
    [PLR(), SVM(), RF(ntree=5), NN(), RDA(), GBM(nrounds=5), pyimp.SCEClassifier(n_estimators=5)],
    ids=repr,
)
@few
@given(seed=seeds)
def test_classifiers_match_rows_columns_and_class_weights(model, seed):
    model, shuffle = clone(model), shuffler(seed)
    model.set_params(**{"random_state": 0} if "random_state" in model.get_params() else {})
    expected = clone(model).set_params(class_weight=[3, 1]).fit(FRAME.to_numpy(), Y.to_numpy())
    model.set_params(class_weight=shuffle(pd.Series({"case": 3, "control": 1}))).fit(FRAME, shuffle(Y))
    columns = FRAME.sample(frac=1, axis=1, random_state=seed)

    assert_array_equal(model.predict_proba(columns), expected.predict_proba(FRAME.to_numpy()))
    assert model.score(columns, shuffle(Y), shuffle(WEIGHTS)) == expected.score(FRAME, Y, WEIGHTS)


@few
@given(seeds)
def test_stepwise_regressions_match_rows_and_responses(seed):
    shuffle, rows = shuffler(seed), TARGETS.sample(frac=1, random_state=seed)
    options = {"n_estimators": 5, "random_state": 0}
    model, expected = (pyimp.SCE(**options).fit(FRAME, y) for y in (rows, TARGETS))

    assert_array_equal(model.predict(FRAME), expected.predict(FRAME))
    assert model.score(FRAME, shuffle(TARGETS)) == pytest.approx(expected.score(FRAME, TARGETS))
    pd.testing.assert_frame_equal(
        *(pyimp.goodness_of_fit(model, FRAME, y).to_frame() for y in (shuffle(TARGETS), TARGETS))
    )
    pd.testing.assert_frame_equal(
        pyimp.rfe_sce(FRAME, rows, FRAME.iloc[:, ::-1], shuffle(TARGETS), **options).to_frame(),
        pyimp.rfe_sce(FRAME, TARGETS, FRAME, TARGETS, **options).to_frame(),
    )


@few
@given(seeds)
def test_cpm_matches_predictions_to_the_truth(seed):
    assert pyimp.cpm(Y, shuffler(seed)(Y)).measures["acc"] == 1

"""The options that a result keeps, decompositions given as instances, and the estimator's contract."""

import dataclasses
import inspect
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.model_selection import GroupShuffleSplit
from sklearn.utils.estimator_checks import parametrize_with_checks
from tensorly import decomposition

import pyimp
from pyimp._runtime.parallel import Workers

GROUPS = np.arange(80) // 2


@pytest.mark.parametrize(
    "options",
    [
        {"z": np.arange(80.0), "preprocess": [pyimp.Screen(keep=4), pyimp.Center()], "seeds": [7, 3]},
        {"groups": GROUPS, "splits": GroupShuffleSplit(2, random_state=0), "foldid": GROUPS % 3},
        {"r_compatible": True, "nfac": [1, 2], "prior": [0.3, 0.7], "ratio": 0.6},
        {"model": "pca", "method": "RF", "parameters": {"ntree": 5}, "class_weight": {1: 3}, "positive": 0},
    ],
)
def test_a_saved_result_and_the_data_suffice_to_repeat_the_run(run, data, options, tmp_path):
    X = xr.DataArray(data.X, {"id": np.arange(80) + 1, "a": range(6), "b": range(5)})
    result = run(X, **options)
    pyimp.save(result, tmp_path / "result.pyimp")

    again = pyimp.load(tmp_path / "result.pyimp").repeat(X[::-1, ::-1].transpose("b", "id", "a"), Workers())

    assert again.measures.equals(result.measures)
    assert again.tuning.equals(result.tuning)
    assert_allclose(again.weights(2)["weight"], result.weights(2)["weight"], atol=1e-6)


def test_a_repeat_with_other_labels_or_models_is_the_run_with_those(run, result, data):
    y = np.random.default_rng(0).permutation(data.y)
    shuffled = run().repeat(data.X, Workers(), y=y)
    baseline = result.repeat(data.X, Workers(), models={2: pyimp.PCA(2)})

    assert shuffled.measures.equals(run(y=y).measures)
    assert_equal(baseline.splits, result.splits)
    assert (
        baseline.measures.query("method == 'RDA'")["acc"].tolist()
        == run(model="pca").measures["acc"].tolist()
    )


def test_the_options_are_frozen_and_apart_from_the_callers(run):
    step, seeds = pyimp.Screen(keep=4), [1, 2]
    options = run(preprocess=step, seeds=seeds).options
    step.keep, seeds[0] = 2, 9

    assert (options.steps[0].keep, options.seeds) == (4, [1, 2])
    with pytest.raises(dataclasses.FrozenInstanceError):
        options.nfolds = 3


def test_a_result_of_version_1_says_that_it_cannot_be_repeated():
    models, inputs, _ = pyimp.load(Path(__file__).parents[1] / "storage" / "version_1.pyimp")

    with pytest.raises(ValueError, match="without its options"):
        models["cpfa"].repeat(inputs["cube"].X, Workers())


def test_the_signatures_list_every_keyword(data):
    shared = {"model", "nfac", "const", "solver", "preprocess", "n_jobs"}
    for function in (pyimp.cpfa, pyimp.tunecpfa, pyimp.CPFAClassifier):
        assert shared < set(inspect.signature(function).parameters)
    with pytest.raises(TypeError, match=r"^got an unexpected keyword argument 'nfact'"):
        pyimp.cpfa(data.X, data.y, nfact=2)


def test_an_instance_keeps_its_settings_unless_a_keyword_replaces_them(run):
    model = pyimp.Parafac(2, constraints={"B": "orthog"}, n_starts=2)

    assert run(model=model, nfac=None, nstart=None).measures.equals(
        run(const={"B": "orthog"}, nstart=2).measures
    )
    assert run(model=model, nfac=1, nstart=4).options.models[1].n_starts == 4
    assert (model.n_components, hasattr(model, "weights_")) == (2, False)


def test_the_workflow_asks_a_model_what_it_offers(run):
    class Spectral(pyimp.PCA):
        pass

    assert run(model=Spectral(2)).weights().equals(run(model="pca").weights())


@pytest.mark.parametrize("options", [{"solver": "tensorly"}, {"model": decomposition.CP(2), "nfac": None}])
def test_tensorly_can_fit_every_replication(run, options, monkeypatch):
    expected = run()
    monkeypatch.delattr("pyimp.multiway._base.search")

    result = run(**options)

    assert {each.features[2].model.solver_ for each in result.replications} == {"tensorly"}
    assert_array_equal(result.predicted, expected.predicted)


def test_tensorlys_parafac2_takes_ragged_slices(run):
    data = pyimp.simcpfa((2, 4, 20), model="parafac2", nfac=1, corresp=0.75, random_state=0)

    results = [
        run(data.X, data.y, model=model, nfac=None, nrep=1)
        for model in (decomposition.Parafac2(1), "parafac2")
    ]

    assert_allclose(*(each.replications[0].features[1].test for each in results), atol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": decomposition.Tucker(2)}, "pyimp or TensorLy decomposition"),
        ({"model": "pca", "solver": "tensorly"}, "solver='tensorly' does not apply to PCA"),
        (
            {"nfac": 7, "const": {"B": "orthog"}, "preprocess": pyimp.Center()},
            "^nfac=7 is more than the orth",
        ),
        ({"const": {"constraints": "nonneg"}}, "^A key of const must .* got 'constraints'"),
    ],
)
def test_errors_use_the_callers_words(run, options, message):
    with pytest.raises(ValueError, match=message):
        run(**options)


# The checks pass matrices, which only PCA takes, and some have just a few samples.
@parametrize_with_checks(
    [
        each(model=model, nfac=2, nfolds=2, parameters={"alpha": 0.5})
        for each, model in [(pyimp.CPFAClassifier, "pca"), (pyimp.CPFARegressor, "npls")]
    ]
)
def test_the_estimators_keep_scikit_learns_contract(estimator, check):
    check(estimator)

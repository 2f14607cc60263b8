import dataclasses

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

import pyimp
from benchmarks.findings_level import level_rates
from benchmarks.permutation_level import series
from pyimp.multiway._sliced.placing import Placer
from pyimp.workflow.findings import _swaps
from tests.findings.conftest import TAXA
from tests.multiway.data import with_gaps
from tests.permutation.support import holds_level
from tests.support import shared_file

pytestmark = pytest.mark.filterwarnings("ignore::pyimp.multiway.FitWarning")
QUICK = {"nfac": 2, "method": "RDA", "nrep": 2, "nfolds": 3, "parameters": {"delta": 0}}


def cube(shape=(6, 4), n=60):
    rng, y = np.random.default_rng(1), np.arange(n) % 2
    X = rng.normal(size=(n, *shape)) + rng.uniform(1, 2, (n, *[1] * len(shape)))
    X[y == 1, 2] += 2
    return X, y


def test_the_levels_that_carry_the_classes_are_named_with_their_direction(study):
    X, y, result = study

    tests = pyimp.level_importance(result, X, "taxon", random_state=0).test().set_index("name")

    assert tests.index[tests["p_adjusted"] < 0.05].tolist() == TAXA[:2]
    assert tests["higher_in"].tolist()[:2] == ["ill", "well"]
    plain = np.mean([np.corrcoef(X[:, 0, day], y == "ill")[0, 1] for day in range(3)])
    assert tests[["correlation", "agreement"]].iloc[0].tolist() == pytest.approx([plain, 1])


def test_with_two_test_samples_it_is_the_rise_in_log_loss_when_they_trade_a_level():
    X, y = cube()
    options = QUICK | {"nrep": 1, "splits": [(np.arange(2, 60), [0, 1])]}
    result, z = pyimp.cpfa(X, y, np.arange(60.0) % 7, **options), np.array([[0.0], [1.0]])
    fit = result.replications[0]

    def loss(level):
        pair = X[:2].copy()
        pair[:, :, level] = pair[::-1, :, level]
        return -np.log(fit.classifiers[2]["RDA"].predict_proba(fit.features[2].of(pair, z)).diagonal()).mean()

    found = pyimp.level_importance(result, X, "B")

    assert_allclose(found.importances[:, 0], [loss(level) - loss([]) for level in range(4)])
    assert found.baseline == pytest.approx(loss([]))


def quickly_and_plainly(result, X, mode, monkeypatch):
    """Return the importances by the shortcut, which must pass each audit, and by whole copies."""
    audits, differences = [], _swaps._differences
    monkeypatch.setattr(
        _swaps, "_differences", lambda *given: audits.append(differences(*given)) or audits[-1]
    )
    quick = pyimp.level_importance(result, X, mode, n_repeats=2, random_state=0)
    monkeypatch.setattr(_swaps, "_differences", lambda *given: np.ones(1, dtype=bool))
    plain = pyimp.level_importance(result, X, mode, n_repeats=2, random_state=0, n_jobs=2)
    assert [each.any() for each in audits] == [False, False]
    return quick.importances, plain.importances


@pytest.mark.parametrize("share", [0, 0.3])
@pytest.mark.parametrize(
    ("shape", "mode", "options"),
    [
        ((6, 4), "A", {"const": {"samples": "nonneg"}, "nstart": 2}),
        ((6, 4, 3), "C", {"nstart": 2, "preprocess": pyimp.Center()}),
        ((6, 4), "B", {"model": "pca", "preprocess": [pyimp.Screen(keep=4), pyimp.Scale()]}),
        ((6,), "A", {"model": "pca"}),
        ((6, 4), "A", {"model": "npls"}),
    ],
)
def test_the_one_pass_equals_projecting_every_shuffled_copy(shape, mode, options, share, monkeypatch):
    X, y = cube(shape)
    result = pyimp.cpfa(X := with_gaps(X, share), y, **QUICK | options)

    quick, plain = quickly_and_plainly(result, X, mode, monkeypatch)

    assert_allclose(quick, plain, atol=1e-9)


def slices(shape, ragged=False):
    """Return slices that follow Parafac2 but for a little noise, and classes that follow one weight."""
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    patterns = np.array([rng.normal(size=shape[1]), np.sin(np.arange(shape[1]))])
    patterns = np.einsum("rj,r...->rj...", patterns, rng.uniform(0.5, 1.5, (2, *shape[2:])))
    X = []
    for label in y:
        bases = np.linalg.qr(rng.normal(size=(shape[0] + ragged * rng.integers(4), 2)))[0]
        piece = np.tensordot(bases * rng.uniform([2 + label, 2], [3 + label, 3]), patterns, 1)
        X.append(piece + 0.05 * rng.normal(size=piece.shape))
    return X if ragged else np.array(X), y


@pytest.mark.parametrize(
    ("shape", "mode", "options", "ragged", "share"),
    [
        ((6, 70), "B", {}, False, 0),
        ((6, 8), "B", {}, True, 0),
        ((6, 8), "B", {}, False, 0.02),
        ((6, 8), "B", {}, True, 0.1),
        ((9, 5), "A", {}, False, 0),
        ((5, 4, 3), "B", {}, False, 0),
        ((5, 4, 3), "C", {}, True, 0.05),
        ((12, 6), "B", {"const": {"A": "smooth"}}, True, 0),
        ((8, 6), "B", {"const": {"A": "ortnon"}}, False, 0.02),
        ((6, 8), "B", {"const": {"samples": "uncons"}}, False, 0),
    ],
)
def test_following_parafac2_weights_equals_projecting_every_shuffled_copy(
    shape, mode, options, ragged, share, monkeypatch
):
    X, y = slices(shape, ragged)
    rng = np.random.default_rng(1)
    X = [np.where(rng.random(each.shape) < share, np.nan, each) for each in X]
    result = pyimp.cpfa(X, y, model="parafac2", nstart=2, **QUICK | options)

    quick, plain = quickly_and_plainly(result, X, mode, monkeypatch)

    # Filling stops when it changes by a millionth.
    assert_allclose(quick, plain, atol=(1e-4 if share else 1e-7) * np.abs(plain).max())


def test_a_sample_that_departs_from_the_shortcut_is_projected_plainly(monkeypatch):
    X, y = slices((6, 8))
    result = pyimp.cpfa(X, y, model="parafac2", nstart=2, **QUICK | {"ratio": 0.7})
    right, follow = pyimp.level_importance(result, X, "B", random_state=0), Placer._follow

    def astray(*given):
        weights = follow(*given)
        weights[:, 3, 1:] *= 2
        return weights

    monkeypatch.setattr(Placer, "_follow", astray)

    assert_allclose(
        pyimp.level_importance(result, X, "B", random_state=0).importances, right.importances, 1e-6
    )


def test_a_parafac2_column_that_never_varies_has_no_importance_despite_gaps():
    X, y = slices((6, 8))
    X[:, :, 0], X[::2, 1, 3] = 1, np.nan
    result = pyimp.cpfa(X, y, model="parafac2", nstart=2, **QUICK)

    found = pyimp.level_importance(result, X, "B", random_state=0)

    assert not found.importances[0].any()
    assert found.importances[1:].all()


def test_a_shuffle_moves_observed_values_and_leaves_the_gaps():
    values = with_gaps(np.arange(48.0).reshape(8, 3, 2), 0.3)

    moved = _swaps.passed_on(values, np.array([3, 1, 7, 0, 2, 6, 5, 4]))

    assert_array_equal(np.isnan(moved), np.isnan(values))
    assert_array_equal(np.sort(moved, axis=0), np.sort(values, axis=0))
    assert not (moved == values).any()


def test_ragged_slices_have_columns_to_name_but_no_rows():
    rng, y = np.random.default_rng(0), np.arange(50) % 2
    X = [
        rng.normal(size=(rng.integers(8, 12), 4)) * [1, 1 + 4 * label, 1, 1] + [0, label * 3, 0, 0]
        for label in y
    ]
    result = pyimp.cpfa(X, y, model="parafac2", nstart=2, **QUICK | {"nfac": 1})

    tests = pyimp.level_importance(result, X, "B", n_repeats=3, random_state=0).test()

    assert tests.loc[tests["p_adjusted"] < 0.05, ["name", "higher_in"]].to_numpy().tolist() == [[1, 1]]
    assert pyimp.cell_effects(result, X).effects[0].argmax() == 1
    with pytest.raises(ValueError, match="no level is shared"):
        pyimp.level_importance(result, X, "A")


def test_levels_are_followed_through_steps_that_drop_or_merge_them():
    X, y = cube()
    screened = pyimp.cpfa(X, y, preprocess=pyimp.Screen(keep=1), **QUICK | {"nfac": 1})
    merged = pyimp.cpfa(X, y, preprocess=lambda X: X[:, ::2] + X[:, 1::2], **QUICK)

    dropped, summed = (
        pyimp.level_importance(each, X, "A", random_state=0).test() for each in (screened, merged)
    )

    assert (
        (dropped["importance"] != 0).tolist() == (dropped["p_value"] < 1).tolist() == list(np.arange(6) == 2)
    )
    assert summed["importance"].idxmax() == 2
    assert np.isnan(pyimp.cell_effects(screened, X).effects[0, :, 0]).tolist() == list(np.arange(6) != 2)
    assert pyimp.cell_effects(merged, X).effects[0].sum(axis=1).argmax() == 1


@pytest.mark.parametrize(
    "blocks",
    [
        ["p", "p", "q", "q", "q", None, "", np.nan],
        pd.Series(["q", "p", "q", "q", "p"], [TAXA[k] for k in (4, 1, 2, 3, 0)]),
        dict(zip(TAXA, "ppqqq", strict=False)),
        {"p": slice(None, TAXA[1]), "q": set(TAXA[2:5])},
    ],
)
def test_every_way_to_name_blocks_gives_the_same_result(study, blocks):
    X, _, result = study
    found, listed = (
        pyimp.level_importance(result, X, "taxon", blocks=each, n_repeats=2, random_state=0)
        for each in (blocks, {"p": TAXA[:2], "q": TAXA[2:5]})
    )

    pd.testing.assert_frame_equal(found.test(), listed.test())
    assert found.keys["agreement"][0] < 0.6


def test_a_width_makes_bands(study):
    X, _, result = study

    assert pyimp.level_importance(result, X, "day", blocks=2).features == ("1 to 7", "21")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "samples"}, "mode must be one of 'taxon', 'day', 'A', 'B'"),
        ({"nfac": 3}, "nfac must be one of"),
        ({"method": "RF"}, "method must be one of"),
        ({"blocks": ["p", "q"]}, "2 entries for 3 levels"),
        ({"blocks": {"p": [1, 8]}}, r"lacks the level\(s\) \[8\]"),
        ({"blocks": {"p": slice(30, 40)}}, "holds no level"),
        ({"blocks": {1: "p", 8: "q"}}, "unknown level"),
        ({"blocks": [None] * 3}, "no level in a block"),
        ({"blocks": 0}, "at least 1"),
    ],
)
def test_faulty_options_are_refused(study, options, message):
    with pytest.raises(ValueError, match=message):
        pyimp.level_importance(study[2], study[0], **{"mode": "day"} | options)


def test_labelled_data_may_come_in_any_order(study):
    X, _, result = study
    found = [
        pyimp.level_importance(result, each, "taxon", n_repeats=2, random_state=0).importances
        for each in (X, X[::-1, ::-1].transpose("id", "day", "taxon"))
    ]

    assert_allclose(*found)


@pytest.mark.parametrize(
    "options", [{"model": "pca"}, {"model": "npls"}, {"const": {"samples": "nonneg"}, "nstart": 2}]
)
def test_a_cells_effect_is_the_slope_of_the_probability_times_its_sd(options):
    X, y = cube((4, 3))
    result = pyimp.cpfa(
        X := with_gaps(X, 0.1),
        y,
        **QUICK | options | {"nrep": 1, "method": "PLR", "parameters": {"alpha": 0, "lambda": 1}},
    )
    fit, slopes = result.replications[0], []
    for step in np.eye(12).reshape(12, 4, 3) * np.nanstd(X[fit.train], axis=0) * 1e-4:
        moved = [fit.features[2].of(X[fit.test] + each, np.empty((12, 0))) for each in (step, -step)]
        up, down = (fit.classifiers[2]["PLR"].predict_proba(each)[:, 1] for each in moved)
        slopes.append((up - down)[~np.isnan(X[fit.test][:, step > 0][:, 0])].mean() / 2e-4)

    assert_allclose(pyimp.cell_effects(result, X).to_frame()["effect"], slopes, rtol=0.01, atol=1e-5)


def test_planted_levels_are_found_and_others_are_not():
    in_top, power, false, _ = level_rates(4, {}, nstart=3, nfolds=3)[:4]

    assert in_top >= 0.95
    assert power >= 0.75
    assert false <= 0.06


def test_bacteroides_is_higher_after_vaginal_birth():
    gut = np.load(shared_file("data/multiway/shao2019_infant_gut.npz"))
    X, steps = gut["X"], [pyimp.Screen(prevalence=0.02), pyimp.LogRatio(), pyimp.Center()]
    result = pyimp.cpfa(X, gut["y"], nfac=2, method="RDA", nrep=3, preprocess=steps)

    top = pyimp.level_importance(result, X, "A", blocks=gut["taxon_genus"], random_state=0).test()
    top = top.nlargest(3, "importance").set_index("name")

    assert top.loc["Bacteroides", "higher_in"] == "Vaginal"
    assert top.loc["Bacteroides", "p_adjusted"] < 0.05


def test_bands_of_the_sugars_emission_are_named():
    sugar = dict(np.load(shared_file("data/multiway/sugar_fluorescence.npz")))
    X = np.where(sugar["emission"][:, None] < sugar["excitation"] + 20, np.nan, sugar["X"])
    X = xr.DataArray(X, {"emission": sugar["emission"]}, ["sample", "emission", "excitation"])
    result = pyimp.cpfa(
        X,
        sugar["ash"],
        family="gaussian",
        model="npls",
        nfac=6,
        method="PLR",
        nrep=2,
        nfolds=3,
        splits="random",
    )
    bands = {"ultraviolet": slice(275, 400), "blue": slice(402, 500), "green": slice(502, 560)}

    tests = pyimp.level_importance(result, X, "emission", blocks=bands, random_state=0).test()

    assert tests["importance"].is_monotonic_decreasing
    assert tests.loc[0, ["name", "higher_in"]].tolist() == ["ultraviolet", "high y"]
    assert tests["df"][0] < 10  # The samples are in order of production, and their ash drifts.
    assert tests["p_adjusted"][0] < 0.05


def test_levels_that_cancel_in_a_model_of_noise_raise_the_loss_but_are_not_significant():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 1)) + rng.normal(0, 0.01, (100, 4))
    result = pyimp.cpfa(X, rng.normal(size=100), model="pca", nfac=4, method=LinearRegression(), nfolds=2)

    tests = pyimp.level_importance(result, X, "A", random_state=0).test()

    assert tests["lower"].max() > 0
    assert tests["p_value"].min() > 0.05


def test_the_test_allows_for_samples_that_follow_each_other_in_time():
    rejected = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = np.column_stack([series(rng, 0.9, 200) for _ in range(6)])
        y = X[:, 0] + series(rng, 0.9, 200)
        result = pyimp.cpfa(
            X, y, model="pca", nfac=6, method="PLR", parameters={"alpha": 0}, nfolds=3, splits="blocks"
        )
        levels = pyimp.level_importance(result, X, "A", random_state=seed)
        rejected.append(levels.test()["p_value"] < 0.05)
    assert "serial correlation" in levels.notes[-1]
    assert np.mean(rejected, axis=0)[0] > 0.6
    assert holds_level(np.mean(rejected, axis=0)[1:].mean(), 100)


@pytest.mark.parametrize("has_residuals", [True, False])
def test_one_changed_slice_among_many_is_refused(has_residuals):
    X, y = slices((6, 8))
    result = pyimp.cpfa(X, y, model="parafac2", nstart=2, **QUICK | {"nrep": 1, "ratio": 0.5})
    replication = result.replications[0]
    if not has_residuals:  # As in a file of version 1.
        replication.features[2] = dataclasses.replace(replication.features[2], residuals=None)
    pyimp.cell_effects(result, X)
    X[replication.test[0]] *= 1.5

    with pytest.raises(ValueError, match="not the data"):
        pyimp.cell_effects(result, X)

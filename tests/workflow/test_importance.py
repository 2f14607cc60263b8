import warnings
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import pyimp
from benchmarks.permutation_level import component_rates
from tests.permutation.support import holds_level


def accuracy_importance(result, **options):
    table = pyimp.pficpfa(result, random_state=0, **options).to_frame()
    return table[table["metric"] == "acc"].groupby("name")["importance"].mean()


def informative(result, data):
    """Name the aligned component whose weights follow the simulated one that carries the classes."""
    scores = result.replications[result.alignment[2].target].sample_weights(2, 80)
    return f"component {np.abs(np.corrcoef(scores.T, data.weights['samples'][:, 0])[-1, :2]).argmax() + 1}"


@pytest.mark.parametrize(
    "options", [{}, {"type": "conditional"}, {"type": "conditional", "conditional_model": "rf"}]
)
def test_only_the_component_that_carries_the_classes_matters(result, data, options):
    importance = accuracy_importance(result, **options)

    assert importance.pop(informative(result, data)) > 0.3
    assert abs(importance.item()) < 0.04


def test_importance_follows_components_whose_order_differs_between_replications(run, data):
    weights = data.weights
    sizes = (
        np.linalg.norm(weights["A"], axis=0)
        * np.linalg.norm(weights["B"], axis=0)
        * np.linalg.norm(weights["samples"], axis=0)
    )
    X = np.einsum("nr,ar,br->nab", weights["samples"] / sizes, weights["A"], weights["B"]) + 1e-3 * data.noise
    result = run(X, nrep=8)

    values = pyimp.pficpfa(result, random_state=0).values[2][:, :, 1, 0]

    assert len(np.unique(result.alignment[2].order, axis=0)) == 2
    assert len(set(values.argmax(axis=1))) == 1


def test_larger_means_more_important_for_every_measure(result, data):
    table = (
        pyimp.pficpfa(result, random_state=0)
        .to_frame()
        .set_index(["name", "metric"])
        .sort_index()
        .loc[informative(result, data)]
    )

    assert (table["importance"] > 0).all()
    assert (table.loc[["err", "fpr", "fnr", "fdr", "fom"], "mean"] < 0).all()


def test_results_do_not_depend_on_n_jobs(result):
    serial, parallel = (
        pyimp.pficpfa(result, type="conditional", conditional_model="rf", random_state=1, n_jobs=n)
        for n in (1, 2)
    )

    assert_frame_equal(serial.to_frame(), parallel.to_frame(), check_exact=True)


def test_conditioning_on_many_unrelated_features_costs_nothing_with_few_test_rows(run):
    z = np.random.default_rng(0).normal(size=(80, 7))
    ours, as_r = (run(z=z, ratio=0.9, nrep=10, r_compatible=flag) for flag in (False, True))

    assert accuracy_importance(ours, type="conditional").max() > 0.8 * accuracy_importance(ours).max()
    assert accuracy_importance(as_r, type="conditional").max() < 0.05


def test_a_copy_of_a_feature_removes_its_conditional_importance(run, data):
    result = run(z=data.weights["samples"][:, 0])

    assert accuracy_importance(result).max() > 0.15
    assert accuracy_importance(result, type="conditional").max() < 0.03


def test_the_test_is_nadeau_and_bengios(result):
    importance = pyimp.pficpfa(result, random_state=0)
    values = importance.values[2][:, :, 1].reshape(5, -1)
    se = np.sqrt((1 / 5 + 16 / 64) * values.var(axis=0, ddof=1))
    t = np.divide(values.mean(axis=0), se, out=np.full(4, -np.inf), where=se > 0)

    assert_allclose(importance.test()["p_value"], stats.t.sf(t, 4))
    assert_allclose(importance.test("err")["p_value"], stats.t.sf(t, 4))


def test_a_null_component_is_rarely_rejected():
    rejected = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X, z = rng.normal(size=(60, 2)), rng.normal(size=60)
        result = pyimp.cpfa(
            X,
            z + rng.normal(size=60) > 0,
            z,
            model="pca",
            nfac=2,
            nfolds=3,
            method="RDA",
            parameters={"rda.alpha": 0.5, "delta": 0},
        )
        rejected.append(pyimp.pficpfa(result, random_state=seed).test()["p_value"] < 0.05)

    rates = np.mean(rejected, axis=0)
    assert rates[:2].mean() <= 0.06
    assert rates[2] > 0.5


@pytest.fixture
def unstable(result):
    """A result whose replication 1 has lost its second component in mode A, and whose target is 0."""
    congruence = {"A": np.ones((5, 2)), "B": np.ones((5, 2))}
    congruence["A"][1, 1] = 0.85
    return replace(result, alignment={2: replace(result.alignment[2], target=0, congruence=congruence)})


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"safealign": True}, [4, 4]),
        ({"safealign": "component"}, [5, 4]),
        ({"safealign": True, "safealign_stat": "median", "safealign_threshold": 0.93}, [4, 4]),
    ],
)
def test_safealign_says_what_it_dropped(unstable, options, kept):
    with pytest.warns(UserWarning, match=r"dropped replication\(s\) \[1\] of 5"):
        importance = pyimp.pficpfa(unstable, random_state=0, **options)

    assert importance.to_frame().groupby("feature")["n"].first().tolist() == kept
    assert "dropped" in repr(importance)
    assert_allclose(importance.values[2][2:], pyimp.pficpfa(unstable, random_state=0).values[2][2:])


def test_safealign_by_the_mean_forgives_one_weak_component(unstable):
    assert set(pyimp.pficpfa(unstable, safealign=True, safealign_stat="mean").to_frame()["n"]) == {5}


def test_the_target_is_kept_when_nothing_else_passes(result):
    with pytest.warns(UserWarning, match="Only the target is left"):
        importance = pyimp.pficpfa(result, safealign=True, safealign_threshold=1)

    table = importance.to_frame()
    assert set(table["n"]) == {1}
    assert table["sd"].isna().all()
    assert importance.test()["p_value"].isna().all()


def test_pca_and_a_single_replication_have_importance(run):
    assert accuracy_importance(run(model="pca", pcarot="varimax"), safealign=True).max() > 0.2
    assert accuracy_importance(run(nrep=1), safealign=True).max() > 0.2


def test_one_feature_falls_back_to_marginal(run):
    result = run(nfac=1)

    with pytest.warns(UserWarning, match="nothing to condition on"):
        assert_allclose(accuracy_importance(result, type="conditional"), accuracy_importance(result))


def test_a_test_set_that_lacks_a_class_is_scored_over_all_classes(run, data):
    y = np.r_[[2] * 5, data.y[5:]]

    table = pyimp.pficpfa(run(y=y, splits=[(range(60), range(60, 80))])).to_frame().set_index("metric")

    assert (table.loc["tpr", "nvalid"] == 0).all()
    assert (table.loc["acc", "nvalid"] == 1).all()


def test_wilks_importance_of_the_components_agrees(run, data):
    result = run(method=["SCE", "RDA"], nrep=3)

    table = pyimp.wilks_importance(result).to_frame().set_index("name")

    assert table["importance"].sum() == pytest.approx(1)
    assert table["importance"].idxmax() == informative(result, data)


def test_results_that_cannot_be_pooled_are_refused(run, result):
    with pytest.raises(ValueError, match="align=True"):
        pyimp.pficpfa(run(align=False))
    with pytest.raises(ValueError, match="one test sample"):
        pyimp.pficpfa(run(splits=[(range(79), [79])]))
    with pytest.raises(ValueError, match='"SCE" among them'):
        pyimp.wilks_importance(result)
    with pytest.raises(TypeError, match="got DataFrame"):
        pyimp.pficpfa(result.measures)
    with pytest.raises(MemoryError, match="nshuffles=10000000000 needs about"):
        pyimp.pficpfa(result, nshuffles=10**10)


def test_naming_a_conditional_model_never_gives_a_marginal_shuffle_in_silence(result):
    implied = pyimp.pficpfa(result, conditional_model="ridge", random_state=0)
    assert implied.to_frame().equals(pyimp.pficpfa(result, type="conditional", random_state=0).to_frame())
    with pytest.warns(UserWarning, match="conditional_model plays no part in a marginal shuffle"):
        assert pyimp.pficpfa(result, type="marginal", conditional_model="rf").conditional is None


def test_the_conditional_test_holds_its_level_with_curves_and_more_features_than_test_samples():
    with warnings.catch_warnings(action="ignore", category=pyimp.FitWarning):
        null, source = np.mean(
            [component_rates("sine", 200, 2, 6), component_rates("square", 50, 12, 4)], axis=0
        )
    assert holds_level(null, 10)
    assert source > null

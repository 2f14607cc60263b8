"""What a result says must hold: quick versions of benchmarks/workflow_level.py, and flagged components."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_selection import SelectFromModel, SelectKBest
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder

import pyimp
from benchmarks import workflow_level as level
from benchmarks.narrowing import KINDS
from pyimp.workflow._preprocess import sees_response
from tests.support import shared_file

pytestmark = pytest.mark.filterwarnings("ignore::pyimp.multiway.FitWarning")


@pytest.mark.parametrize(("counts", "ratio"), [([14, 14, 13], 0.8), ([25, 25], 0.9), ([14, 14], 0.8)])
def test_the_majority_rate_is_never_below_chance(counts, ratio):
    y = np.repeat(list("bca")[: len(counts)], counts)
    X = np.random.default_rng(0).normal(size=(len(y), 5))

    result = pyimp.cpfa(X, y, model="pca", nfac=1, ratio=ratio, **level.ONE_FIT)

    commonest = np.mean([pd.Series(y[test]).value_counts(normalize=True).max() for _, test in result.splits])
    majority = result.summary().set_index("metric")["majority"]
    assert majority["acc"] == pytest.approx(commonest)
    assert majority["acc"] >= 1 / len(counts) == pytest.approx(majority["balanced_accuracy"])
    assert majority["auc"] == pytest.approx(0.5)


def test_on_noise_the_selected_model_stays_at_chance_and_below_the_best():
    selected, best, _ = np.mean([level.on_noise((20, 20), seed) for seed in range(12)], axis=0)

    assert selected == pytest.approx(0.5, abs=0.05)
    assert best > selected


def test_the_selection_ignores_the_test_samples_and_leads_the_printout(run, data):
    options = {"splits": [(range(60), range(60, 80))], "nfac": [1, 2], "method": ["PLR", "RDA"]}
    flipped = np.r_[data.y[:60], 1 - data.y[60:]]

    result, other = run(**options), run(y=flipped, **options)

    least = result.tuning.loc[result.tuning["cv_error"].round(12).idxmin()]
    for each in (result, other):
        assert each.selected.loc[0, ["nfac", "method"]].tolist() == least[["nfac", "method"]].tolist()
    assert result.selected["acc"][0] == pytest.approx(other.selected["err"][0])
    assert repr(result).splitlines()[1].startswith(f"Test accuracy {result.selected['acc'][0]:.3g},")


def test_the_printout_gives_the_balanced_accuracy_of_unequal_classes(run, data):
    """The default weights trade plain accuracy for it, so a good model can fall below the majority class."""
    result = run(y=data.weights["samples"][:, 0] > 0.8, nfac=[1, 2], method="RDA")

    counts = result.confusion().to_numpy()
    balanced = np.mean(np.diag(counts) / counts.sum(axis=1))
    assert f"(balanced accuracy) it is {balanced:.3g}, against 0.5 by chance" in repr(result)
    assert "by chance" not in repr(run(y=np.arange(80) % 2, method="RDA"))


@pytest.mark.parametrize("method", ["PLR", GaussianNB()])
def test_methods_are_compared_by_one_kind_of_error(run, data, method):
    y = data.weights["samples"][:, 0] + np.random.default_rng(0).normal(size=80) > 1.5
    own = run(y=y, method={"it": method}, parameters={"alpha": 0, "lambda": 0.1}, nrep=1).replications[0]
    model = own.classifiers[2]["it"]

    codes = model.order.argsort()[1 * y[own.train]]
    called = cross_val_predict(model.estimator, own.features[2].train, codes, cv=PredefinedSplit(own.folds))

    assert model.error_rate == pytest.approx(1 - balanced_accuracy_score(codes, called))


@pytest.mark.parametrize("way", ["npls", "screen"])
@pytest.mark.parametrize("task", ["classes", "numbers"])
def test_with_a_shuffled_response_nothing_beats_chance(task, way):
    tuning, test, *rejected = np.mean([level.on_shuffled(task, way, seed, 4) for seed in range(4)], axis=0)

    assert min(tuning, test) > 0.8
    assert np.mean(rejected) <= 0.06


class Peeking(TransformerMixin, BaseEstimator):
    """Keeps the cells that differ most between two classes, and does not say that it needs them."""

    def fit(self, X, y=None):
        self.cells_ = np.argsort(X[y == 0].mean(axis=0) - X[y == 1].mean(axis=0))[:15]
        return self

    def transform(self, X):
        return X[:, self.cells_]


@pytest.mark.parametrize("step", [pyimp.Screen("A", keep=15), SelectKBest(k=15), Peeking()])
def test_tuning_on_noise_is_at_chance_whichever_step_sees_the_labels(step):
    X, y = np.random.default_rng(0).normal(size=(60, 1000)), np.arange(60) % 2
    steps = [pyimp.Center(), step, pyimp.Scale("A")]

    tuned = pyimp.tunecpfa(X, y, model="pca", nfac=[1, 2], method="RDA", preprocess=steps, random_state=0)

    assert tuned.tuning["cv_error"].min() > 0.3


def test_only_steps_that_may_see_the_response_cost_a_refit():
    blind = [pyimp.Center(), pyimp.Screen(prevalence=0.1), StandardScaler(), FunctionTransformer(np.abs)]

    assert not any(map(sees_response, blind))
    assert sees_response(SelectFromModel(Ridge()))
    assert sees_response(TargetEncoder())


def test_on_disjoint_halves_split_half_is_the_plain_congruence(run):
    table = run(splits=[(range(40), range(40, 80)), (range(40, 80), range(40))], nfac=3).diagnostics()

    assert_allclose(table["split_half"], table.filter(like="congruence").min(axis=1))
    assert np.isnan(run(nrep=1).diagnostics()["split_half"][0])


def test_the_estimate_of_split_half_is_near_the_measured_one():
    estimated, measured, overlapping = np.mean(
        [level.split_halves(seed, 1.5, 2) for seed in range(3)], axis=0
    )

    assert 1 - estimated == pytest.approx(1 - measured, rel=0.4)
    assert 1 - overlapping < (1 - measured) / 4


def test_split_half_fails_the_oral_components_that_overlapping_sets_pass():
    oral = np.load(shared_file("data/multiway/vanderploeg2024_oral.npz"))
    steps = [pyimp.LogRatio("A"), pyimp.Center(), pyimp.Scale("A")]

    result = pyimp.cpfa(
        oral["X"], oral["y"], nfac=2, nrep=20, preprocess=steps, **level.ONE_FIT | {"nstart": 10}
    )

    assert result.diagnostics()["congruence A"][0] > 0.9
    assert result.diagnostics()["split_half"][0] < 0.65
    assert result.diagnostics(oral["X"])["split_half"][0] < 0.65


@pytest.fixture(scope="module")
def overfitted(run):
    """The data have two components, so the third is noise."""
    return run(nfac=[2, 3], model="pca", method=["RDA", "SCE"], nrep=4, nfolds=2)


def test_an_unstable_component_is_marked_wherever_it_is_shown(overfitted):
    importance = pyimp.pficpfa(overfitted, random_state=0)
    own = [overfitted.weights(3), overfitted.weight_intervals(3), overfitted.scores(3)]
    every = [overfitted.congruence, importance.to_frame(), importance.test()]
    every.append(pyimp.wilks_importance(overfitted).to_frame())
    figures = [importance.plot(), overfitted.plot(), overfitted.plot_scores(3)]
    figures += [pyimp.plotcpfa(overfitted, nfac=3, kind=kind).figure for kind in ("heatmap", "lines")]

    assert (overfitted.flags(2), overfitted.flags(3)) == (["", ""], ["", "", "unstable"])
    for table in own + every:
        number = table["component" if "component" in table else "feature"]
        assert ((table["flag"] == "unstable") == (number == 3)).all()
    for figure in figures:
        assert any("unstable" in text.get_text() for text in figure.findobj(Text))
    assert "3 of nfac=3" in repr(overfitted)
    assert "unstable" in repr(importance)


@pytest.fixture(scope="module")
def cancelling():
    """An array of rank 3 that two components approach only by cancelling, and a sound one beside them."""
    rng = np.random.default_rng(0)
    (k, i, j), y = (np.linalg.qr(rng.normal(size=(size, 3)))[0] for size in (60, 6, 5)), np.arange(60) % 2
    k[:, 2] = y - 0.5
    X = sum(
        np.einsum("k,i,j", k[:, a], i[:, b], j[:, c]).transpose(2, 0, 1)
        for a, b, c in [*np.eye(3, dtype=int), (2, 2, 2)]
    )
    return X + rng.normal(size=X.shape) / 1000, y


def test_only_the_components_that_cancel_are_degenerate(cancelling):
    result = pyimp.cpfa(*cancelling, nfac=3, nrep=2, **level.ONE_FIT)

    is_marked = np.array(["degenerate" in flag for flag in result.flags(3)])
    scores = result.scores(3).assign(score=lambda rows: rows["score"] * (2 * rows["truth"] - 1))
    assert is_marked.tolist() == (scores.groupby("component")["score"].mean().abs() < 0.9).tolist()
    assert is_marked.sum() == 2


def test_a_degenerate_fit_yields_to_a_sound_one_that_tunes_as_well(cancelling):
    tuned = pyimp.tunecpfa(*cancelling, nfac=[1, 3], random_state=0, **level.ONE_FIT)
    grid = tuned.fit.classifiers[1]["RDA"].grid
    tuned.fit.classifiers[3]["RDA"].grid["cv_error"] = 0.2

    grid["cv_error"] = 0.22
    assert (tuned.best()[0], replace(tuned, prefer_sound=False).best()[0]) == (1, 3)
    grid["cv_error"] = 0.3
    assert tuned.best()[0] == 3


def test_best_prefers_the_sound_model_unless_the_other_is_clearly_better(overfitted):
    def with_errors(sound, unstable):
        predicted = [np.tile(overfitted.y[test], (2, 2, 1)) for _, test in overfitted.splits]
        for each, *errors in zip(predicted, sound, unstable, strict=True):
            for place, count in enumerate(errors):
                each[place, :, :count] ^= 1
        return replace(overfitted, predicted=predicted)

    close = with_errors([1, 3, 2, 5], [1, 3, 2, 4])

    assert close.best()[0] == 2
    assert replace(close, rules=replace(close.rules, prefer_sound=False)).best()[0] == 3
    assert with_errors([4, 5, 4, 6], [1, 3, 2, 4]).best()[0] == 3


@pytest.mark.parametrize("kind", ["heavy", "grouped"])
def test_intervals_hold_the_true_weights_where_the_range_of_the_replications_does_not(kind):
    intervals, spread = np.mean([level.coverage(seed, 1, kind, 5) for seed in range(12)], axis=0)

    assert 0.91 < intervals < 0.99
    assert spread < 0.6


def test_intervals_need_different_training_sets(run):
    with pytest.raises(ValueError, match="different training samples"):
        run(nrep=1).weight_intervals()


def test_without_nfac_a_range_is_tried_as_far_as_the_data_carry_it(run, data):
    def tried(**options):
        return run(nfac=None, nrep=1, **options).nfac

    assert tried() == [1, 2, 3, 4]
    assert tried(X=data.X[:, :3, 0], model="pca") == [1, 2, 3]
    assert tried(X=data.X[:, :, 0], model="pca", preprocess=pyimp.Screen(keep=2)) == [1, 2]
    assert tried(X=data.X[:6], y=[0, 1] * 3, model="npls", nfolds=2) == [1]
    assert tried(r_compatible=True) == [1]
    assert tried(model=pyimp.PCA(2)) == [2]


def test_the_printout_names_the_steps_for_counts_and_unequal_scales_until_they_are_taken(run, data):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(rng.normal(1, 2.5, data.X.shape)))
    uneven = data.X * [1, 1, 1000, 1, 1]

    def said(X, steps=None):
        return repr(run(X, model="pca", nrep=1, preprocess=steps))

    assert 'raw counts, whose largest cells rule the fit. Try preprocess=[LogRatio("' in said(counts)
    assert 'Try preprocess=[Center(), Scale("B")]' in said(uneven)
    sparse = counts * (rng.random(counts.shape) < 0.4) / 1000
    assert "shares of counts" in said(sparse)
    assert "pseudocount=0.001" in said(sparse)
    quiet = said(counts, pyimp.LogRatio()), said(uneven, [pyimp.Center(), pyimp.Scale("B")])
    assert not any("Try" in each for each in (*quiet, said(data.X), said(rng.integers(0, 6, data.X.shape))))


@pytest.mark.parametrize("seed", range(3))
def test_tuning_with_a_rare_class_does_not_settle_for_a_model_that_ignores_it(seed):
    X, y = KINDS["a rare class"](2400, np.random.default_rng(seed))
    options = {"model": "pca", "nfac": 3, "method": "SVM", "splits": [(range(400), range(400, 2400))]}

    result, plain = (pyimp.cpfa(X, y, class_weight=each, **options) for each in ("balanced", "none"))

    assert result.measures["auc"].item() > 0.8
    for each, measure in [(result, "balanced_accuracy"), (plain, "acc")]:
        assert 1 - each.tuning["cv_error"].item() == pytest.approx(each.measures[measure].item(), abs=0.08)


def test_the_printout_says_when_more_components_would_help():
    X = np.random.default_rng(0).normal(size=(400, 8)) * 0.8 ** np.arange(8)

    hinted = [
        "Try more components" in repr(pyimp.cpfa(X, y > 0, model="pca", method="RDA"))
        for y in ((X / X.std(axis=0))[:, :5].sum(axis=1), X[:, 0] + X[:, 1])
    ]

    assert hinted == [True, False]

"""Probabilities and their measures, curves, scores and outliers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.linear_model import RidgeClassifier

import pyimp
from pyimp.workflow import Classes


@pytest.fixture(scope="module", params=[2, 3])
def named(request, run, data):
    rank = np.argsort(np.argsort(data.weights["samples"][:, 0] + np.random.default_rng(0).normal(size=80)))
    y = np.array(["m", "z", "a"])[np.digitize(rank, [45, 65][: request.param - 1])]
    return run(y=y, method=["RDA", "RF"], parameters={"ntree": 10, "nodesize": 4}, nrep=3, nfac=[1, 2])


def test_the_measures_of_the_probabilities_equal_scikit_learns(named):
    measures = named.measures.set_index(["replication", "nfac", "method"])

    for key, rows in named.predictions.groupby(["replication", "nfac", "method"]):
        truth, chances = rows["truth"], rows[[f"probability {each}" for each in named.classes]].to_numpy()
        auc = metrics.roc_auc_score(
            truth, chances[:, 1] if len(chances.T) == 2 else chances, multi_class="ovr"
        )
        expected = (
            metrics.balanced_accuracy_score(truth, rows["predicted"]),
            auc,
            metrics.log_loss(truth, chances),
        )
        assert_allclose(measures.loc[key].iloc[11:], expected)
        assert_array_equal(
            chances[range(16), named.classes.searchsorted(rows["predicted"])], chances.max(axis=1)
        )


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 4)), min_size=2, max_size=12))
def test_the_auc_against_uncertain_classes_is_the_ratio_of_expected_pairs(rows):
    positive, chance = (np.array(rows) / [10, 4]).T
    pairs = np.outer(positive, 1 - positive) * (1 - np.eye(len(rows)))
    wins = (1 + np.sign(np.subtract.outer(chance, chance))) / 2

    found = Classes(np.arange(2), np.eye(2)[1]).score(
        np.c_[1 - positive, positive], 1 * (chance > 0.5), np.c_[1 - chance, chance]
    )

    assert found[12] == pytest.approx((pairs * wins).sum() / pairs.sum())


def test_the_mean_roc_curve_has_the_mean_auc(named):
    for table, measures in [
        (named.roc(), named.selected),
        (named.roc(2, "RF"), named.measures.query("nfac == 2 and method == 'RF'")),
    ]:
        curves = table.groupby("class")
        assert list(curves.groups) == (["z"] if len(named.classes) == 2 else ["a", "m", "z"])
        assert curves["auc"].first().mean() == pytest.approx(measures["auc"].mean())
        assert (curves["tpr"].first() == 0).all()
        assert (curves["tpr"].diff().dropna() >= -1e-12).all()
    assert len(named.plot_roc().axes[0].lines) == len(curves) + 1


def test_the_confusion_matrix_counts_the_selected_predictions(named):
    rows = named.predictions.merge(named.selected[["replication", "nfac", "method"]])

    assert_array_equal(named.confusion(), metrics.confusion_matrix(rows["truth"], rows["predicted"]))
    assert named.confusion(1, "RDA").index.tolist() == named.classes.tolist()


def test_importance_has_the_new_measures_after_the_eleven(named):
    importance = pyimp.pficpfa(named, random_state=0)

    assert list(importance.losses) == [*pyimp.workflow.MEASURES, "balanced_accuracy", "auc", "log_loss"]
    for metric in ("balanced_accuracy", "auc", "log_loss"):
        assert importance.test(metric).query("method == 'RDA'")["importance"].max() > 0.05


def test_a_method_without_probabilities_has_no_auc(run):
    result = run(method=RidgeClassifier(), nrep=2)

    assert result.measures[["auc", "log_loss"]].isna().all(axis=None)
    assert pyimp.pficpfa(result).test("auc")["importance"].isna().all()
    with pytest.raises(ValueError, match="RidgeClassifier gives none"):
        result.roc()


def test_scores_recover_the_samples_weights_and_name_the_high_class(run, data):
    y = pd.Series(np.array(["well", "ill"])[data.y])

    table = run(y=y, r_compatible=True).scores()

    scores = table.pivot(index="sample", columns="component", values="score")
    correlation = scores.corrwith(pd.Series(data.weights["samples"][:, 0]))
    carrier = correlation.abs().idxmax()
    assert abs(correlation[carrier]) > 0.99
    assert set(table.query("component == @carrier")["high"]) == {
        "ill" if correlation[carrier] > 0 else "well"
    }
    assert_allclose(scores.std(), 1, atol=0.1)


def test_scores_aimed_at_the_labels_do_not_separate_noise(run, data):
    X = np.random.default_rng(0).normal(size=(80, 40, 20))

    table = run(X, model="npls", nfac=1, nfolds=2, nrep=4).scores()

    assert table["n"].sum() == 4 * 16
    assert abs(table["score"].corr(table["truth"])) < 0.35


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize("model", ["parafac", "parafac2", "pca", "npls"])
def test_outliers_are_a_sample_off_the_model_and_one_far_along_it(run, model, gaps):
    rng = np.random.default_rng(0)
    scores = rng.uniform(1, 2, (40, 1))
    scores[5] = 6
    X = np.einsum("kr,ir,jr->kij", scores, rng.uniform(1, 2, (7, 1)), rng.uniform(1, 2, (6, 1)))
    X += rng.normal(size=X.shape) * np.where(np.arange(40) == 9, 0.8, 0.1)[:, None, None]
    X[rng.random(X.shape) < gaps] = np.nan

    result = run(X, scores[:, 0] > 1.5, model=model, nfac=1, nrep=2, nfolds=2)
    table = result.outliers()

    assert table.query("outlier")["reason"].str.split(", ").str[-1].to_dict() == {
        5: "leverage",
        9: "residual",
    }
    if model != "npls":  # It is no least-squares fit to X.
        assert table["residual"].median() == pytest.approx(0.01, rel=0.25)
    assert table["leverage"].sum() == pytest.approx(2)
    assert {"5", "9"} == {each.get_text() for each in result.plot_outliers().axes[0].texts}


@pytest.mark.parametrize("model", ["parafac", "parafac2", "pca"])
def test_the_training_residuals_add_up_to_the_models_error(run, data, model):
    X = np.stack([data.X, data.X**2], axis=-1)

    features = run(X, model=model, nfac=1, nrep=1, nfolds=2).replications[0].features[1]

    assert features.residuals[:64].sum() * X[0].size == pytest.approx(features.model.sse_, rel=1e-5)


def test_a_result_of_version_1_has_all_but_what_it_did_not_keep():
    result, inputs, _ = pyimp.load(Path(__file__).parents[1] / "storage" / "version_1.pyimp")
    result = result["cpfa"]

    assert result.selected["auc"].notna().all()
    assert result.weight_intervals()["se"].max() > 0
    assert len(result.scores()) == 2 * 30
    for call in (result.outliers, lambda: result.diagnostics(inputs["cube"].X)):
        with pytest.raises(ValueError, match=r"pyimp 0\.1\.0 saved this result without"):
            call()

"""Recursive elimination for any learner, and results side by side."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_predict

import pyimp
from pyimp import compare_importance, eliminate
from tests.permutation.test_refits import FRAME, SPLITS, X, Y, by_name


@pytest.mark.parametrize("importance", ["permutation", "conditional", "loco", "sage", "wilks"])
def test_every_importance_leads_to_the_features_that_matter(importance):
    learner = pyimp.SCE(n_estimators=10) if importance == "wilks" else LinearRegression()
    y = X[:, 1] + X[:, 3] + 0.3 * np.random.default_rng(1).normal(size=200)
    result = eliminate(learner, X, y, importance=importance, cv=3, step=1, random_state=0)
    assert result.selected == ["x1", "x3"]
    assert result.to_frame().n_features.tolist() == [4, 3, 2, 1]


def test_the_first_round_is_plain_cross_validation_and_a_pipeline_may_pick_columns_by_name(tmp_path):
    learner = by_name(LinearRegression())
    result = eliminate(
        learner, FRAME, Y, cv=SPLITS, step=2, feature_groups={"$b$": ["b", "kind"]}, random_state=0
    )
    table = result.to_frame()
    assert table.mse[0] == pytest.approx(np.mean((cross_val_predict(learner, FRAME, Y, cv=SPLITS) - Y) ** 2))
    assert (result.selected, table.dropped.tolist()) == (["$b$", "a"], ["c, d", "$b$", ""])
    pyimp.save(result, tmp_path / "rounds.pyimp")
    assert repr(pyimp.load(tmp_path / "rounds.pyimp")) == repr(result)
    assert_allclose(result.plot().axes[0].lines[0].get_ydata(), table.mse)


def test_choosing_among_noise_does_not_flatter_the_loss():
    rng, accuracies = np.random.default_rng(0), []
    for seed in range(4):
        noise, y = rng.normal(size=(60, 100)), np.arange(60) % 2
        result = eliminate(
            LogisticRegression(), noise, y, loss="accuracy", cv=3, step=0.8, min_features=4, random_state=seed
        )
        accuracies.append(result.to_frame().accuracy.iloc[-1])
    assert np.mean(accuracies) < 0.58


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": 1.5}, "step"),
        ({"min_features": 4}, "only 4 features"),
        ({"loss": ["mse", "r2"]}, "One loss"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        eliminate(LinearRegression(), X, Y, **options)


def test_results_are_matched_by_name_and_keep_their_own_tests(tmp_path):
    frame = FRAME[list("abcd")]
    results = {
        "shuffles": pyimp.permutation_importance(LinearRegression(), frame, Y, cv=3),
        "$refits$": pyimp.loco_importance(LinearRegression(), frame[["d", "b", "a"]], Y),
        "Wilks": pyimp.wilks_importance(pyimp.SCA().fit(frame, Y)),
    }
    comparison = compare_importance(results)
    wide = comparison.to_frame("importance").set_index("name")
    assert (wide.index[:2].tolist(), wide.columns.tolist()) == (["a", "b"], list(results))
    for label, result in results.items():
        assert_allclose(wide[label][list(result.features)], result.to_frame().importance)
    tests = comparison.to_frame("p_adjusted").set_index("name")
    assert_allclose(tests["shuffles"][list("abcd")], results["shuffles"].test().p_adjusted)
    assert tests["Wilks"].isna().all()
    assert [len(ax.patches) for ax in comparison.plot(max_features=2).axes] == [2, 2, 2]
    pyimp.save(comparison, tmp_path / "all.pyimp")
    pd.testing.assert_frame_equal(pyimp.load(tmp_path / "all.pyimp").to_frame(), comparison.to_frame())

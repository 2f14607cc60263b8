"""Shortcuts are used only where they give what `predict` gives on whole shuffled tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from pyimp import CustomLoss
from pyimp.evaluation.models.linear import LinearEvaluator
from pyimp.evaluation.models.rewalk import TreeEvaluator
from pyimp.permutation import permutation_importance
from tests.permutation.support import by_definition, regression

X, Y = regression(1000, 3)
FRAME = pd.DataFrame(X, columns=["load", "heat", "noise"]).assign(site=np.arange(1000) // 125)
ACROSS_ROWS = {
    "long lag": lambda rows: rows.load.shift(168, fill_value=0),
    "lead": lambda rows: rows.load.shift(-900, fill_value=0),
    "within groups": lambda rows: rows.load - rows.groupby("site").load.transform("mean"),
    "rank": lambda rows: rows.load.rank(pct=True),
    "running peak": lambda rows: rows.load.cummax(),
    "by position": lambda rows: rows.load * (np.arange(len(rows)) % 2),
    "faint, at a high level": lambda rows: 1e7 + 0.01 * rows.load.shift(1, fill_value=0),
}


@pytest.mark.parametrize("name", ACROSS_ROWS)
def test_a_model_that_reads_across_rows_sees_whole_tables(name):
    def predict(rows):
        return (ACROSS_ROWS[name](rows) + rows.heat).to_numpy()

    y = predict(FRAME) + Y / 10
    result = permutation_importance(predict, FRAME, y, n_repeats=3, random_state=0)
    assert result.evaluator == "copies"
    assert_allclose(
        result.importances, by_definition(lambda rows: np.mean((predict(rows) - y) ** 2), FRAME, 3)
    )


@pytest.mark.parametrize(
    ("loss", "by_hand"),
    [
        ("mse", lambda errors: np.nanmean(errors**2)),
        ("neg_median_absolute_error", lambda errors: np.nanmedian(abs(errors))),
        (
            CustomLoss(
                lambda model, X, y, sample_weight: -np.nansum(sample_weight * abs(model(X) - y)) / len(y),
                "scorer",
            ),
            lambda errors: np.nanmean(abs(errors)),
        ),
    ],
)
def test_rows_without_a_response_stay_for_the_model_to_see(loss, by_hand):
    def predict(rows):
        return (rows.load.shift(24) + rows.heat).to_numpy()

    y = predict(FRAME) + Y / 10
    y[30::7] = np.nan
    result = permutation_importance(predict, FRAME, y, loss=loss, n_repeats=3, random_state=0)
    assert result.n_rows == np.isfinite(y).sum()
    assert_allclose(
        result.importances, by_definition(lambda rows: by_hand(predict(rows) - y), FRAME, 3), atol=1e-12
    )


@pytest.mark.parametrize("name", ["long lag", "within groups", "rank"])
def test_a_step_that_reads_across_rows_is_not_run_once(name):
    step = FunctionTransformer(lambda rows: rows.assign(load=ACROSS_ROWS[name](rows)))
    model = make_pipeline(step, LinearRegression()).fit(FRAME, Y + ACROSS_ROWS[name](FRAME))
    assert permutation_importance(model, FRAME, Y, n_repeats=1).evaluator == "copies"


def test_a_gap_that_the_model_refuses_moves_no_other_row():
    def predict(rows):
        assert rows.notna().all(axis=None)
        return rows.load.shift(5, fill_value=0).to_numpy()

    holed = FRAME.assign(noise=FRAME.noise.mask(np.arange(1000) % 10 == 3), load=FRAME.load.ffill())
    holed["load"] = holed.load.mask(holed.noise.isna(), holed.load.shift(1))
    result = permutation_importance(
        predict, holed, predict(holed.fillna(0)), prediction_for_missing="omitted"
    )
    assert result.baseline == 0


@pytest.mark.parametrize("level", [0, 1e8])
@pytest.mark.parametrize(
    ("kind", "model"), [(LinearEvaluator, LinearRegression()), (TreeEvaluator, RandomForestRegressor(5))]
)
def test_an_evaluator_that_is_wrong_only_on_shuffled_rows_is_caught(kind, model, level, monkeypatch):
    y, right = level + Y, kind.replaced
    model.fit(X, y)
    assert permutation_importance(model, X, y).evaluator == kind.name

    def wrong(self, rows, replacements):
        for outputs in right(self, rows, replacements):
            outputs["value"][:, -1] += 0.01
            yield outputs

    monkeypatch.setattr(kind, "replaced", wrong)
    result = permutation_importance(model, X, y, random_state=0)
    assert result.evaluator == "stacked"
    assert_allclose(result.importances, by_definition(lambda X: np.mean((model.predict(X) - y) ** 2), X))

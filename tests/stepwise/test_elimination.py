import numpy as np
import pandas as pd
import pytest

from pyimp.stepwise import rfe_sce
from tests.stepwise.support import simulated

X, y = simulated(150, 8)
FRAME = pd.DataFrame(X, columns=list("abcdefgh"))


def eliminate(*data, **options):
    return rfe_sce(*data, **{"n_estimators": 25, "random_state": 0} | options)


def test_noise_goes_first_and_each_round_drops_its_weakest():
    result = eliminate(FRAME[:100], y[:100], FRAME[100:].iloc[:, ::-1], y[100:])
    rounds = result.to_frame()

    assert rounds.columns.tolist() == ["round", "n_features", "oob_r2", "test_r2", "dropped"]
    assert rounds["n_features"].tolist() == [8, 7, 6, 5, 4]
    assert rounds["dropped"].tolist() == [
        table["name"][table["importance"].idxmin()] for _, table in result.importances.groupby("round")
    ]
    assert not {"a", "b"} & set(rounds["dropped"])
    assert {"a", "b"} <= set(result.selected)
    assert rounds["test_r2"].min() > 0.7


def test_r2_sees_a_bias_that_rs_squared_correlation_does_not():
    own, rs = (
        [eliminate(X, y, X, y + shift, r_compatible=as_r).to_frame() for shift in (0, 100)]
        for as_r in (False, True)
    )

    assert own[0]["test_r2"].min() > 0.9 > -100 > own[1]["test_r2"].max()
    assert rs[1]["test_pearson_r2"].tolist() == pytest.approx(rs[0]["test_pearson_r2"].tolist())


def test_unused_predictors_go_first_though_r_cannot_drop_them():
    table = FRAME[["a", "b"]].assign(flat=1.0, level=2.0)

    assert eliminate(table, y, step=2, alpha=1e-5).to_frame()["dropped"].tolist() == ["flat, level"]
    assert eliminate(table, y, step=2, alpha=1e-5, r_compatible=True).to_frame()["dropped"].tolist() == [
        "a, b"
    ]


def test_the_order_of_the_columns_changes_no_round():
    pd.testing.assert_frame_equal(
        eliminate(FRAME.iloc[:, ::-1], y).to_frame(), eliminate(FRAME, y).to_frame()
    )


def test_several_responses_and_few_trees_give_ordinary_results():
    result = eliminate(X, np.column_stack([y, y * X[:, 2]]), step=2, n_estimators=3)

    assert result.to_frame()["n_features"].tolist() == [8, 6]
    assert result.to_frame()["oob_r2"].notna().all()
    assert set(result.measures["response"]) == {"y0", "y1"}


@pytest.mark.parametrize(
    ("data", "step", "message"),
    [
        ((X, y), 8, "at most.*7; got 8"),
        ((X, y), 0, "step"),
        ((X[:, :3], y), 1, "3 predictor"),
        ((X, y, X), 1, "X_test and y_test"),
        ((FRAME, y, FRAME.drop(columns="h"), y), 1, "lacks.*'h'"),
    ],
)
def test_bad_input_is_refused(data, step, message):
    with pytest.raises(ValueError, match=message):
        eliminate(*data, step=step)

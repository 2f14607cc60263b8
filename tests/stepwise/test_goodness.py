import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from pyimp.stepwise import SCA, SCE, SCEClassifier, goodness_of_fit
from tests.stepwise.support import Case, simulated


def measures(*arguments):
    return goodness_of_fit(*arguments).to_frame().iloc[-1]


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_measures_follow_their_formulas_in_any_units(unit):
    o = np.array([1.0, 2, 4, 8])
    found = measures(unit * o, unit * 2 * o)

    assert_allclose(
        found[["mae", "rmse"]].astype(float) / unit,
        [mean_absolute_error(o, 2 * o), root_mean_squared_error(o, 2 * o)],
    )
    expected = [r2_score(o, 2 * o), r2_score(np.log(o), np.log(2 * o)), 1, 1 - np.sqrt(2)]
    assert_allclose(found[["nse", "log_nse", "r2", "kge"]].astype(float), expected)


def test_negative_values_are_not_clamped():
    case = Case("sca_negative")
    found = measures(case.fit(), case.X_test, case.y_test)

    assert found["nse"] == pytest.approx(0.699, abs=5e-4)
    assert np.isnan(found["log_nse"])


def test_incomplete_pairs_are_left_out_and_undefined_measures_are_nan():
    found = measures([2, 2, np.nan, 2], [1, 3, 5, np.nan])

    assert found[["n", "mae"]].tolist() == [2, 1]
    assert found[["nse", "log_nse", "r2", "kge"]].isna().all()
    assert measures([np.nan], [1.0])["n"] == 0


def test_each_response_has_a_row_for_each_set_and_is_matched_by_name():
    case = Case("sca_multi")
    model = case.fit()
    table = goodness_of_fit(model, case.X_test, case.y_test).to_frame()

    assert table[["response", "rows"]].to_numpy().tolist() == [
        [y, rows] for y in case.y for rows in ("training", "test")
    ]
    pd.testing.assert_frame_equal(
        goodness_of_fit(model, case.X_test, case.y_test.iloc[:, ::-1]).to_frame(), table
    )
    assert goodness_of_fit(case.y, case.y.iloc[:, ::-1]).to_frame()["mae"].eq(0).all()
    with pytest.raises(ValueError, match=r"lacks.*y2"):
        goodness_of_fit(model, case.X_test, case.y_test.drop(columns="y2"))


def test_out_of_bag_measures_count_the_rows_that_have_a_prediction():
    model = SCE(n_estimators=4, random_state=0).fit(*simulated())

    assert measures(model)["n"] == np.isfinite(model.oob_prediction_).sum() < 120


def test_wrong_calls_say_what_to_do():
    X, y = simulated()
    model = SCA().fit(X, y)
    with pytest.raises(ValueError, match="y is None"):
        goodness_of_fit(model, X)
    with pytest.raises(ValueError, match="4 column"):
        goodness_of_fit(model, X, X)
    with pytest.raises(TypeError, match="observed, predicted"):
        goodness_of_fit(y)
    with pytest.raises(TypeError, match="cpm"):
        goodness_of_fit(SCEClassifier())

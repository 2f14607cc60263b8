"""Results of statsmodels, with and without formulas."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.miscmodels.ordinal_model import OrderedModel

from pyimp.permutation import permutation_importance
from tests.permutation.support import by_definition, regression


@pytest.fixture
def frame():
    X, y = regression()
    rng = np.random.default_rng(1)
    data = pd.DataFrame(X, np.arange(200)[::-1] // 2, ["a", "b", "c d", "exp"])
    noisy = y + 2 * rng.normal(size=200)
    grade = pd.Categorical.from_codes(np.digitize(noisy, [-1, 1]), ["low", "mid", "high"], ordered=True)
    time = rng.uniform(1, 9, 200)
    events = rng.poisson(time * np.exp(X[:, 0] / 2))
    return data.assign(
        y=y, kind=["u", "v"] * 100, sick=1 * (noisy > 0), grade=grade, time=time, events=events
    )


def test_a_formula_model_needs_no_data(frame):
    frame.iloc[::11, 0] = np.nan
    fit = smf.ols("y ~ a + np.exp(b) + Q('c d') * C(kind)", frame).fit()
    result = permutation_importance(fit, random_state=0)
    used = frame.dropna()[["a", "b", "c d", "kind"]].reset_index(drop=True)
    assert result.features == tuple(used)
    assert result.baseline == pytest.approx(fit.ssr / fit.nobs)
    expected = by_definition(lambda data: np.mean((fit.predict(data) - fit.model.endog) ** 2), used)
    assert_allclose(result.importances, expected, atol=1e-12)
    for each in (result, permutation_importance(fit, frame.dropna())):
        with pytest.raises(ValueError, match="held-out"):
            each.test()


def test_new_rows_bring_their_response_and_may_have_gaps(frame):
    fit, new = smf.ols("y ~ a + kind", frame[:100]).fit(), frame[100:].copy()
    new.iloc[:5, 0] = np.nan
    new.iloc[7, new.columns.get_loc("kind")] = None
    predicted = fit.predict(new.reset_index()).fillna(frame.y[:100].median()).to_numpy()
    assert permutation_importance(fit, new).baseline == pytest.approx(np.mean((predicted - new.y) ** 2))
    polar = pytest.importorskip("polars").from_pandas(new)
    results = [
        permutation_importance(fit, data, conditional="ridge", random_state=0) for data in (new, polar)
    ]
    assert_allclose(results[0].importances, results[1].importances)


def test_a_transformed_response_is_never_compared_with_its_raw_column(frame):
    fit = smf.ols("np.log(time) ~ a", frame).fit()
    assert permutation_importance(fit).baseline == pytest.approx(fit.ssr / 200)
    assert permutation_importance(fit, frame, np.log(frame.time)).baseline == pytest.approx(fit.ssr / 200)
    for y in (None, "time"):
        with pytest.raises(ValueError, match="transforms time"):
            permutation_importance(fit, frame, y)


@pytest.mark.parametrize(
    "fit",
    [
        lambda d: smf.logit("sick ~ a + b", d).fit(disp=0),
        lambda d: sm.Probit(d.sick, sm.add_constant(d[["a", "b"]])).fit(disp=0),
        lambda d: smf.glm("sick ~ a + b", d.assign(sick=d.sick > 0), family=sm.families.Binomial()).fit(),
        lambda d: smf.glm(
            "s ~ a + b", d.assign(s=np.where(d.sick, "ill", "well")), family=sm.families.Binomial()
        ).fit(),
        lambda d: smf.mnlogit("k ~ a + b", d.assign(k=d.grade.cat.codes * 5 + 1)).fit(disp=0),
        lambda d: sm.MNLogit(d.grade.astype(str), sm.add_constant(d[["a", "b"]])).fit(disp=0),
        lambda d: OrderedModel(d.grade, d[["a", "b"]]).fit(disp=0, method="bfgs"),
    ],
)
def test_predicted_probabilities_give_the_fits_own_likelihood(frame, fit):
    results = fit(frame)
    result = permutation_importance(results, loss=["neg_log_loss", "classiferror"], random_state=0)
    assert result.baseline == pytest.approx(results.llf / 200)
    assert result.to_frame().set_index(["loss", "name"]).importance["classiferror"].idxmax() == "a"
    assert permutation_importance(results).loss == "classifcost"


def test_columns_are_matched_by_name_although_statsmodels_goes_by_position(frame):
    fit = sm.OLS(frame.y, frame[["a", "b"]]).fit()
    assert permutation_importance(fit, frame[["y", "b", "a"]], "y").baseline == pytest.approx(fit.ssr / 200)


def test_stored_weights_are_used_with_stored_rows(frame):
    fit = smf.wls("y ~ a", frame, weights=frame.time).fit()
    assert permutation_importance(fit).baseline == pytest.approx(fit.ssr / frame.time.sum())


@pytest.mark.parametrize(
    "fit",
    [
        lambda d: smf.poisson("events ~ a", d, exposure=d.time).fit(disp=0),
        lambda d: sm.GLM(
            d.events.to_numpy(), d[["a"]].to_numpy(), sm.families.Poisson(), offset=np.log(d.time)
        ).fit(),
    ],
)
def test_an_offset_stays_with_its_row(frame, fit):
    results = fit(frame)
    result = permutation_importance(results)
    assert len(result.features) == 1
    assert result.baseline == pytest.approx(np.mean((results.predict() - frame.events) ** 2))
    with pytest.raises(ValueError, match=r"lacks the column.*(exposure|offset)"):
        permutation_importance(results, frame, "events")


def test_a_formula_that_looks_across_rows_sees_whole_copies(frame):
    fit = smf.ols("y ~ I(a - a.mean())", frame).fit()
    result = permutation_importance(fit)
    assert (result.evaluator, result.features) == ("copies", ("a",))


def test_unfitted_and_time_series_models_are_refused(frame):
    with pytest.raises(ValueError, match="not fitted"):
        permutation_importance(smf.ols("y ~ a", frame))
    with pytest.raises(ValueError, match="time-series"):
        permutation_importance(sm.tsa.AutoReg(frame.y.to_numpy(), 1, exog=frame.a.to_numpy()).fit())

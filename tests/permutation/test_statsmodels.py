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


def seeded(*arguments, **options):
    return permutation_importance(*arguments, random_state=0, **options)


def study(n=400, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n), "g": np.arange(n) % 20}), rng


@pytest.mark.filterwarnings("ignore")
def test_a_feature_moves_in_the_zero_inflation_too_and_threads_leave_the_model_alone():
    data, rng = study()
    X = sm.add_constant(data[["x", "z"]])
    y = rng.poisson(np.exp(1.5 + 0.2 * X.x)) * (rng.logistic(size=400) < 3 * X.z)
    fit = sm.ZeroInflatedPoisson(y[:250], X[:250], exog_infl=X[:250]).fit(disp=0)
    before = fit.model.loglike(fit.params)
    expected = by_definition(
        lambda X: np.mean((fit.predict(X, exog_infl=X.to_numpy()) - y[250:]) ** 2), X[250:]
    )
    assert_allclose(seeded(fit, X[250:], y[250:], n_jobs=2).importances, expected, atol=1e-10)
    assert fit.model.loglike(fit.params) == before


@pytest.mark.filterwarnings("ignore")
def test_a_mixed_model_keeps_its_random_effects():
    data, rng = study()
    data["y"] = data.x + rng.normal(size=20)[data.g] * data.z + 0.3 * rng.normal(size=400)
    fit = smf.mixedlm("y ~ x + z", data, groups="g", re_formula="~z").fit()
    effects = pd.DataFrame(fit.random_effects).T.to_numpy()[data.g]

    def loss(rows):
        return np.mean((fit.predict(rows) + effects[:, 0] + effects[:, 1] * rows.z - data.y) ** 2)

    assert_allclose(seeded(fit).baseline, np.mean(fit.resid**2))
    assert_allclose(seeded(fit, data).importances, by_definition(loss, data[["x", "z"]]))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "by_class"),
    [
        (sm.OrdinalGEE, lambda above: -np.diff(above, prepend=1, append=0)),
        (sm.NominalGEE, lambda first: np.column_stack([first, 1 - first.sum(axis=1)])),
    ],
)
def test_gee_for_classes_is_read_by_observation(kind, by_class):
    data, rng = study()
    y = np.digitize(2 * data.x + rng.logistic(size=400), [-1, 1])
    fit = kind(pd.Series(y), data[["x", "z"]], data.g).fit()
    result, fitted = seeded(fit, loss="neg_log_loss"), by_class(np.reshape(fit.fittedvalues, (400, 2)))
    assert (result.features, result.n_rows) == (("x", "z"), 400)
    assert_allclose(result.baseline, np.log(fitted[np.arange(400), y]).mean())


def test_frequency_weights_stand_for_repeated_rows():
    data, rng = study(2000)
    long = pd.DataFrame({"rare": 1 * (data.x > 1.5), "dose": data.g % 4})
    long["y"] = 1 * (rng.logistic(size=2000) < 4 * long.rare + 0.6 * long.dose - 4)
    table, binomial = long.value_counts().reset_index(name="n"), sm.families.Binomial()
    plain = smf.glm("y ~ rare + dose", long, family=binomial).fit()
    counted = smf.glm("y ~ rare + dose", table, family=binomial, freq_weights=table.n).fit()
    assert_allclose(seeded(counted, long[:500]).importances, seeded(plain, long[:500]).importances)
    found, expected = (seeded(fit, n_repeats=50) for fit in (counted, plain))
    assert_allclose(found.baseline, expected.baseline)
    assert_allclose(found.importances.mean(axis=1), expected.importances.mean(axis=1), atol=0.003)


def test_editing_the_training_frame_after_the_fit_changes_no_number():
    data, rng = study()
    data["y"] = 1 * (rng.logistic(size=400) < 2 * data.x)
    train = data[:200].copy()
    fit = smf.logit("y ~ x + z", train).fit(disp=0)
    expected = seeded(fit, data[200:]).importances
    train["y"] = 1 - train.y
    train["x"] *= -1
    assert_allclose(seeded(fit, data[200:]).importances, expected)
    with pytest.raises(ValueError, match="has changed since"):
        seeded(fit)


def test_the_column_that_a_formula_transforms_is_refused_as_y():
    data = study()[0].assign(y=lambda rows: np.exp(rows.x))
    fit = smf.ols("np.log(y) ~ x + z", data).fit()
    with pytest.raises(ValueError, match="transformed values"):
        seeded(fit, data, data.y.to_numpy())
    assert seeded(fit, data, np.log(data.y)).baseline < 1e-20

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binom, spearmanr
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

from benchmarks.wilks_level import moderate_data, rejections
from pyimp.stepwise import SCA, SCE, SCEClassifier, wilks_importance
from pyimp.stepwise._refits import Recipe
from tests.stepwise.support import Case, simulated

TWO_LEVELS = [1, 2, 1, 2, 11, 12, 11, 12]


def test_predictors_that_make_the_same_partition_share_the_credit():
    a = np.arange(1.0, 9.0)
    X = pd.DataFrame({"a": a, "square": a**2, "mirror": -a, "tied at the cut": [1, 2, 3, 4, 4, 6, 7, 8]})

    assert_allclose(SCA(min_samples=3).fit(X, TWO_LEVELS).feature_importances_, [1 / 3, 1 / 3, 1 / 3, 0])
    assert_allclose(
        SCA(min_samples=3, r_compatible=True).fit(X, TWO_LEVELS).feature_importances_, [1, 0, 0, 0]
    )


def test_a_predictor_whose_gaps_go_left_shares_the_credit():
    a = np.arange(1.0, 9.0)

    assert_allclose(
        SCA(min_samples=3).fit(np.c_[a, np.r_[np.nan, a[1:]]], TWO_LEVELS).feature_importances_, 0.5
    )


def test_a_trees_scores_add_up_to_the_weighted_gains_of_its_cuts():
    model = SCA().fit(*simulated())
    table = model.node_table()

    assert model.trees_.scores.sum() == pytest.approx((table["rows"] / 120 * (1 - table["wilks"])).sum())


def test_unused_predictors_are_listed_with_zero():
    frame = wilks_importance(SCA(alpha=1e-4).fit(*simulated(d=6))).to_frame()

    assert frame.columns.tolist() == ["name", "importance"]
    assert frame["name"].tolist() == ["x0", "x1", "x2", "x3", "x4", "x5"]
    assert_array_equal(frame["importance"] > 0, [1, 1, 0, 0, 0, 0])


def test_the_median_counts_trees_that_left_a_predictor_unused():
    model = SCE(n_estimators=25, alpha=0.002, random_state=0).fit(*simulated(d=6))
    had = (model.tree_features_[:, :, None] == np.arange(6)).any(axis=1)
    medians = np.nanmedian(np.where(had, model.trees_.scores, np.nan), axis=0)

    assert (model.trees_.scores[had] == 0).any()
    assert_allclose(wilks_importance(model, oob_weight=False).importances, medians / medians.sum())


def test_reversing_the_streamflow_columns_keeps_the_ranks():
    case = Case("sce_streamflow22")
    first, second = (
        SCE(n_estimators=40, random_state=1).fit(X, case.y) for X in (case.X, case.X.iloc[:, ::-1])
    )

    assert spearmanr(first.feature_importances_, second.feature_importances_[::-1]).statistic >= 0.98
    assert_array_equal(first.predict(case.X_test), second.predict(case.X_test))


@pytest.mark.parametrize(
    ("model", "oob_weight"),
    [
        (SCA(), True),
        (SCE(n_estimators=6), True),
        (SCE(n_estimators=6, alpha=0.2), False),  # Else most medians tie at 0.
        (SCEClassifier(n_estimators=6), True),
    ],
)
def test_p_values_keep_their_size_when_nothing_matters(model, oob_weight):
    rejected = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        X = np.column_stack([rng.normal(size=(40, 2)), rng.integers(3, size=40)])
        X[:, 1] += X[:, 0]
        y = rng.random(40) < 0.4 if isinstance(model, SCEClassifier) else rng.exponential(size=40)
        if "random_state" in model.get_params():
            model.set_params(random_state=seed)
        result = wilks_importance(model.fit(X, y), oob_weight=oob_weight, n_permutations=9, random_state=seed)
        rejected.append(result.p_values <= 0.1)

    assert np.sum(rejected, axis=0).max() <= binom.ppf(0.999, 150, 0.1)
    assert np.mean(rejected) > 0.04


def test_noise_does_not_pass_for_real_when_few_trees_have_weight():
    rejected, weighted = [], []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(300, 10))
        y = 0.75 * X[:, 0] + 0.4 * X[:, 1] + rng.normal(size=300)
        model = SCE(n_estimators=25, r_compatible=True, random_state=seed).fit(X, y)
        weighted.append(np.count_nonzero(model.weights_))
        rejected.append(wilks_importance(model, n_permutations=19, random_state=seed).p_values[2:] <= 0.05)

    assert np.mean(np.array(weighted) <= 5) > 0.3
    assert np.mean(rejected) <= 0.05


def test_p_values_tell_real_predictors_from_noise():
    p_values = [
        wilks_importance(
            SCE(n_estimators=25, random_state=seed).fit(*simulated(200, 6, seed)),
            n_permutations=19,
            random_state=0,
        ).p_values
        for seed in range(8)
    ]
    rejected = np.array(p_values) <= 0.05

    assert rejected[:, 0].all()
    assert rejected[:, 2:].sum() <= binom.ppf(0.99, 32, 0.05)


@pytest.mark.parametrize("r_compatible", [False, True])
def test_refits_depend_on_the_seed_alone_and_leave_the_model_as_it_was(r_compatible):
    X, y = simulated()
    model = SCE(n_estimators=8, random_state=0, r_compatible=r_compatible).fit(X, y)
    before = model.predict(X)
    first = wilks_importance(model, n_permutations=6, random_state=3)
    second = wilks_importance(
        model.set_params(alpha=0.5, n_estimators=2), n_permutations=6, random_state=3, n_jobs=2
    )

    assert_array_equal(first.null_importances, second.null_importances)
    assert np.unique(first.null_importances, axis=1).shape == (4, 6)
    assert first.to_frame().columns.tolist() == ["name", "importance", "null_mean", "p_value"]
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("alpha", [0.05, 1e-3, 1e-6])
def test_a_weak_effect_is_found_beside_strong_ones_at_any_alpha(alpha):
    rates = rejections(SCE(n_estimators=15, alpha=alpha), moderate_data, 20)

    assert rates[:2].min() >= 0.9
    assert rates[2] >= 0.2
    assert rates[3:].sum() * 20 <= binom.ppf(0.999, 9 * 20, 0.05)


def test_small_refits_settle_strong_predictors_and_leave_all_p_values_as_they_were(monkeypatch):
    model, grown, scores = SCE(n_estimators=50, random_state=0).fit(*simulated(d=6)), [], Recipe.scores
    monkeypatch.setattr(Recipe, "scores", lambda it, data: grown.append(len(it.weights)) or scores(it, data))
    quick, cost = wilks_importance(model, n_permutations=19, random_state=0), sum(grown)
    monkeypatch.setattr(Recipe, "pilots", lambda it: [])
    whole = wilks_importance(model, n_permutations=19, random_state=0)

    assert_array_equal(quick.p_values, whole.p_values)
    assert_array_equal(quick.null_importances[2:], whole.null_importances[2:])
    assert cost < sum(grown) - cost


def two_regimes(n=400):
    """Low flows follow the second predictor and high flows the third."""
    X = np.random.default_rng(0).random((n, 4))
    return X, np.where(X[:, 0] > 0.5, 10 + 5 * X[:, 2], X[:, 1])


def test_a_range_of_the_response_shows_its_own_drivers():
    model = SCE(n_estimators=20, random_state=0).fit(*two_regimes())
    low, high = (
        wilks_importance(model, response_range=each, n_permutations=19, random_state=0)
        for each in [(None, 5), (5, np.inf)]
    )

    assert low.importances[1] > 5 * low.importances[2]
    assert high.importances[2] > 5 * high.importances[1]
    assert low.p_values[1] == high.p_values[2] == 0.05
    assert min(low.p_values[2], high.p_values[1]) > 0.05


@pytest.mark.parametrize(
    "model",
    [SCA(), SCE(n_estimators=9, random_state=0), SCE(n_estimators=9, r_compatible=True, random_state=0)],
)
@pytest.mark.parametrize("oob_weight", [True, False])
def test_the_whole_range_is_the_plain_importance(model, oob_weight):
    model.fit(*simulated())
    whole, plain = (wilks_importance(model, oob_weight=oob_weight, response_range=r) for r in [(0, 99), None])

    assert_allclose(whole.importances, plain.importances)


def test_a_range_weighs_each_cut_by_the_rows_of_the_range_in_its_node():
    X = np.array(np.meshgrid([0, 1], [0, 1], range(5))).reshape(3, -1).T[:, :2]
    y = pd.DataFrame({"flow": X[:, 0] * (10 + X[:, 1]), "other": 1.0})
    model = SCA().fit(X, y)
    root = 1 - model.node_table()["wilks"][0]

    assert_allclose(wilks_importance(model, response_range={"flow": (0, 1)}).importances, [1, 0])
    assert_allclose(
        wilks_importance(model, response_range={"flow": (0, 10)}).importances,
        np.array([root, 1 / 3]) / (root + 1 / 3),
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [((90, 99), "No training row"), (3, "must be .low, high"), (("a", 3), "got 'a'"), ({"z": (0, 1)}, "'z'")],
)
def test_an_unusable_range_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        wilks_importance(SCA().fit(*simulated()), response_range=given)


def test_standard_errors_match_the_spread_over_new_samples():
    models = [SCE(n_estimators=10, random_state=seed).fit(*simulated(seed=seed)) for seed in range(60)]
    tests = [wilks_importance(model, n_resamples=15, random_state=0).test() for model in models[:12]]
    ratios = np.mean([each["se"] for each in tests], 0) / np.std([m.feature_importances_ for m in models], 0)

    assert 0.8 < ratios.min() <= ratios.max() < 1.8
    assert tests[0]["p_value"].isna().all()
    assert (tests[0]["lower"] < tests[0]["importance"]).all()


def test_other_objects_are_refused():
    with pytest.raises(TypeError, match="got a Ridge"):
        wilks_importance(Ridge())
    with pytest.raises(NotFittedError):
        wilks_importance(SCE())
    with pytest.raises(ValueError, match="n_permutations"):
        wilks_importance(SCA().fit(*simulated()), n_permutations=-1)

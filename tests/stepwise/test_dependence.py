"""Rows that are not independent: copies, groups and time series."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import binom

from benchmarks.wilks_level import N_NULL, ar, grouped_data, rejections, series_data
from pyimp.stepwise import SCA, SCE, SCEClassifier, goodness_of_fit, rfe_sce, wilks_importance
from pyimp.stepwise._dependence import Dependence
from pyimp.stepwise._shuffles import TimeShift

RNG = np.random.default_rng


def oob_nse(model):
    return goodness_of_fit(model).measures.set_index("rows").loc["out-of-bag", "nse"]


def ensemble(**options):
    return SCE(**{"n_estimators": 40, "random_state": 0} | options)


def assert_holds_level(rate, n_tests):
    assert rate * n_tests <= binom.ppf(0.999, n_tests, 0.05)


@pytest.mark.parametrize("copies", [2, 3])
@pytest.mark.parametrize("arrange", [np.tile, np.repeat])
def test_copies_of_noise_are_not_predicted_out_of_bag(copies, arrange):
    X, y = series_data(RNG(0), "independent rows", 0)
    X[::7, 1] = np.nan
    rows = arrange(np.arange(len(y)), copies)
    model = ensemble().fit(X[rows], y[rows])

    assert oob_nse(model) < 0.05
    assert model.block_length_ == 0
    assert "together in 300 units" in repr(model.summary())


def test_rows_of_few_values_that_are_equal_by_chance_are_drawn_singly():
    X = RNG(0).integers(2, size=(300, 3))
    model = SCEClassifier(n_estimators=20, random_state=0).fit(X, X.sum(axis=1) > 1)

    assert model.draws_.clusters is None
    assert_array_equal(model.oob_decision_function_.argmax(axis=1), X.sum(axis=1) > 1)


def test_no_row_is_out_of_bag_while_its_group_is_in():
    X, y, groups = grouped_data(RNG(0), 0)
    model = ensemble().fit(X, y, groups)

    for tree in range(5):
        drawn = model.bootstrap(tree)
        counts = pd.Series(np.bincount(drawn, minlength=len(y))).groupby(groups)
        assert len(drawn) == len(y)
        assert (counts.nunique() > 1).sum() <= 1
        assert_array_equal(model.draws_.left_out(drawn), ~np.isin(groups, groups[drawn]))
    assert oob_nse(model) < 0.1 < 0.25 < oob_nse(ensemble().fit(X, y))
    assert rfe_sce(X, y, groups=groups, n_estimators=40, random_state=0).to_frame()["oob_r2"].max() < 0.1


def test_copies_in_different_groups_join_them():
    X, y = series_data(RNG(0), "independent rows", 0)
    X[299], y[299] = X[0], y[0]
    units = Dependence.find(X.T, y[None], np.arange(300) // 100, None).units

    assert_array_equal(units, np.repeat([0, 1, 0], 100))


@pytest.mark.parametrize("kind", [SCE, SCEClassifier])
def test_groups_are_matched_by_label_whatever_they_are_called(kind):
    X, y, groups = grouped_data(RNG(0), 1)
    index = pd.Index([f"day {row}" for row in range(len(y))])
    named = pd.Series([f"gauge {99 - each}" for each in groups], index)[::-1]
    model = kind(n_estimators=5, random_state=0)
    expected = model.fit(X, y > 0, groups).feature_importances_

    model.fit(pd.DataFrame(X, index), pd.Series(y > 0, index), named)
    assert_array_equal(model.feature_importances_, expected)


@pytest.mark.parametrize(
    ("options", "groups", "message"),
    [
        ({}, ["a"] * 300, "groups holds only 'a'"),
        ({}, [None, 1, 2] * 100, "groups is missing"),
        ({}, [1, 2], "300 rows but groups has 2"),
        ({"r_compatible": True}, [1, 2] * 150, "r_compatible"),
        ({"r_compatible": True, "time_order": True}, None, "r_compatible"),
    ],
)
def test_unusable_groups_are_refused(options, groups, message):
    with pytest.raises(ValueError, match=message):
        ensemble(**options).fit(*series_data(RNG(0), "independent rows", 0), groups)


@pytest.mark.parametrize("option", ["n_permutations", "n_resamples"])
def test_refits_refuse_too_few_groups(option):
    model = SCA().fit(*series_data(RNG(0), "independent rows", 0), [1, 2, 3] * 100)

    with pytest.raises(ValueError, match="this model has 3"):
        wilks_importance(model, **{option: 9})


def test_neighbours_in_time_do_not_leak_out_of_bag():
    data = [series_data(RNG(seed), "AR(0.9)", 0) for seed in range(5)]
    models = [ensemble().fit(*each) for each in data]

    assert np.mean([oob_nse(each) for each in models]) < 0.1
    assert np.mean([oob_nse(ensemble(time_order=False).fit(*each)) for each in data]) > 0.25
    assert "in time order" in repr(models[0].summary())


def test_independent_rows_are_seldom_taken_for_a_series():
    data = (series_data(RNG(seed), "independent rows", 1) for seed in range(300))

    assert sum(Dependence.find(X.T, y[None], None, None).block_length > 0 for X, y in data) <= 6


@pytest.mark.parametrize("order", ["response", "predictor", "class", "design"])
def test_sorted_independent_rows_are_not_taken_for_a_series(order):
    X, y = series_data(RNG(0), "independent rows", 2)
    X[:, 1] += X[:, 0]
    classes = np.array(["mid", "high", "low"])[np.digitize(y, [-1, 1])]
    rows = np.argsort({"response": y, "class": classes}.get(order, X[:, 0]), kind="stable")
    X, y = X[rows], y[rows]
    if order == "design":
        X = np.indices((15, 20)).reshape(2, -1).T
        y = X.sum(axis=1) + RNG(0).normal(size=300)
    model = SCEClassifier(n_estimators=10, random_state=0) if order == "class" else ensemble(n_estimators=10)
    result = wilks_importance(
        model.fit(X, classes[rows] if order == "class" else y), n_permutations=19, random_state=0
    )

    assert (model.block_length_, result.notes, result.p_values[0]) == (0, (), 0.05)


@pytest.mark.parametrize("kind", ["AR(0.9)", "season of 12", "linear trend"])
@pytest.mark.parametrize("model", [SCA(), SCEClassifier(n_estimators=3)])
def test_p_values_hold_their_level_on_series(kind, model):
    rates = rejections(model, lambda rng: series_data(rng, kind, 0), 25)

    assert_holds_level(rates.mean(), 25 * (N_NULL + 1))


def test_plain_shuffles_would_not_hold_it_and_shifts_still_find_a_driver():
    plain = SCE(n_estimators=5, time_order=False)

    assert rejections(plain, lambda rng: series_data(rng, "AR(0.9)", 0), 10).mean() > 0.15
    assert rejections(SCE(n_estimators=5), lambda rng: series_data(rng, "season of 12", 1), 8)[0] == 1


def test_p_values_hold_their_level_on_groups():
    rates = rejections(SCE(n_estimators=3), lambda rng: grouped_data(rng, 0), 25)

    assert_holds_level(rates.mean(), 25 * (N_NULL + 1))


def test_the_result_says_that_it_kept_the_season_and_cannot_test_the_month():
    X, y = series_data(RNG(0), "season of 12", 1)
    frame = pd.DataFrame(X).add_prefix("x").assign(month=np.arange(300) % 12)
    result = wilks_importance(ensemble(n_estimators=5).fit(frame, y), n_permutations=19, random_state=0)

    assert "in time order" in repr(result)
    assert "season of 12 rows" in repr(result)
    assert result.test()["p_value"].isna().tolist() == [False] * 5 + [True]
    result.plot().canvas.draw()


def test_shifted_series_keep_their_values_gaps_season_and_persistence():
    rng = RNG(0)
    seasonal, y = series_data(rng, "season with a dry half", 0)
    values = np.array([seasonal[:, 0], *(ar(rng, 0.9) for _ in range(20))])
    values[0, 40:70] = np.nan
    moved = TimeShift(values, y[None], np.arange(300))(np.arange(21), 0.42, None)
    before, after = (pd.DataFrame(each.T) for each in (values, moved))
    months = [each.pop(0).groupby(np.arange(300) % 12).mean() for each in (before, after)]

    assert_array_equal(np.sort(moved), np.sort(values))
    assert_array_equal(np.isnan(moved), np.isnan(values))
    assert months[0].corr(months[1]) > 0.95
    assert after.corrwith(after.shift()).mean() == pytest.approx(
        before.corrwith(before.shift()).mean(), abs=0.03
    )
    assert after.diff().corrwith(before.diff()).abs().max() < 0.25

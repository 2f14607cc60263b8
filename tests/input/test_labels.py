"""Labels that cannot be matched, missing values of every kind, dates, and the order of text levels."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyimp
from pyimp.classifiers import RDA
from tests.input.support import CUBE, DAYS, IDS, TABLE, N, X, Y, fit, long, run, xr

FLAT = pd.DataFrame(X[:, 0], IDS)
LEARNERS = {
    "cpfa": lambda y, **options: run(CUBE, y, **options),
    "RDA": lambda y, **options: RDA(**options).fit(FLAT, y),
    "SCE": lambda y, **options: pyimp.SCEClassifier(n_estimators=3, **options).fit(FLAT, y),
}
STRAY = Y.where(np.arange(N) % 3 > 0, Y + " ")
DURATIONS = pd.Series(pd.to_timedelta((Y == "case").to_numpy() * 20 + np.arange(N) % 7, unit="D"), IDS)
WITH_Y = TABLE.assign(y=Y[TABLE["id"]].to_numpy())


@pytest.mark.parametrize("learn", LEARNERS)
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (
            Y.rename({"s05": "s05 "}),
            r"lacks the label\(s\) \['s05'\] and has the unknown label\(s\) \['s05 '\]",
        ),
        (Y.iloc[1:], r"lacks the label\(s\) \['s00'\]"),
        (Y.rename({"s05": "s06"}), "'s06' is repeated"),
        (STRAY, "differ only in spaces or case"),
        (Y.where(np.arange(N) % 3 > 0, Y.str.upper()).tolist(), "differ only in spaces or case"),
        (np.ma.masked_equal(np.arange(N) % 3, 2), "y is missing .* position 2"),
        (DURATIONS.where(np.arange(N) != 4), "y is missing .* position 4"),
        (Y.astype("string").where(np.arange(N) != 4), "y is missing .* position 4"),
    ],
)
def test_every_classifier_refuses_faulty_labels_alike(learn, y, message):
    with pytest.raises(ValueError, match=message):
        LEARNERS[learn](y)


@pytest.mark.parametrize("learn", LEARNERS)
@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ({"Case": 2}, "unknown key.*'Case'"),
        ({"case": -1}, r"class_weight\['case'\]"),
        ("equal", "'balanced'"),
    ],
)
def test_every_classifier_refuses_faulty_class_weights_alike(learn, class_weight, message):
    with pytest.raises(ValueError, match=message):
        LEARNERS[learn](Y, class_weight=class_weight)


def test_categories_may_differ_only_in_spaces():
    assert len(run(y=STRAY.astype("category"), preprocess=pyimp.Screen(keep=3)).classes) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": long(TABLE.assign(id=TABLE["id"].str[1:].astype(int)))}, r"lacks the label\(s\) \[0, 1,"),
        ({"X": long(TABLE.replace({"id": {"s01": "S00"}}))}, "both 'S00' and 's00'"),
        ({"X": CUBE.assign_coords(taxon=["a", "A ", "c", "d"])}, "both 'a' and 'A '"),
        ({"groups": [f"p{k // 2}" if k else "P0" for k in range(N)]}, "both 'P0' and 'p0'"),
        ({"z": DURATIONS.where(np.arange(N) != 4)}, "z column 0 holds NaN .* row 4"),
        ({"z": np.ma.masked_equal(np.arange(N), 4)}, "z column 0 holds NaN .* row 4"),
        ({"X": long(WITH_Y.assign(y=WITH_Y["y"].where(TABLE.index != 23))), "y": "y"}, "within sample 's01'"),
        ({"X": long(TABLE.assign(value=TABLE["value"].where(TABLE["id"] != "s07")))}, "'s07' of X is wholly"),
        ({"X": CUBE.to_dataset("day")}, "to_dataarray"),
        ({"X": long(TABLE[:0])}, "table is empty"),
        ({"splits": [(IDS[:30], ["s30", "S31"])]}, r"lacks the sample\(s\) \['S31'\]"),
    ],
)
def test_errors_name_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        run(**arguments)


def test_unused_columns_of_lists_and_many_named_modes_are_no_obstacle():
    five_way = xr.DataArray(np.random.default_rng(0).normal(size=(N, 2, 2, 2, 3)), dims=list("spqrt"))
    steps = run(five_way, model="pca", preprocess=pyimp.Scale("t")).replications[0].preprocessor.steps

    assert steps[0].scale_.shape == (1, 1, 1, 1, 3)
    assert run(long(WITH_Y.assign(notes=[[1]] * len(TABLE))), "y").measures.equals(run().measures)


def test_splits_of_labels_are_not_taken_for_positions():
    ids = pd.Index(np.arange(N)[::-1])
    numbered = run(CUBE.assign_coords(id=ids), Y.to_numpy(), splits=[(ids[:30], ids[30:])])

    for result in (numbered, run(splits=[(IDS[:30], IDS[30:])])):
        assert_array_equal(result.splits[0][1], np.arange(30, N))


@pytest.mark.parametrize("model", [fit, lambda X: pyimp.Parafac(2, random_state=0).fit(X)])
def test_a_level_that_training_never_had_is_refused(model):
    tenths = TABLE.assign(day=TABLE["day"] / 10)
    model = model(long(tenths))
    apply = getattr(model, "predict_proba", None) or model.transform

    with pytest.raises(ValueError, match=r"unknown level\(s\) \[0.100000001"):
        apply(long(tenths.astype({"day": "float32"})))
    with pytest.raises(ValueError, match=r"unknown level\(s\) \['B'\]"):
        apply(long(tenths.replace({"taxon": {"b": "B"}})))
    assert_allclose(apply(long(tenths[tenths["day"] < 2])), apply(np.where(np.array(DAYS) < 20, X, np.nan)))


def test_dates_mean_the_same_in_every_unit():
    dates = (pd.Timestamp("2020") + DURATIONS).to_numpy()
    model, days = fit(z=dates.astype("M8[us]")), dates.astype("M8[D]").astype(float)

    for z in (
        dates.astype("M8[ns]"),
        dates.astype("M8[D]").tolist(),
        pd.Series(dates).dt.tz_localize("UTC"),
        days,
    ):
        assert_allclose(model.predict_proba(CUBE, z), fit(z=days).predict_proba(CUBE, days))
    assert_array_equal(pyimp.SCE(n_estimators=2).fit(dates[:, None], days).X_train_[:, 0], days)
    with_gap = pyimp.SCE(n_estimators=2).fit(np.r_[np.datetime64("NaT"), dates[1:]][:, None], days)
    assert_array_equal(with_gap.X_train_[:, 0], np.r_[np.nan, days[1:]])


TEXT = TABLE.astype({"day": str})
SORTED = TEXT.set_index(["id", "taxon", "day"])["value"].sort_index()


@pytest.mark.parametrize(
    "samples",
    [
        long(TEXT),
        long(TEXT.astype({"day": "category"})),
        SORTED,
        SORTED.to_xarray(),
        [SORTED[name].unstack() for name in IDS],
    ],
    ids=["long", "categorical", "series", "xarray", "frames"],
)
def test_order_constraints_never_run_on_sorted_text(samples):
    with pytest.raises(ValueError, match="'day', which are text in alphabetical order"):
        run(samples, const={"day": "moninc"})
    with pytest.raises(ValueError, match="'day', which are text in alphabetical order"):
        pyimp.Parafac(2, constraints=["uncons", "smooth", "uncons"]).fit(samples)


def test_declared_orders_of_text_levels_are_kept():
    pl, order = pytest.importorskip("polars"), [str(day) for day in DAYS]
    columns = {name: each.tolist() for name, each in TEXT.items()}
    expected = pyimp.Parafac(1, constraints={"B": "moninc"}, random_state=0).fit(X).weights_["B"]

    for samples in (
        long(pl.DataFrame(columns, schema_overrides={"day": pl.Enum(order)})),
        long(TEXT.astype({"day": pd.CategoricalDtype(order, ordered=True)})),
        CUBE.assign_coords(day=order),
    ):
        model = pyimp.Parafac(1, constraints={"day": "moninc"}, random_state=0).fit(samples)
        assert model.axes_[1].labels == order
        assert_allclose(model.weights_["B"], expected)


@pytest.mark.parametrize("model", ["parafac", "parafac2", "pca"])
def test_a_level_that_no_sample_has_gets_no_weight(model):
    result = run(CUBE.where(CUBE["day"] != 5), model=model)
    weights, fitted = result.weights(), result.replications[0].features[2].model

    assert_array_equal(
        weights["weight"].isna(), [each == 5 or str(each).endswith(", 5") for each in weights["level"]]
    )
    assert np.isfinite(fitted.transform(X)).all()
    assert_allclose(fitted.transform(np.where(np.array(DAYS) == 5, 99, X)), fitted.transform(X))


def test_threads_neither_silence_fit_warnings_nor_touch_the_filters():
    run()
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: run(seeds=[seed]), range(8)))

    assert warnings.filters == before
    with pytest.warns(pyimp.FitWarning, match="did not converge"):
        run(maxit=2)

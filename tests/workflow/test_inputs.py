"""Data as people hold it gives the same result as a clean array."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import pyimp

GENES, DAYS = [f"gene {letter}" for letter in "abcdef"], [0, 1, 3, 7, 14]


@pytest.fixture(scope="module")
def cube(data):
    coords = {"id": [f"s{i:02}" for i in range(80)], "gene": GENES, "day": DAYS, "status": ("id", data.y)}
    return xr.DataArray(data.X, dims=["id", "gene", "day"], coords=coords, name="level")


@pytest.fixture(scope="module")
def table(cube):
    return cube.to_dataframe().reset_index().sample(frac=1, random_state=0)


def long(table):
    return pyimp.LongTable(table, sample="id", modes=["gene", "day"], value="level")


def read_only(array):
    array = np.asfortranarray(array)
    array.flags.writeable = False
    return array


FORMS = {
    "read-only": lambda cube, table: {"X": read_only(cube.values)},
    "samples last": lambda cube, table: {"X": np.moveaxis(cube.values, 0, -1), "sample_axis": -1.0},
    "list": lambda cube, table: {"X": list(cube.values)},
    "masked": lambda cube, table: {"X": np.ma.array(cube.values)},
    "frames": lambda cube, table: {
        "X": [each.to_pandas().iloc[:, :: -1 if i else 1] for i, each in enumerate(cube)]
    },
    "xarray": lambda cube, table: {
        "X": cube.transpose("gene", "id", "day"),
        "y": "status",
        "sample_axis": "id",
    },
    "long": lambda cube, table: {"X": long(table), "y": "status"},
    "long nullable": lambda cube, table: {
        "X": long(table.convert_dtypes()),
        "y": cube["status"].to_series()[::-1],
    },
    "long polars": lambda cube, table: {"X": long(pl.from_pandas(table)), "y": "status"},
    "multi-index": lambda cube, table: {"X": cube.to_series().unstack()},
    "text labels": lambda cube, table: {
        "y": pd.Series(cube["status"].values, index=range(80, 0, -1)).astype("string")
    },
    "reversed factor": lambda cube, table: {"y": pd.Categorical(cube["status"].values, categories=[1, 0])},
    "flags": lambda cube, table: {"y": pd.array(cube["status"].values == 1, dtype="boolean")},
    "dates": lambda cube, table: {"y": pd.to_datetime(cube["status"].values, unit="D")},
    "tuples": lambda cube, table: {"y": [("arm", code) for code in cube["status"].values.tolist()]},
    "mixed labels": lambda cube, table: {"y": [(1, "two")[code] for code in cube["status"].values]},
    "column": lambda cube, table: {"y": pd.DataFrame({"y": cube["status"].values + 0.5})},
    "whole floats": lambda cube, table: {"nfac": np.array([2.0]), "nrep": 5.0, "nfolds": 4.0},
}


@pytest.mark.parametrize("form", FORMS)
def test_form_gives_the_same_measures(run, cube, table, form):
    result = run(**FORMS[form](cube, table))

    assert_frame_equal(result.measures, run().measures)
    assert "accuracy" in repr(result)


def test_integer_arrays_and_memory_maps_work(run, data, tmp_path):
    counts = np.round(10 * data.X).astype(np.int16)
    np.save(tmp_path / "X.npy", counts.astype(float))

    assert_frame_equal(run(counts).measures, run(np.load(tmp_path / "X.npy", mmap_mode="r")).measures)


def test_axis_labels_reach_the_tables_and_name_constraints(run, table):
    result = run(long(table), "status", const={"day": "orthog"})
    days = (
        result.weights()
        .query("mode == 'day' and replication == 0")
        .pivot(index="level", columns="component", values="weight")
    )

    assert days.index.tolist() == DAYS
    assert days[1] @ days[2] == pytest.approx(0, abs=1e-8)
    assert set(result.congruence["mode"]) == {"gene", "day"}
    assert result.predictions["name"].tolist() == [f"s{i:02}" for i in result.predictions["sample"]]
    assert "congruence gene" in result.diagnostics()


def test_pca_labels_its_unfolded_cells(run, cube):
    result = run(cube, "status", model="pca", nrep=1)
    first = result.weights().query("component == 1").set_index("level")["weight"]
    train = cube[result.splits[0][0]]
    scores = result.replications[0].features[2].train[:, 0]

    assert set(result.congruence["mode"]) == {"gene x day"}
    slopes = [
        np.cov(train.sel(gene=gene, day=day), scores)[0, 1] / first[f"{gene}, {day}"]
        for gene in GENES
        for day in DAYS
    ]
    assert_allclose(slopes, slopes[0])


def test_absent_rows_of_a_long_table_are_missing_cells(run, cube, table):
    gappy = cube.copy()
    gappy[::3, 2, 1] = np.nan

    from_table = run(long(gappy.to_dataframe().reset_index().dropna()), "status", nrep=2)

    assert_frame_equal(from_table.measures, run(gappy, "status", nrep=2).measures)


def test_a_ragged_long_table_equals_its_slices():
    data = pyimp.simcpfa((2, 4, 40), model="parafac2", technical={"distE": {"sd": 0.1}}, random_state=0)
    frames = [
        pd.DataFrame(each, columns=list("pqrs")).assign(id=i, time=np.arange(len(each)) + i / 7, y=data.y[i])
        for i, each in enumerate(data.X)
    ]
    table = pyimp.LongTable(pd.concat(frames)[::-1], sample="id", modes="time", value=list("pqrs"))
    options = {"model": "parafac2", "nfac": 2, "method": "RDA", "nrep": 2}

    result = pyimp.cpfa(table, "y", **options)

    assert_frame_equal(result.measures, pyimp.cpfa(data.X, data.y, **options).measures)
    assert result.weights()["level"].unique().tolist() == list("pqrs")


def test_new_samples_are_matched_by_label(cube, table, data):
    z = pd.DataFrame({"age": np.arange(80.0), "dose": np.arange(80.0) % 7})
    tuned = pyimp.tunecpfa(cube, "status", z, nfac=2, method="RDA", random_state=0)
    expected = tuned.transform(data.X, z.to_numpy())

    assert_allclose(
        tuned.transform(cube.transpose("id", "day", "gene")[:, ::-1], z[["dose", "age"]]), expected
    )
    assert_allclose(tuned.transform(long(table.sort_values("id")), z), expected)
    with pytest.raises(ValueError, match="Sort it by its sample column"):
        tuned.transform(long(table), z)
    assert_array_equal(tuned.predict(cube[:1], z[:1]), tuned.predict(cube, z)[:1])
    with pytest.raises(ValueError, match=r"lacks the level\(s\) \[14\]"):
        tuned.predict(cube[:, :, :4], z)
    with pytest.raises(ValueError, match=r"covariates \['age', 'dose'\]"):
        tuned.predict(cube)


def test_duplicate_cells_are_named(run, table):
    repeated = pd.concat([table, table.query("id == 's07' and gene == 'gene c' and day == 3")])

    with pytest.raises(ValueError, match="'id': 's07', 'gene': 'gene c', 'day': 3"):
        run(long(repeated), "status")


def test_a_shape_over_text_levels_needs_their_order(run, table):
    ordered = table.astype({"gene": pd.CategoricalDtype(GENES[::-1])})

    weights = (
        run(long(ordered), "status", const={"gene": "moninc"}, nfac=1, nrep=1)
        .weights()
        .query("mode == 'gene'")
    )

    assert weights["level"].tolist() == GENES[::-1]
    assert weights["weight"].is_monotonic_increasing
    with pytest.raises(ValueError, match="levels of 'gene', which are text"):
        run(long(table), "status", const={"gene": "moninc"})


def test_ambiguous_orders_are_refused(run, cube, table, data):
    with pytest.raises(ValueError, match="order of y is ambiguous"):
        run(long(table), data.y)
    with pytest.raises(ValueError, match="different orders"):
        run(cube, cube["status"].to_series()[::-1], groups=np.arange(80))
    with pytest.raises(ValueError, match="mode 'day' of X must be distinct; 0 is repeated"):
        run(cube.assign_coords(day=[0, 0, 1, 2, 3]), "status")
    with pytest.raises(ValueError, match="LongTable"):
        run(table, "status")

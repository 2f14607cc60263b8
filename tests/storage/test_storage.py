import copy
import datetime
import decimal
import inspect
import io
import json
import os
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression

import pyimp
from pyimp.storage._schema import by_name
from pyimp.storage._types import FORMAT_VERSION, SCHEMAS
from tests.storage import examples


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("saved")


@pytest.fixture(scope="module")
def originals():
    inputs = examples.inputs()
    return examples.fitted(inputs), inputs


@pytest.fixture(scope="module")
def saved(originals, folder):
    pyimp.save(originals, folder / "all.pyimp")
    return folder / "all.pyimp"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rezip(contents, path, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return path


def holding(value, path, version=1):
    header = {"format": "pyimp", "version": version, "written_by": "9.1"}
    return rezip(
        {
            "pyimp.json": json.dumps(header | {"value": value}),
            "arrays/0": bytes(8),
        },
        path,
    )


def test_loaded_objects_predict_and_report_exactly_as_before(originals, saved):
    loaded = pyimp.load(saved)
    before, after = examples.answers(*originals), examples.answers(*loaded)

    for name, expected in before.items():
        assert_array_equal(after[name], expected, err_msg=name)
    assert repr(loaded[0]) == repr(originals[0])
    for ask in (lambda it: it.measures, lambda it: it.diagnostics(), lambda it: it.outliers()):
        for name in ("cpfa", "regression"):
            pd.testing.assert_frame_equal(ask(loaded[0][name]), ask(originals[0][name]), check_exact=True)
    for name, ask in {
        "regression": lambda it: pyimp.pficpfa(it, random_state=1).importances,
        "regressor": lambda it: it.predict(originals[1]["cube"].X),
    }.items():
        assert_array_equal(ask(loaded[0][name]), ask(originals[0][name]))
    for options in ({}, {"type": "conditional", "conditional_model": "rf"}):
        tables = [
            pyimp.pficpfa(each[0]["cpfa"], random_state=1, **options).to_frame()
            for each in (loaded, originals)
        ]
        pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_the_examples_hold_every_class_and_saving_again_changes_nothing(saved, folder):
    pyimp.save(pyimp.load(saved), folder / "again.pyimp")

    assert set(re.findall(r'"object":\["([\w.]+)"', members(saved)["pyimp.json"].decode())) == set(SCHEMAS)
    assert members(folder / "again.pyimp") == members(saved)


def test_a_file_names_its_format_and_the_release_that_wrote_it(saved):
    document = json.loads(members(saved)["pyimp.json"])

    assert (document["version"], document["written_by"]) == (2, pyimp.__version__)


@pytest.mark.parametrize("name", SCHEMAS)
def test_each_class_has_the_fields_of_its_schema(name):
    """If this fails, change the schema and the migration along with the class."""
    schema = SCHEMAS[name]

    assert set(inspect.signature(schema.cls).parameters) == set(by_name(schema.fields))


def test_an_object_that_departs_from_its_schema_is_not_saved(originals, tmp_path):
    model = copy.copy(originals[0]["pca"])
    model.centre_ = vars(model).pop("mean_")

    with pytest.raises(TypeError, match=r"list\[0\] lacks .*'mean_'.* unknown .*'centre_'"):
        pyimp.save([model], tmp_path / "model.pyimp")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"mean_":', '"centre_":', r"pca lacks the field.*'mean_'.*unknown field.*'centre_'"),
        ('"n_iter_":1,', "", r"pca lacks the field.*'n_iter_'"),
        ('"n_iter_":1,', '"n_iter_":1,"more_":1,', r"pca has the unknown field.*'more_'"),
        ('"n_iter_":1,', '"n_iter_":"1",', r"pca has the wrong kind of value in .'n_iter_'"),
        ('"tuple":["A"]', '"tuple":[0]', r"wrong kind of value in .'shared_modes_'"),
        ('"<f8"', '"<i8"', r"wrong kind of value in .'weights_', 'mean_'"),
    ],
)
def test_a_file_that_departs_from_its_schema_is_refused(originals, tmp_path, old, new, message):
    pyimp.save(originals[0]["pca"], tmp_path / "good")
    contents = members(tmp_path / "good")
    contents["pyimp.json"] = contents["pyimp.json"].decode().replace(old, new)

    with pytest.raises(ValueError, match=message):
        pyimp.load(rezip(contents, tmp_path / "bad"))


def test_results_inside_frames_and_arrays_come_back(originals, tmp_path):
    model = originals[0]["pca"]
    pyimp.save([pd.DataFrame({"model": [model]}), np.array([model])], tmp_path / "models.pyimp")

    frame, array = pyimp.load(tmp_path / "models.pyimp")

    assert frame["model"][0].r2_ == array[0].r2_ == model.r2_


@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        [1, "two"],
        [("a", 1), ("b", np.inf)],
        [b"\x00a", b"\xff"],
        [decimal.Decimal("0.1"), decimal.Decimal(2)],
        [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
        pd.date_range("2020-01-01", periods=2),
        pd.date_range("2020-01-01", periods=2, tz="Europe/Paris"),
        pd.to_timedelta([1, 2], unit="D"),
        pd.period_range("2020-01", periods=2, freq="M"),
        pd.cut([1, 9], [0, 5, 10]),
    ],
    ids=lambda labels: type(labels[1]).__name__,
)
def test_labels_of_any_type_come_back(labels, folder):
    y = list(labels) * 10
    result = pyimp.cpfa(np.arange(40).reshape(20, 2) % 7, y, model="pca", method="RDA", nfolds=2, nrep=1)
    pyimp.save([result, list(labels), pyimp.cpm(y, y)], folder / "labels.pyimp")

    loaded, same, scores = pyimp.load(folder / "labels.pyimp")

    pd.testing.assert_frame_equal(loaded.predictions, result.predictions)
    pd.testing.assert_frame_equal(scores.cm, pyimp.cpm(y, y).cm)
    assert same == list(labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"method": LogisticRegression()},
            r"classifiers\[1\]\['LogisticRegression'\].estimator is LogisticRegression",
        ),
        ({"method": "RDA", "preprocess": np.tanh}, r"preprocessor.steps\[0\] is FunctionTransformer"),
    ],
)
def test_a_users_own_estimator_is_refused_by_name(originals, tmp_path, options, message):
    cube = originals[1]["cube"]

    with pytest.raises(TypeError, match=message):
        pyimp.save(pyimp.cpfa(cube.X, cube.y, nrep=1, **options), tmp_path / "result.pyimp")
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    pyimp.save([1], tmp_path / "result.pyimp")
    monkeypatch.setattr(os, "fsync", full_disk)

    with pytest.raises(OSError, match="No space"):
        pyimp.save([2], tmp_path / "result.pyimp")
    assert [pyimp.load(each) for each in tmp_path.iterdir()] == [[1]]


def test_a_newer_format_is_refused(tmp_path):
    with pytest.raises(ValueError, match=rf"format version {FORMAT_VERSION + 1}.*Upgrade pyimp to 9\.1"):
        pyimp.load(holding({"unknown": []}, tmp_path / "new", version=FORMAT_VERSION + 1))


@pytest.mark.parametrize(
    "value",
    [
        {"object": ["os.system", {}]},
        {"object": ["classifiers.RDA", {"predict": 1}]},
        {"array": [0, "O", [1], False]},
        {"array": [0, "<f8", [10**12], False]},
        {"array": [0, "<U0", [10**12], False]},
        [{"array": [0, "<f8", [1], False]}] * 2,
        {"bytes": [10**12]},
        {"objects": [[10**12], [1]]},
    ],
    ids=str,
)
def test_files_that_ask_for_code_or_for_too_much_are_refused(tmp_path, value):
    with pytest.raises(ValueError, match="is damaged"):
        pyimp.load(holding(value, tmp_path / "bad"))


def test_compressed_deeply_nested_and_foreign_files_are_refused(saved, tmp_path):
    np.savez(tmp_path / "arrays.npz", np.ones(3))
    deep = rezip({"pyimp.json": "[" * 10**5 + "]" * 10**5}, tmp_path / "deep")

    for path in (
        rezip(members(saved), tmp_path / "bomb", zipfile.ZIP_DEFLATED),
        deep,
        tmp_path / "arrays.npz",
    ):
        with pytest.raises(ValueError, match="is damaged"):
            pyimp.load(path)


@pytest.fixture(scope="module")
def small(originals, folder):
    pyimp.save(originals[0]["sca"], folder / "small.pyimp")
    return folder / "small.pyimp"


@settings(max_examples=300)
@given(st.data())
def test_damaged_bytes_are_refused_or_change_nothing(originals, small, folder, data):
    content, frame = bytearray(small.read_bytes()), originals[1]["frame"]
    start = data.draw(st.integers(0, len(content) - 1))
    content[start : start + data.draw(st.sampled_from([1, 4, 100, 10**6]))] = data.draw(st.binary(max_size=4))
    (folder / "damaged").write_bytes(content)

    try:
        outcome = pyimp.load(folder / "damaged").predict(frame).tolist()
    except ValueError as error:
        outcome = "is damaged" in str(error)
    assert outcome is True or outcome == originals[0]["sca"].predict(frame).tolist()


@settings(max_examples=150)
@given(st.data())
def test_rewritten_json_is_refused_or_loads(saved, folder, data):
    contents = members(saved)
    text = contents["pyimp.json"].decode()
    token = data.draw(st.sampled_from(list(re.finditer(r'"[^"]*"|-?\d+|null|true|false', text))))
    other = data.draw(st.sampled_from(["null", "-1", "1e400", "10000000000000", '"dict"', '"O"', "[]", "{}"]))
    contents["pyimp.json"] = text[: token.start()] + other + text[token.end() :]
    (folder / "rewritten").write_bytes(rezip(contents, io.BytesIO()).getvalue())

    try:
        outcome = type(pyimp.load(folder / "rewritten")) is tuple
    except ValueError as error:
        outcome = bool(re.search("is damaged|Upgrade pyimp", str(error)))
    assert outcome

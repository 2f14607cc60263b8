"""Models and data as people hold them, and the errors for bad input."""

import threading
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC

from pyimp.permutation import CustomLoss, permutation_importance
from pyimp.stepwise import SCE, SCEClassifier
from tests.permutation.support import by_definition, classification, regression

X, Y = regression()
LABELS = np.where(Y > 0, "yes", "no")
FRAME = pd.DataFrame(X, columns=list("abcd"))
LINEAR, LOGISTIC = LinearRegression().fit(X, Y), LogisticRegression().fit(X, LABELS)


def importances(*arguments, **options):
    return permutation_importance(*arguments, random_state=0, **options).importances


def mixed_frame():
    return pd.DataFrame(
        {
            "number": X[:, 0].astype(np.float32),
            "grade": pd.Categorical(np.where(X[:, 1] > 0, "low", "high"), ["low", "unused", "high"], True),
            "text": pd.array(np.where(X[:, 2] > 0, "u", "v"), dtype="string"),
            "count": pd.array([None, *range(199)], dtype="Int16"),
            "flag": X[:, 3] > 0,
            "id": 2**62 + np.arange(200),
            "day": pd.date_range("2020", periods=200, tz="UTC"),
            "object": np.array([1, "a"] * 100, dtype=object),
        },
        index=np.arange(200)[::-1],
    )


def test_a_reversed_index_and_every_dtype_reach_the_model_unchanged():
    frame = mixed_frame()

    def model(data):
        assert data.dtypes.equals(frame.dtypes)
        parts = [data.number, data.grade == "low", data.text == "u", data["count"].isna(), data.flag]
        parts += [data.id % 2, data.day.dt.day / 9, data.object == 1]
        return np.sum([part.to_numpy(float) for part in parts], axis=0)

    expected = by_definition(lambda data: np.mean((model(data) - Y) ** 2), frame, 3)
    assert_allclose(importances(model, frame, pd.Series(Y, frame.index), n_repeats=3), expected, atol=1e-13)
    assert frame.equals(mixed_frame())


@pytest.mark.parametrize("conditional", [None, "ridge"])
def test_polars_and_object_arrays_give_what_pandas_gives(conditional):
    pl = pytest.importorskip("polars")
    frame = mixed_frame()[["number", "grade", "text", "flag"]].astype({"number": float})
    polar = pl.from_pandas(frame).with_columns(pl.col("flag").cast(pl.Int8))
    encode = make_column_transformer((OneHotEncoder(), [1, 2]), remainder=StandardScaler())
    results = [
        importances(make_pipeline(encode, LinearRegression()).fit(data, Y), data, Y, conditional=conditional)
        for data in (frame, polar, frame.to_numpy(object))
    ]
    assert_allclose(results[1], results[0], atol=1e-10)
    assert_allclose(results[2], results[0], atol=1e-10)


def test_polars_keeps_its_schema_and_nulls():
    pl = pytest.importorskip("polars")
    frame = pl.from_pandas(mixed_frame().drop(columns="object")).with_columns(y=pl.Series(Y))

    def model(data):
        assert data.schema == frame.drop("y").schema
        return data["count"].is_null().cast(float) + data["id"] % 2

    result = permutation_importance(model, frame, "y")
    assert [name for name, rises in zip(result.features, result.importances, strict=True) if rises.any()] == [
        "count",
        "id",
    ]


def test_response_weights_and_groups_can_be_columns_in_any_order():
    model = LinearRegression().fit(FRAME, Y)
    wide = FRAME.assign(y=Y, w=np.arange(200), note="text", g=np.arange(200) // 2).iloc[:, ::-1]
    expected = importances(LINEAR, X, Y, sample_weight=np.arange(200))
    assert_allclose(importances(model, wide, "y", sample_weight="w", groups="g"), expected)
    assert_allclose(
        importances(lambda d: model.predict(d), FRAME.assign(y=Y, w=range(200)), "y", sample_weight="w"),
        expected,
    )


def test_integer_column_labels_are_labels():
    frame = pd.DataFrame(X[:, :3], columns=[2, 0, 1])
    result = permutation_importance(lambda data: 2 * data[2], frame, 2 * X[:, 0], random_state=0)
    assert result.to_frame().name.tolist() == [2, 0, 1]
    assert result.importances.any(axis=1).tolist() == [True, False, False]
    assert_array_equal(
        importances(lambda data: 2 * data[2], frame, 2 * X[:, 0], features=[2]), result.importances[:1]
    )
    model = LinearRegression().fit(frame, Y)
    assert_allclose(
        importances(model, frame, Y), by_definition(lambda d: np.mean((model.predict(d) - Y) ** 2), frame)
    )


@pytest.mark.parametrize("name", ["xgboost.XGBRegressor", "lightgbm.LGBMRegressor"])
@pytest.mark.parametrize("labels", [["a b", "c", "d", "e"], [2, 0, 1, 3]])
def test_boosters_find_the_columns_that_they_renamed(name, labels):
    package, kind = name.split(".")
    frame = pd.DataFrame(X, columns=labels)
    model = getattr(pytest.importorskip(package), kind)(n_estimators=3, n_jobs=1, verbosity=0).fit(frame, Y)
    expected = by_definition(lambda data: np.mean((model.predict(data) - Y) ** 2), frame, 2)
    assert_allclose(importances(model, frame.iloc[:, ::-1], Y, n_repeats=2), expected, atol=1e-6)


@pytest.mark.parametrize(
    "features", [["b", "d"], [1, 3], [1.0, 3.0], np.array([False, True, False, True]), pd.Index(["b", "d"])]
)
def test_a_subset_by_name_position_or_mask_keeps_its_values(features):
    model = LinearRegression().fit(FRAME, Y)
    result = permutation_importance(model, FRAME, Y, features=features, random_state=0)
    assert result.features == ("b", "d")
    assert_array_equal(result.importances, importances(model, FRAME, Y)[[1, 3]])


@pytest.mark.parametrize("conditional", [None, "ridge", "forest"])
def test_one_hot_columns_as_a_group_still_sum_to_one(conditional):
    data = np.column_stack([X[:, 0], np.eye(3)[X[:, 1:].argmax(axis=1)]])

    def model(data):
        assert np.all(data[:, 1:].sum(axis=1) == 1)
        assert np.isin(data[:, 1:], [0, 1]).all()
        return data @ [1, 0, 2, 4]

    result = permutation_importance(
        model, data, model(data), feature_groups={"kind": [1, 2, 3]}, conditional=conditional
    )
    assert result.features == ("kind", "x0")
    assert result.importances[0].min() > 3


@pytest.mark.parametrize("convert", [np.asfortranarray, np.int8, np.ndarray.tolist, np.ma.masked_invalid])
@pytest.mark.parametrize(
    "model", [LINEAR, KNeighborsRegressor().fit(X, Y), RandomForestRegressor(3).fit(X, Y)]
)
def test_any_array_layout_gives_the_same_result(model, convert):
    whole = np.round(3 * X)
    for conditional in (None, "ridge"):
        options = {"conditional": conditional, "n_repeats": 2}
        assert_allclose(
            importances(model, convert(whole), Y, **options), importances(model, whole, Y, **options)
        )


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_rows_stay_sparse(kind):
    counts = np.maximum(0, np.round(X)).astype(int)
    model = MultinomialNB().fit(counts, LABELS)

    def probabilities(data):
        assert sparse.issparse(data)
        return model.predict_proba(data)

    options = {"loss": "hinge", "feature_groups": [[0, 1]], "features": [0, 2]}
    assert_allclose(
        importances(probabilities, kind(counts), LABELS, **options),
        importances(model, counts, LABELS, **options),
        atol=1e-14,
    )


@pytest.mark.parametrize(
    ("function", "loss"),
    [
        (LOGISTIC.predict, "classifcost"),
        (LOGISTIC.predict_proba, "logit"),
        (lambda X: LOGISTIC.predict_proba(X)[:, 1], "logit"),
        (lambda X: pd.DataFrame(LOGISTIC.predict_proba(X)[:, ::-1], columns=["yes", "no"]), "roc_auc"),
        (LOGISTIC.decision_function, "roc_auc"),
    ],
)
def test_functions_may_return_labels_probabilities_or_scores(function, loss):
    options = {"loss": ["classiferror", loss], "n_repeats": 2, "random_state": 0}
    result, expected = (permutation_importance(each, X, LABELS, **options) for each in (function, LOGISTIC))
    assert_allclose(result.importances, expected.importances, atol=1e-14)
    assert_allclose(result[loss].importances, expected[loss].importances, atol=1e-14)


@pytest.mark.parametrize(
    ("function", "y", "loss"),
    [
        (lambda X: X[:, 0], Y, "mse"),
        (lambda X: np.exp(X[:, 0]), np.arange(200) % 5, "mse"),
        (lambda X: X[:, :2], X[:, 1:3], "mse"),
        (lambda X: X[:, 0] > 0, Y > 0, "classifcost"),
        (lambda X: X[:, :3].argmax(axis=1), np.arange(200.0) % 3, "classifcost"),
        (lambda X: 1 / (1 + np.exp(-X[:, 0])), 1 * (Y > 0), "classifcost"),
    ],
)
def test_a_functions_default_loss_follows_what_it_returns(function, y, loss):
    assert permutation_importance(function, X, y).loss == loss


def test_a_function_with_an_absent_class_is_told_its_classes():
    data, y = classification(n_classes=3)
    model, rows = LogisticRegression().fit(data, y), y != 1
    with pytest.raises(ValueError, match="classes="):
        permutation_importance(model.predict_proba, data[rows], y[rows])
    expected = importances(model, data[rows], y[rows])
    assert_array_equal(importances(model.predict_proba, data[rows], y[rows], classes=[0, 1, 2]), expected)


@pytest.mark.parametrize(
    "function", [lambda X: X[:, 0] + Y, lambda X: X[:, 0] - X[:, 0].min(), lambda X: X[:, 0].cumsum()]
)
def test_a_model_whose_rows_depend_on_each_other_sees_whole_copies(function):
    result = permutation_importance(function, X, Y, random_state=0)
    assert result.evaluator == "copies"
    assert_allclose(
        result.importances, by_definition(lambda X: np.mean((function(X) - Y) ** 2), X), atol=1e-10
    )


def test_a_model_that_overwrites_its_input_harms_nothing():
    data, options = X.copy(), {"loss": ["classiferror", "hinge"], "random_state": 0}
    careless, careful = (
        permutation_importance(
            make_pipeline(StandardScaler(copy=copy), KNeighborsClassifier()).fit(X + 1, LABELS),
            data,
            LABELS,
            **options,
        )
        for copy in (False, True)
    )
    assert_array_equal(data, X)
    assert careless.to_frame().equals(careful.to_frame())


def test_a_foreign_classifier_is_called_with_frames_on_the_main_thread():
    class Foreign:
        classes_ = ("yes", "no")

        def predict_proba(self, frame):
            assert threading.current_thread() is threading.main_thread()
            return LOGISTIC.predict_proba(frame[list("abcd")].to_numpy())[:, ::-1]

        def predict(self, frame):
            return [self.classes_[code] for code in self.predict_proba(frame).argmax(axis=1)]

    result = permutation_importance(
        Foreign(), FRAME, LABELS, loss=["classifcost", "roc_auc"], n_repeats=2, random_state=0
    )
    assert_allclose(
        result.per_class[..., ::-1],
        permutation_importance(LOGISTIC, X, LABELS, n_repeats=2, random_state=0).per_class,
    )
    assert result["roc_auc"].baseline == pytest.approx(roc_auc_score(LABELS, LOGISTIC.decision_function(X)))


def test_pyimp_models_supply_their_rows_and_match_responses_by_name():
    responses = pd.DataFrame({"flow": Y, "depth": 9 * X[:, 3]})
    model = SCE(n_estimators=3, random_state=0).fit(FRAME, responses)
    expected = importances(model, FRAME, responses)
    assert_array_equal(importances(model), expected)
    assert_array_equal(importances(model, FRAME, responses[["depth", "flow"]]), expected)
    assert_array_equal(importances(model, FRAME.join(responses)), expected)
    classifier = SCEClassifier(n_estimators=3, random_state=0).fit(X, LABELS)
    assert_array_equal(importances(classifier), importances(classifier, X, LABELS))


@pytest.mark.parametrize("conditional", [None, "forest"])
@pytest.mark.parametrize(
    "model",
    [
        LINEAR,
        RandomForestRegressor(3).fit(*regression(seed=1)),
        make_pipeline(PolynomialFeatures(), LinearRegression()).fit(X, Y),
    ],
)
def test_results_are_identical_for_any_n_jobs(model, conditional):
    data = X.copy()
    data.flags.writeable = False
    first, *others = (
        permutation_importance(model, data, Y, conditional=conditional, random_state=0, n_jobs=n_jobs).test()
        for n_jobs in (None, 2, 3)
    )
    assert all(first.equals(other) for other in others)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_a_large_frame_works_with_two_workers(backend):
    data, y = regression(140_000, 3)  # Its columns are large enough for joblib to share them read-only.
    frame = pd.DataFrame(data).assign(kind=pd.Categorical(y > 0)).rename(columns=str)
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough"), LinearRegression()
    )
    model.fit(frame, y)
    with joblib.parallel_config(backend=backend):
        spread = importances(model, frame, y, n_repeats=1, n_jobs=2)
    assert_array_equal(spread, importances(model, frame, y, n_repeats=1))


def test_a_cluster_receives_the_data_once():
    distributed = pytest.importorskip("distributed")
    model = make_pipeline(PolynomialFeatures(), LinearRegression()).fit(X, Y)
    data, y = regression(2000)
    settings = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "dashboard_address": None}
    with distributed.Client(host="127.0.0.1", protocol="tcp://", **settings) as client:
        scatter, sent = client.scatter, []
        client.scatter = lambda value, **options: sent.append(value) or scatter(value, **options)
        with joblib.parallel_config(backend="dask"):
            spread = importances(model, data, y, n_jobs=2)
    assert [type(each).__name__ for each in sent].count("Job") == 1
    assert_array_equal(spread, importances(model, data, y))


@pytest.mark.parametrize("kind", ["linear", "trees", "stacked", "conditional"])
def test_extra_memory_stays_under_twice_the_input(kind):
    data, y = regression(100_000, 50)
    model = (RandomForestRegressor(2) if kind == "trees" else LinearRegression()).fit(*regression(60, 50, 1))
    options = {
        "conditional": "ridge" if kind == "conditional" else None,
        "n_repeats": 2,
        "features": range(8),
    }
    permutation_importance(model, data[:200], y[:200], **options)
    tracemalloc.start()
    permutation_importance(model.predict if kind == "stacked" else model, data, y, **options).test(
        correction=None
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * data.nbytes


def test_the_global_random_state_is_untouched():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    permutation_importance(LINEAR, X, Y, conditional=RandomForestRegressor(1), n_repeats=1)
    assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((LinearRegression(), X, Y), {}, "not fitted"),
        ((make_pipeline(LinearRegression()), X, Y), {}, "not fitted"),
        ((LinearRegression, X, Y), {}, "fitted instance"),
        (("model", X, Y), {}, "predict method"),
        ((LINEAR,), {}, "does not keep its training rows"),
        ((LINEAR, X), {}, "y is needed"),
        ((LINEAR, X, Y[1:]), {}, "200 rows but y has 199"),
        ((LINEAR, X[:, :3], Y), {}, "3 feature columns"),
        ((LINEAR, X[:1], Y[:1]), {}, "at least 2 rows"),
        ((LINEAR, X[:, 0], Y), {}, r"must be a table .* \(200,\)"),
        ((LINEAR, X, LABELS), {}, "not numeric"),
        ((LINEAR, X, X[:, :2]), {}, "2 response"),
        ((LINEAR, X, "y"), {}, "no column"),
        ((LINEAR, FRAME, pd.Series(Y)[::-1]), {}, "different orders"),
        ((LinearRegression().fit(FRAME, Y), FRAME[["a", "b"]], Y), {}, r"lacks the column\(s\) \['c', 'd'\]"),
        ((LOGISTIC, X, np.where(Y > 0, "yes", "maybe")), {}, r"unknown label\(s\) \['maybe'\]"),
        ((KNeighborsClassifier().fit(X, X > 0), X, X[:, :3] > 0), {}, r"3 label\(s\) for each row; 4"),
        ((lambda X: X[:5, 0], X, Y), {}, r"shape \(5,\) for 200 rows"),
        ((lambda X: np.where(X[:, 0] > 2, np.nan, 1), X, Y), {}, "predicts NaN"),
        ((LINEAR, X, Y), {"features": ["x0", "age"]}, r"features holds \['age'\]"),
        ((LINEAR, X, Y), {"features": [4]}, r"features holds \[4\]"),
        ((LINEAR, X, Y), {"features": [0, "x0"]}, "repeated"),
        ((LINEAR, X, Y), {"features": [True, False]}, "needs 4 entries"),
        ((LINEAR, X, Y), {"features": []}, "No feature"),
        ((LINEAR, X, Y), {"feature_groups": {"g": []}}, "empty group"),
        ((LINEAR, X, Y), {"sample_weight": Y}, "negative"),
        ((LINEAR, X, Y), {"sample_weight": 0 * Y}, "0 for every row"),
        ((LINEAR, X, Y), {"n_repeats": 0}, "n_repeats"),
        ((LINEAR, X, Y), {"prior": "uniform"}, "gives each row one class"),
        ((LINEAR, X, Y), {"loss": "mze"}, "'mze' is unknown"),
        ((LINEAR, X, Y), {"loss": lambda a, b, c: 0}, "Say how"),
        ((LINEAR, X, Y), {"loss": "hinge"}, "needs class probabilities or scores"),
        ((LINEAR, X, Y), {"loss": "roc_auc"}, "needs class"),
        ((LINEAR, X, Y), {"loss": "f1"}, "cannot judge this model's values"),
        ((LINEAR, X, Y), {"loss": "epsiloninsensitive"}, "support vector"),
        ((LINEAR, X, Y), {"loss": CustomLoss(lambda y, f, W: y - f, "regression")}, "one number"),
        ((LINEAR, X, Y), {"prediction_for_missing": "zero"}, "prediction_for_missing"),
        ((LINEAR, X, Y), {"conditional": "yes"}, "conditional"),
        ((LINEAR, X, Y), {"conditional": LogisticRegression()}, "a feature is numeric"),
        ((LINEAR, sparse.csr_array(X), Y), {"conditional": "ridge"}, "cannot be sparse"),
        ((LINEAR, X, Y), {"conditional": "ridge", "X_train": X[:, :2]}, "X_train has 2 columns"),
        ((LOGISTIC, X, LABELS), {"loss": "mse"}, "needs numeric predictions"),
        ((SVC().fit(X, LABELS), X, LABELS), {"loss": "mincost"}, "predict_proba"),
        ((LOGISTIC, X, LABELS), {"cost": [[0, 1]]}, "cost must hold"),
        ((LOGISTIC, X, LABELS), {"cost": 1 - np.eye(2), "loss": "hinge"}, "uses cost"),
        ((LOGISTIC, X, LABELS), {"prior": {"yes": 1, "perhaps": 1}}, "perhaps"),
        ((LOGISTIC, X, LABELS), {"prior": [2, -1]}, "negative"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        permutation_importance(*arguments, **options)


def test_an_impossible_request_is_refused_with_its_size():
    with pytest.raises(MemoryError, match="GB"):
        permutation_importance(LINEAR, X, Y, n_repeats=10**12)


@given(st.integers(0, 1000), st.sets(st.sampled_from(["y", "sample_weight", "groups", "y_train", "columns"])))
def test_reordering_labelled_inputs_changes_nothing(seed, moved):
    rng, frame = np.random.default_rng(seed), FRAME.set_axis([f"row {each}" for each in range(200)])
    test, train = frame[:100], frame[100:]
    inputs = {
        "y": pd.Series(Y[:100], test.index),
        "sample_weight": np.exp(test.a),
        "groups": pd.Series(np.arange(100) // 2, test.index),
        "y_train": pd.Series(Y[100:], train.index),
    }
    model, options = (
        LinearRegression().fit(train, Y[100:]),
        {"conditional": True, "features": ["a"], "random_state": 0},
    )
    expected = permutation_importance(model, test, X_train=train, **inputs, **options).test()
    inputs = {
        name: each.sample(frac=1, random_state=rng) if name in moved else each
        for name, each in inputs.items()
    }
    if "columns" in moved:
        test, train = (each.sample(frac=1, axis=1, random_state=rng) for each in (test, train))
    pd.testing.assert_frame_equal(
        permutation_importance(model, test, X_train=train, **inputs, **options).test(), expected
    )

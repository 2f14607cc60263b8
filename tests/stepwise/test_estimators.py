"""The estimators as users meet them: the scikit-learn contract, the ensemble's tables, and bad input."""

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from pyimp.stepwise import SCA, SCE, SCEClassifier, wilks_importance
from pyimp.stepwise._ensemble import tree_weights
from tests.stepwise.support import Case, assert_same_cuts, simulated

X, y = simulated()
FRAME = pd.DataFrame(X, columns=["rain", "snow", "wind", "sun"])


def ensemble(**options):
    return SCE(**{"n_estimators": 12, "random_state": 0} | options)


@parametrize_with_checks([SCA(), ensemble(), ensemble(r_compatible=True), SCEClassifier(n_estimators=12)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("scores", "weights"),
    [
        ([0.81, 0.51], [1, 0]),
        ([0.5, 10 / 11, 1000 / 1001, -1, np.nan], [0, 0.25, 0.75, 0, 0]),
        ([0.7, 0.7, 0], [0.5, 0.5, 0]),
        ([-1, np.nan, 1e-17, 0], [0.25] * 4),
        ([1, 0.999999], [0.5, 0.5]),
    ],
)
def test_rs_weights_follow_the_log_odds_of_the_scores(scores, weights):
    assert_allclose(tree_weights(np.array(scores)), weights, atol=1e-12)


def test_scores_are_r2_on_the_rows_left_out_ignoring_a_constant_response():
    model = ensemble().fit(X, np.column_stack([np.full(len(y), 0.1), y]))

    for tree, score in enumerate(model.oob_scores_):
        rows = np.setdiff1d(np.arange(len(y)), model.bootstrap(tree))
        predicted = model.trees_.select(tree, tree + 1).weighted_sum(np.ones(1)).predict(X[rows])
        assert score == pytest.approx(r2_score(y[rows], predicted[:, 1]))


def test_rows_that_no_weighted_tree_left_out_are_nan_in_place():
    model = ensemble(n_estimators=5).fit(X[:60], y[:60])
    always_drawn = np.all(
        [np.isin(range(60), model.bootstrap(tree)) for tree in np.flatnonzero(model.weights_)], axis=0
    )

    assert 0 < always_drawn.sum() < 60
    assert_array_equal(np.isnan(model.oob_prediction_), always_drawn)


@pytest.mark.parametrize(("max_features", "count"), [(1, 1), (1.0, 4), (0.5, 2), (0.01, 1), (3, 3), (3.0, 3)])
def test_max_features_is_a_count_or_a_fraction(max_features, count):
    model = ensemble(max_features=max_features).fit(X, y)

    assert model.tree_features_.shape == (12, count)
    for tree, columns in enumerate(model.tree_features_):
        assert set(model.trees_.select(tree, tree + 1).nodes.feature) <= {-1, *columns}


@pytest.mark.parametrize("r_compatible", [False, True])
def test_calls_that_fail_in_r_give_ordinary_results(r_compatible):
    single = ensemble(n_estimators=1, max_features=1, r_compatible=r_compatible).fit(X, y)
    uncut = ensemble(r_compatible=r_compatible).fit(X, np.full(len(y), 3.0))

    assert single.predict(X[:1]).shape == (1,)
    assert_allclose(uncut.predict(X), 3)
    assert_array_equal(wilks_importance(uncut).importances, 0)
    assert_array_equal(wilks_importance(uncut, oob_weight=False).importances, 0)
    assert_array_equal(
        ensemble(min_samples=1, r_compatible=r_compatible).fit(X[:1], y[:1]).oob_prediction_, np.nan
    )


@pytest.mark.parametrize("r_compatible", [False, True])
def test_the_result_does_not_depend_on_n_jobs(r_compatible):
    serial, parallel = (
        ensemble(n_estimators=60, n_jobs=n, r_compatible=r_compatible).fit(X, y) for n in (1, 2)
    )

    assert_same_cuts(parallel, serial)
    assert_array_equal(parallel.predict(X), serial.predict(X))


def test_workers_in_other_processes_give_the_same_result():
    serial = ensemble(n_estimators=30).fit(X, y)
    with joblib.parallel_config(backend="loky", max_nbytes=100):
        spread = ensemble(n_estimators=30, n_jobs=2).fit(X, y)

    assert_array_equal(spread.predict(X), serial.predict(X))


def test_a_seed_gives_the_same_model_in_any_column_order_and_units():
    first, second = ensemble().fit(FRAME, y), ensemble().fit(1e-9 * FRAME.iloc[:, ::-1], y)

    assert_array_equal(second.predict(1e-9 * FRAME), first.predict(FRAME))
    assert_allclose(second.feature_importances_[::-1], first.feature_importances_)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X, y: (np.asfortranarray(X), y.tolist()),
        lambda X, y: (np.broadcast_to(X, X.shape), np.broadcast_to(y, y.shape)),
        lambda X, y: (pd.DataFrame(X, dtype="Float64")[::-1][::-1], pd.Series(y, dtype="Float64", name=0)),
        lambda X, y: (pl.DataFrame(X), pl.Series(y)),
    ],
)
def test_any_container_gives_the_same_model(convert):
    assert_array_equal(ensemble().fit(*convert(X, y)).predict(X), ensemble().fit(X, y).predict(X))


def test_the_model_keeps_its_own_copy_of_the_data():
    mine, responses = X.copy(), y.copy()
    model = ensemble().fit(mine, responses)
    before = model.oob_prediction_
    mine[:], responses[:] = 0, 0

    assert_array_equal(model.oob_prediction_, before)
    assert_array_equal(model.y_train_, y)


@pytest.mark.parametrize("model", [SCA(), ensemble()])
def test_prediction_matches_columns_by_name_and_keeps_the_rows(model):
    expected = model.fit(FRAME, y).predict(FRAME)

    assert_array_equal(model.predict(FRAME.iloc[::-1, ::-1].assign(note="dry")), expected[::-1])
    assert_array_equal(model.tree_sum().predict(X)[:, 0], expected)
    with pytest.raises(ValueError, match=r"lacks the column.*'wind'"):
        model.predict(FRAME.drop(columns="wind"))
    with pytest.raises(ValueError, match="'snow' holds infinity"):
        model.predict(FRAME.assign(snow=np.inf))


@pytest.mark.parametrize("model", [SCA(), ensemble()])
@pytest.mark.parametrize(
    ("table", "responses", "message"),
    [
        (FRAME.assign(sun=np.inf), y, "X column 'sun' holds infinity"),
        (FRAME.assign(site="north"), y, "X column 'site' is not numeric"),
        (FRAME, pd.Series(y, name="flow").shift(), "y column 'flow' holds NaN"),
        (FRAME, pd.DataFrame({"flow": y, "grade": "high"}), "y column 'grade' is not numeric"),
        (FRAME[:1], y[:1], "1 sample.*min_samples=[35]"),
        (FRAME, y[1:], "120 rows but y has 119"),
        (FRAME, pd.Series(y)[::-1], "different orders"),
    ],
)
def test_bad_data_is_refused_by_name(model, table, responses, message):
    with pytest.raises(ValueError, match=message):
        model.fit(table, responses)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("alpha", 0), ("alpha", 1), ("min_samples", 0), ("resolution", 0), ("n_estimators", 0)],
        *[("max_features", 0), ("max_features", 5), ("max_features", 2.5), ("r_compatible", "no")],
        *[("node_features", 0), ("node_features", 5), ("time_order", "yes")],
    ],
)
def test_bad_options_are_refused_by_name(name, value):
    with pytest.raises(ValueError, match=f"{name}.*got {value!r}"):
        ensemble(**{name: value}).fit(X, y)


def test_trees_that_cannot_fit_in_memory_are_refused():
    with pytest.raises(MemoryError, match=r"GB.*n_estimators"):
        ensemble(n_estimators=10**12).fit(X, y)


def test_node_table_and_summary_describe_the_tree():
    model = Case("sca_single").fit()
    table = model.node_table()

    assert table["kind"].value_counts().to_dict() == {"cut": 20, "merge": 18, "leaf": 12}
    assert table.loc[0, ["rows", "feature", "threshold"]].tolist() == [200, "x1", 0.5443631]
    assert "12 leaves, 20 cuts, 9 merges" in repr(model.summary())
    assert ensemble().fit(X, y).summary().to_frame()["weight"].sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="below 1; got 1"):
        model.node_table(1)


@pytest.mark.parametrize(("name", "least"), [("sca_streamflow10", 0.86), ("sce_streamflow22", 0.65)])
def test_streamflow_is_predicted_as_well_as_in_r(name, least):
    case = Case(name)
    models = [SCE(n_estimators=40, random_state=seed).fit(case.X, case.y) for seed in range(10)]

    assert np.mean([model.score(case.X_test, case.y_test) for model in models]) >= least

"""Workers leave the process as they found it, and work under the caller's settings."""

import threading
import warnings

import joblib
import numpy as np
import pytest
import sklearn
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from threadpoolctl import threadpool_info, threadpool_limits

import pyimp
from pyimp._runtime.parallel import Workers, one_thread


def spread(function, count=4):
    return list(Workers(2).map(function, zip(range(count)), total=count, description=""))


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
def test_workers_keep_the_configuration_of_scikit_learn(backend):
    with sklearn.config_context(transform_output="pandas"), joblib.parallel_config(backend=backend):
        assert spread(lambda _: sklearn.get_config()["transform_output"]) == ["pandas"] * 4


def test_threads_that_restore_each_others_filters_leave_no_trace():
    entered, left = threading.Barrier(2), threading.Event()

    def overlap(number):
        if number:
            entered.wait(10)
        with warnings.catch_warnings(action="ignore", category=BytesWarning if number else UserWarning):
            if not number:
                entered.wait(10)
            entered.wait(10)
            if number:
                left.wait(10)
        left.set()

    before = list(warnings.filters)
    spread(overlap, 2)

    assert warnings.filters == before


def test_the_limit_on_threads_lasts_until_its_last_user_leaves():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2):
        with one_thread:
            with one_thread:
                pass
            assert threads() == {1}
        assert threads() == {2}


@pytest.mark.parametrize("n_classes", [0, 3])
def test_threads_that_share_the_rows_of_a_deep_forest_change_nothing(n_classes, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3500, 4)), rng.integers(3, size=3500)
    kind = RandomForestClassifier if n_classes else RandomForestRegressor
    model, lent = kind(5, random_state=0).fit(X[:1500], y[:1500]), []
    monkeypatch.setattr(Workers, "lent", lambda self, own=Workers.lent: lent.append(self) or own(self))

    one, two = (
        pyimp.permutation_importance(model, X[1500:], y[1500:], random_state=0, n_jobs=count)
        for count in (1, 2)
    )

    assert len(lent) == 1
    assert np.array_equal(one.importances, two.importances)

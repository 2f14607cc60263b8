"""Work spread through joblib over processes, and over a real Dask cluster on this machine."""

import os
import signal
import sys
import threading
import time

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

import pyimp

DATA = pyimp.simcpfa((20, 15, 100), random_state=0)
TABLE = np.random.default_rng(0).normal(size=(30_000, 6))
RESPONSE = TABLE[:, 0] + np.sin(3 * TABLE[:, 1])


def replications(n_jobs):
    grids = {"ntree": 100, "size": 2, "nrounds": 100, "max_depth": 2}
    result = pyimp.cpfa(DATA.X, DATA.y, nfac=2, nrep=8, nfolds=3, parameters=grids, n_jobs=n_jobs)
    importance = pyimp.pficpfa(result, random_state=0, n_jobs=n_jobs)
    return np.r_[result.tuning["cv_error"], importance.to_frame()["mean"]]


def trees(n_jobs):
    return pyimp.SCE(n_estimators=24, random_state=0, n_jobs=n_jobs).fit(TABLE, RESPONSE).oob_prediction_


def features(n_jobs):
    model = pyimp.SCE(n_estimators=8, random_state=0).fit(TABLE[:500], RESPONSE[:500])
    return pyimp.permutation_importance(model, TABLE, RESPONSE, random_state=0, n_jobs=n_jobs).importances


JOBS = [replications, trees, features]


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster):
        yield cluster


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("backend", ["loky", "multiprocessing", "threading", "sequential"])
def test_every_backend_gives_the_serial_result(job, backend):
    with joblib.parallel_config(backend=backend, max_nbytes=100):
        assert_array_equal(job(2), job(1))


@pytest.mark.parametrize("job", JOBS)
def test_a_cluster_gives_the_serial_result_and_gets_the_data_once(cluster, job, monkeypatch):
    serial, sent, scatter = job(1), [], Client.scatter
    monkeypatch.setattr(
        Client,
        "scatter",
        lambda client, data, **options: (sent.append(data), scatter(client, data, **options))[1],
    )

    with joblib.parallel_config(backend="dask"):
        assert_array_equal(job(None), serial)

    sizes = [sys.getsizeof(each) for each in sent]
    assert max(sizes) >= DATA.X.nbytes
    assert sum(sizes) < 3 * max(sizes)


@pytest.mark.parametrize("job", JOBS)
def test_a_worker_may_stop_midway(cluster, job):
    serial, stopped = job(1), []
    cluster.scale(2)
    cluster.wait_for_workers(2)

    def stop_a_busy_worker():
        deadline = time.monotonic() + 60
        while not stopped and time.monotonic() < deadline:
            busy = [worker.name for worker in list(cluster.scheduler.workers.values()) if worker.processing]
            if busy:
                os.kill(cluster.workers[busy[0]].pid, signal.SIGKILL)
                stopped.append(busy[0])
            time.sleep(0.001)

    thread = threading.Thread(target=stop_a_busy_worker)
    thread.start()
    with joblib.parallel_config(backend="dask"):
        assert_array_equal(job(None), serial)
    thread.join()
    assert stopped

"""Start-up, growth with size, peak memory, two workers and Ctrl-C. Most rows run in a new process."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import pyimp
from benchmarks.harness import Row, timed
from benchmarks.workflow import simulated

QUICKSTART = Path(__file__).parents[1] / "vignettes" / "quickstart.py"
EVERY_KERNEL = """
data = pyimp.simcpfa(random_state=0)
grids = {"ntree": 5, "size": 1, "nrounds": 5}
methods = ["PLR", "SVM", "RF", "NN", "RDA", "GBM", "SCE"]
result = pyimp.cpfa(data.X, data.y, nfac=2, nrep=1, nfolds=3, method=methods, parameters=grids)
pyimp.pficpfa(result, type="conditional", conditional_model="rf")
pyimp.Parafac2(2, constraints={"B": "unimod"}).fit(data.X)
pyimp.permutation_importance(pyimp.SCE(n_estimators=5).fit(data.X[:, 0], data.y))
"""
LONG_RUNS = {
    "cpfa": "d = pyimp.simcpfa((8, 8, 20_000), nclass=5, smethod='eigende'); go(); "
    "pyimp.cpfa(d.X, d.y, nfac=2, n_jobs=JOBS)",
    "Parafac2": "X = rng.normal(size=(2000, 60, 60)); go(); pyimp.Parafac2(8, n_starts=100).fit(X)",
    "SCE": "X = rng.random((300_000, 22)); go(); pyimp.SCE(n_jobs=JOBS).fit(X, X[:, 0] + X[:, 1])",
    "permutation": "X = rng.random((300_000, 30)); m = pyimp.SCE().fit(X[:3000], X[:3000, 0]); go(); "
    "pyimp.permutation_importance(m, X, X[:, 0], n_repeats=99, n_jobs=JOBS)",
}


def command(code):
    return [sys.executable, "-W", "ignore", "-c", f"import pyimp\n{code}"]


def run(arguments, folder, **variables):
    def job():
        return subprocess.run(
            arguments, cwd=folder, env=os.environ | variables, capture_output=True, text=True, check=True
        )

    seconds, done = timed(job, warm_up=False, budget=0)
    return seconds, done.stdout


def bench_start_up():
    with tempfile.TemporaryDirectory() as folder:
        yield Row("starting Python and importing pyimp", run(command(""), folder)[0])
        yield Row("the same, and loading cpfa with its libraries", run(command("pyimp.cpfa"), folder)[0])
        first, later = (
            run(command(EVERY_KERNEL), folder, NUMBA_CACHE_DIR=f"{folder}/all")[0] for _ in range(2)
        )
        yield Row("compiling every kernel, once", first - later)
        for which in ["first run, compiling included", "later runs"]:
            seconds, _ = run([sys.executable, QUICKSTART], folder, NUMBA_CACHE_DIR=f"{folder}/quick")
            yield Row(f"quick start, {which}", seconds)


def bench_two_workers():
    for n_samples, n_classes, nfolds in [(100, 2, 10), (500, 3, 5)]:
        data = simulated(n_samples, n_classes, seed=103)
        (one, serial), (two, spread) = (
            timed(
                lambda n=n, data=data, nfolds=nfolds: pyimp.cpfa(
                    data.X, data.y, nfac=3, nfolds=nfolds, n_jobs=n
                ),
                budget=5,
            )
            for n in (1, 2)
        )
        note = f"identical: {serial.measures.equals(spread.measures) and serial.tuning.equals(spread.tuning)}"
        yield Row(f"default cpfa, {n_samples} samples, n_jobs=2", two, "n_jobs=1", one, 1.7, note)


def bench_growth():
    def seconds(shape):
        data = pyimp.simcpfa(shape, nfac=3, corresp=[0.6, 0.4, 0.1], smethod="eigende", random_state=104)
        return timed(lambda: pyimp.pficpfa(pyimp.cpfa(data.X, data.y, nfac=3, nrep=1)))[0]

    usual = seconds((20, 15, 100))
    for name, shape in [("10 times the samples", (20, 15, 1000)), ("100 times the cells", (200, 150, 100))]:
        grown = seconds(shape)
        yield Row(
            f"default cpfa and pficpfa, one replication, {name}",
            grown,
            note=f"{grown / usual:.1f} times as long",
        )


def bench_many_samples():
    for name, n_classes in [("2 classes", 2), ("5 classes", 5), ("numbers", None)]:
        seconds = []
        for n_samples in (2000, 20_000):
            data = simulated(n_samples, n_classes or 2, seed=105)
            scores = data.weights["samples"]
            y = data.y if n_classes else scores[:, 0] * scores[:, 1] + data.y
            job = partial(pyimp.cpfa, data.X, y, nfac=3, nrep=1, family=None if n_classes else "gaussian")
            seconds.append(timed(job, warm_up=not seconds)[0])
        note = f"{seconds[1] / seconds[0]:.1f} times as long as 2,000 samples"
        yield Row(f"default cpfa, one replication, 20,000 samples, {name}", seconds[1], note=note)


def bench_default_memory():
    code = (
        "import resource; data = pyimp.simcpfa((20, 15, 100), nfac=3, corresp=0.4, random_state=0)\n"
        "pyimp.pficpfa(pyimp.cpfa(data.X, data.y, nfac=3))\n"
        "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)"
    )
    seconds, peak = run(command(code), None)
    note = f"process peak {float(peak) / 1e6:.0f} MB"
    yield Row("default cpfa and pficpfa, 5 replications, in a new process", seconds, note=note)


def bench_two_gigabytes(shape=(4000, 256, 256)):
    rng = np.random.default_rng(0)
    A, B, scores = (rng.normal(size=(size, 3)) for size in (*shape[1:], shape[0]))
    with tempfile.TemporaryDirectory() as folder:
        X = np.lib.format.open_memmap(Path(folder) / "X.npy", mode="w+", shape=shape)
        for sample, weights in zip(X, 4 + scores, strict=True):
            sample[:] = A * weights @ B.T + rng.random(shape[1:]) - 0.5
        np.save(Path(folder) / "y.npy", scores[:, 0] > 0)
        for name, mapped, options in [
            ("Parafac, in memory", None, ""),
            ("Parafac, memory map", "r", ""),
            ("Parafac, centred and scaled", "r", "preprocess=[pyimp.Center(), pyimp.Scale()]"),
            ("PCA", "r", "model='pca'"),
            ("Parafac2", "r", "model='parafac2'"),
        ]:
            code = (
                f"import numpy as np, resource; X = np.load('X.npy', mmap_mode={mapped!r})\n"
                f"result = pyimp.cpfa(X, np.load('y.npy'), nfac=3, nrep=2, method='RDA', {options})\n"
                "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)\n"
                "print(result.measures.acc.mean())"
            )
            seconds, printed = run(command(code), folder)
            peak, accuracy = map(float, printed.split())
            note = f"process peak {peak / X.nbytes:.2f} times the array; accuracy {accuracy:.2f}"
            yield Row(f"cpfa on {X.nbytes / 1e9:.1f} GB, 2 replications, {name}", seconds, note=note)


def bench_interrupt():
    start = "import numpy as np; rng = np.random.default_rng(0); go = lambda: print(flush=True)\n"

    def delay(code, jobs, after):
        with subprocess.Popen(
            command(f"JOBS = {jobs}; {start}{code}"), stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as process:
            process.stdout.readline()
            time.sleep(after)
            process.send_signal(signal.SIGINT)
            seconds, (_, errors) = timed(process.communicate, warm_up=False, budget=0)
        if b"KeyboardInterrupt" not in errors:
            raise RuntimeError(errors.decode())
        return seconds

    for name, code in LONG_RUNS.items():
        yield Row(
            f"Ctrl-C to exit, {name}",
            max(delay(code, 1, 3), delay(code, 2, 4)),
            note="the slower of n_jobs=1 and 2",
        )

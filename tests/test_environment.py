"""pyimp in a new process: how it starts, where it cannot write, and under a cap on memory."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pyimp

FIT = "import numpy as np, pyimp; print(pyimp.Parafac(1).fit(np.ones((3, 3, 3))).r2_.__round__(6))"


def run(code, folder, **variables):
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"} | variables
    return subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True, check=True
    )


def test_importing_loads_no_heavy_library(tmp_path):
    loaded = run("import sys, pyimp; print(*sys.modules)", tmp_path).stdout.split()

    assert not {"numba", "sklearn", "pandas", "matplotlib", "rpy2"} & set(loaded)


def test_every_public_name_resolves():
    assert all(getattr(pyimp, name) for name in pyimp.__all__)


def test_kernels_are_cached_outside_the_package_until_their_source_changes(tmp_path):
    package = tmp_path / "pyimp"
    shutil.copytree(Path(pyimp.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in the way of the cache folder stops even the superuser from writing there.
    home, no_home = (
        {"HOME": str(each), "XDG_CACHE_HOME": str(each)} for each in (tmp_path / "home", package / "py.typed")
    )

    first, second, homeless = (run(FIT, tmp_path, **each) for each in (home, home, no_home))
    with (package / "_runtime" / "kernels.py").open("a") as imported_by_kernels:
        imported_by_kernels.write("# An edit.\n")
    edited = run(FIT, tmp_path, **home)

    assert [each.stdout.split() for each in (first, second, homeless, edited)] == [["1.0"]] * 4
    assert [each.stderr.count("compiling") for each in (first, second, edited)] == [1, 0, 1]
    assert not list(package.rglob("*.nb?"))


def test_the_users_own_kernels_keep_their_cache_folder(tmp_path):
    code = "import numba, pyimp; pyimp.Parafac; print(repr(numba.config.CACHE_DIR))"

    assert run(code, tmp_path).stdout.split() == ["''"]


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is set with Linux's RLIMIT_AS")
def test_requests_beyond_a_memory_cap_are_refused_with_an_estimate(tmp_path):
    code = """
import resource, numpy as np, psutil, pyimp
from sklearn.linear_model import LinearRegression
X, table = np.broadcast_to(np.arange(1.0, 61)[:, None, None], (60, 1000, 1000)), np.ones((100_000, 2))
wide, y = np.broadcast_to(np.arange(1e4)[:, None], (10**4, 10**4)), np.arange(60) % 2
small = np.random.default_rng(0).normal(size=(60, 8, 6))
result = pyimp.cpfa(small, y, method="RDA", nrep=1)
requests = [
    lambda: pyimp.cpfa(X, np.arange(60) % 2),
    lambda: pyimp.simcpfa((1000, 1000, 100)),
    lambda: pyimp.SCE(n_estimators=10**7).fit(table, table[:, 0]),
    lambda: pyimp.permutation_importance(lambda rows: rows[:, 0], table, table[:, 0], n_repeats=5000),
    lambda: pyimp.permutation_importance(lambda rows: rows[:, 0], wide, wide[:, 0]),
    lambda: pyimp.loco_importance(LinearRegression(), wide, wide[:, 0]),
    lambda: pyimp.SCA().fit(wide, wide[:, 0]),
    lambda: pyimp.Parafac(n_starts=10**8).fit(small),
    lambda: pyimp.Parafac().fit(list(X)),
    lambda: pyimp.Parafac2().fit(X),
    lambda: pyimp.PCA(30).fit(X),
    lambda: pyimp.PCA().fit(np.broadcast_to(np.float32(1), X.shape)),
    lambda: pyimp.NPLS().fit(X, y),
    lambda: pyimp.Center().fit(X),
    lambda: pyimp.cpfa(small, y, nrep=10**9),
    lambda: pyimp.cpfa(small, y, nrep=1, method="RF", parameters={"ntree": 10**9}),
    lambda: pyimp.cpfa(small, y, nrep=1, method="NN", parameters={"size": 10**5}),
    lambda: pyimp.level_importance(result, small, "A", n_repeats=10**9),
    lambda: pyimp.chance_test(result, small, n_permutations=10**9),
]
pyimp.cpfa, pyimp.permutation_importance
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 400_000_000,) * 2)
for request in requests:
    try:
        request()
    except MemoryError as error:
        print(error)
"""
    lines = run(code, tmp_path).stdout.splitlines()

    assert ["needs about" in line for line in lines] == [True] * 19
    assert "0.60 GB" in lines[0]

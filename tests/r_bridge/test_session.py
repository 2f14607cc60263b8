"""What crosses to R and back, and what R is left with."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import r_bridge
from r_bridge._locate import cxx_library
from r_bridge._session import fetch
from tests.r_bridge.support import in_r, need

ODD_NAMES = ["a b", 'say "x"', "it's", "`tick`", "stop('ran')", "`); stop('ran'); (`", "größe\\n", "1"]
REPORT = """
try:
    print(r_bridge.require()["R"])
except r_bridge.RUnavailableError as error:
    print(error)
"""


def python(code, **changes):
    """Return what a new interpreter prints; a variable given as None is unset."""
    environment = {key: value for key, value in (os.environ | changes).items() if value is not None}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_without_r_the_message_says_how_to_get_it(tmp_path):
    message = python("import r_bridge" + REPORT, PATH=str(tmp_path), R_HOME=None)

    assert "R was not found" in message
    assert "R_HOME" in message


def test_without_rpy2_the_message_names_the_extra(tmp_path):
    message = python("import sys, r_bridge; sys.modules['rpy2'] = None" + REPORT, R_HOME=str(tmp_path))

    assert "pip install rpy2" in message


def test_without_a_package_the_message_gives_the_command(r):
    with pytest.raises(r_bridge.RUnavailableError, match=r'install.packages\(c\("notInstalled"\)\)'):
        r_bridge.require("stats", "notInstalled")


def test_r_home_alone_finds_r_in_abi_mode(r):
    changes = {"PATH": os.defpath, "R_HOME": in_r("R.home()"), "RPY2_CFFI_MODE": "ABI"}

    assert python("import r_bridge" + REPORT, **changes).strip() == r_bridge.require()["R"]


def test_importing_the_bridge_first_always_works(r):
    printed = python("import pyimp, r_bridge, pandas" + REPORT, LD_PRELOAD=None, LD_LIBRARY_PATH=None)

    assert printed.strip() == r_bridge.require()["R"]


def test_importing_pandas_first_works_or_gives_a_remedy_that_does(r):
    code = "import pandas, r_bridge" + REPORT
    printed = python(code, LD_PRELOAD=None, LD_LIBRARY_PATH=None)
    if "cannot load R" in printed:
        assert f"LD_PRELOAD={cxx_library()}" in printed
        printed = python(code, LD_PRELOAD=str(cxx_library()), LD_LIBRARY_PATH=None)

    assert printed.strip() == r_bridge.require()["R"]


@pytest.mark.parametrize("order", "CF")
def test_arrays_keep_their_indexing(r, order):
    array = np.asarray(np.arange(24.0).reshape(2, 3, 4), order=order)
    array.flags.writeable = False

    assert in_r("x[2, 1, 3]", x=array) == array[1, 0, 2]
    assert_array_equal(in_r("x", x=array), array)
    assert_array_equal(in_r("x", x=array > 5), array > 5)
    assert_array_equal(in_r("matrix(1:6, 2, dimnames = list(c('a', 'b'), NULL))"), [[1, 3, 5], [2, 4, 6]])


def test_none_dicts_and_integer_categoricals_convert(r):
    value = {"nothing": None, "inner": {"k": 2, "text": "é"}, "empty": []}

    assert in_r("x", x=value) == value
    assert list(in_r("levels(x)", x=pd.Categorical([3, 10], [10, 3]))) == ["10", "3"]
    assert in_r("x", x=2**40) == 2**40


def test_missing_values_stay_missing_both_ways(r):
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None], "Int64"),
            "flag": pd.array([False, None], "boolean"),
            "text": ["NA", None],
            "level": pd.Categorical(["b", None], ["b", "a"]),
            "number": [0.5, np.nan],
        }
    )
    back = in_r("x", x=frame)

    assert list(in_r("sapply(x, class)", x=frame)) == ["integer", "logical", "character", "factor", "numeric"]
    assert_array_equal(in_r("is.na(x)", x=frame), frame.isna())
    assert_array_equal(back.isna(), frame.isna())
    assert back.iloc[0].tolist() == [1, 0, "NA", "b", 0.5]
    assert list(back["level"].cat.categories) == ["b", "a"]


def test_names_reach_r_as_data(r):
    frame = pd.DataFrame([ODD_NAMES], columns=ODD_NAMES)

    assert list(in_r("names(x)", x=frame)) == list(in_r("unlist(x)", x=frame)) == ODD_NAMES


def test_objects_keep_their_class_between_calls(r):
    kept = r_bridge.evaluate("structure(list(a = 1), class = 'wrapcpfa')")

    assert in_r("class(x)", x=kept) == "wrapcpfa"
    assert in_r("class(x)", x=r_bridge.evaluate("quote(stop('ran'))")) == "call"


def test_threads_take_turns(r):
    def total(n):
        # As a wrapped model predicts: no R object outlives the turn, since rpy2 frees them without a lock.
        return fetch("evaluate", "sum(x$a)", {"x": pd.DataFrame({"a": np.arange(n)})})

    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(total, range(40)))

    assert sums == [n * (n - 1) // 2 for n in range(40)]


def test_errors_and_warnings_become_pythons(r):
    with pytest.raises(r_bridge.RError, match="no good"):
        r_bridge.evaluate("stop('no good')")
    with pytest.warns(r_bridge.RWarning, match="careful"):
        assert in_r("warning('careful'); 1") == 1


@pytest.mark.parametrize(
    "start", ["set.seed(3, 'Wichmann-Hill')", "set.seed(3, 'default'); rm(.Random.seed)"]
)
def test_the_random_state_and_the_workspace_are_left_alone(r, start):
    from rpy2.rinterface import evalr, globalenv

    def state():
        return list(evalr("deparse(list(RNGkind(), as.list(globalenv(), all.names = TRUE), search()))"))

    evalr(start, envir=globalenv)
    before = state()
    r_bridge.evaluate("set.seed(1, 'Super-Duper'); made <- runif(3)")
    with pytest.raises(r_bridge.RError):
        r_bridge.evaluate("set.seed(2); stop('late')")

    assert state() == before


def test_inside_reticulate_the_bridge_shares_its_r():
    need("reticulate")
    code = """
        mine <- 42
        reticulate::py_run_string("import r_bridge; seen = r_bridge.to_python(r_bridge.evaluate('mine'))")
        cat(reticulate::py$seen)
    """
    rscript = shutil.which("Rscript", path=in_r("R.home('bin')"))
    # rpy2 leaves a mark by which a process knows that its R is running.
    environment = {key: value for key, value in os.environ.items() if key != "R_SESSION_INITIALIZED"}
    environment["RETICULATE_PYTHON"] = sys.executable
    done = subprocess.run([rscript, "-"], input=code, env=environment, capture_output=True, text=True)

    assert done.stdout.strip() == "42", done.stderr

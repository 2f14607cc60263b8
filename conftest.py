import os

# Set before NumPy and matplotlib load. Test processes share the cores, so each keeps to one thread.
os.environ.update(MPLBACKEND="Agg", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

# First, because conda's R needs its own C++ library to load before NumPy's.
import r_bridge  # noqa: F401

# isort: split
import sys

import pytest
from hypothesis import settings

settings.register_profile("pyimp", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("pyimp")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(autouse=True, scope="session")
def kernels_compile_once():
    """Whatever the tests passed in, no kernel may have been compiled for a second set of types."""
    yield
    modules = [module for name, module in sys.modules.items() if name.startswith("pyimp.")]
    repeated = {
        f"{module.__name__}.{name}": value.signatures
        for module in modules
        for name, value in vars(module).items()
        if hasattr(value, "py_func") and value.stats.cache_path and len(value.signatures) > 1
    }
    assert not repeated

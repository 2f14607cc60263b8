"""Finding R, before NumPy is imported."""

import ctypes
import os
import shutil
from pathlib import Path


def find_r() -> Path | None:
    """Return R's home if it is set, or else its program on the PATH."""
    place = os.environ.get("R_HOME") or shutil.which("R")
    return Path(place).resolve() if place and Path(place).exists() else None


def cxx_library() -> Path | None:
    """Return the C++ library of the conda environment that holds R, if it is in one."""
    place = find_r()
    prefixes = [each for each in place.parents if (each / "conda-meta").is_dir()] if place else []
    return next((library for each in prefixes for library in each.glob("lib/libstdc++.so.6")), None)


def load_cxx_library() -> None:
    """Load R's C++ library: a process keeps the first that it meets, and the system's can be too old."""
    # A second copy beside the one that NumPy has loaded would not be used.
    maps = Path("/proc/self/maps")
    if (library := cxx_library()) and "libstdc++" not in maps.read_text():
        ctypes.CDLL(str(library))

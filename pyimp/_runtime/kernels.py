"""The decorators for compiled kernels, their cache, and the notice that they are compiling."""

import functools
import hashlib
import inspect
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs
from numba.core import event
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

_config: Any = numba.config  # Its attributes are made at run time.

# Sums may be reordered, which lets loops use vector lanes; NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz", "arcp"}


@functools.cache
def _fingerprint(module: str) -> str:
    """Digest a module's source and that of all it imports from pyimp, any of which a kernel may embed."""
    source = inspect.getsource(sys.modules[module])
    imported = re.findall(r"^from (pyimp\.\S+) import", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(_fingerprint, imported)]).encode()).hexdigest()[:16]


@functools.cache
def _cache_folder(module: str) -> str | None:
    """Return the folder for this very version of a module's kernels, or None if it cannot be written to.

    It lies outside the package, where it would outlive an uninstall and shadow the next install.
    """
    try:
        folder = Path(_config.CACHE_DIR or platformdirs.user_cache_dir("pyimp"), _fingerprint(module))
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return str(folder)


def _compiler(*, cache: bool = False, **options: Any) -> Callable[[Function], Function]:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

    def compile_(function: Function) -> Function:
        folder = _cache_folder(function.__module__) if cache else None
        # Numba reads the folder here and never again, so the user's own kernels keep theirs.
        theirs, _config.CACHE_DIR = _config.CACHE_DIR, folder
        try:
            return cast(Function, numba.njit(cache=folder is not None, **options)(function))
        finally:
            _config.CACHE_DIR = theirs

    return compile_


kernel = _compiler(cache=True)
vector_kernel = _compiler(cache=True, fastmath=_REORDER)
# Called from kernels only: leaving out the Python wrapper shortens compiling.
subroutine = _compiler(no_cpython_wrapper=True)
# Left as calls, these would run in one order of sums when just compiled, and in another from the cache.
vector_subroutine = _compiler(no_cpython_wrapper=True, fastmath=_REORDER, forceinline=True)
# A kernel that allocates nothing can do without numba's runtime. It would otherwise count a reference to
# each array, atomically, on every call of a subroutine, which is more work than a small node needs.
lean_kernel = _compiler(cache=True, _nrt=False)
inlined = _compiler(no_cpython_wrapper=True, forceinline=True, _nrt=False)
# Callers leave out the first parameter of an intrinsic, which numba's annotations do not say.
instruction: Callable[[Any], Any] = intrinsic


@instruction
def pick(typing: Any, flag: Any, chosen: Any, other: Any) -> Any:
    """Return ``chosen if flag else other`` without a branch.

    On x86, LLVM turns even arithmetic forms of this into branches, unless told that it is unpredictable.
    """
    kind = typing.unify_types(chosen, other)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = builder.select(*values)
        result.set_metadata("unpredictable", builder.module.add_metadata([]))
        return result

    return kind(flag, kind, kind), lower


@vector_subroutine
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """Return the inner product of two vectors that are too short to repay a call of BLAS."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@functools.cache
def _announce() -> None:
    print("pyimp: compiling, which takes some seconds. The result is cached for later runs.", file=sys.stderr)


class _CompileNotice(event.Listener):
    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("pyimp."):
            _announce()

    def on_end(self, ended: event.Event) -> None:
        """Say nothing: the work carries on."""


event.register("numba:compile", _CompileNotice())

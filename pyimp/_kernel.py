"""The decorator for compiled kernels, and the notice that tells the user when they compile."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which lets loops use vector lanes; NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz", "arcp"}


def _compiler(**options: Any) -> Callable[[Function], Function]:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(Callable[[Function], Function], numba.njit(**options))


# A cached kernel goes stale when a function that it calls in another file changes, so a kernel calls
# only the subroutines of its own file.
kernel = _compiler(cache=True)
vector_kernel = _compiler(cache=True, fastmath=_REORDER)
# Called from kernels only: leaving out the Python wrapper shortens compiling.
subroutine = _compiler(no_cpython_wrapper=True)
vector_subroutine = _compiler(no_cpython_wrapper=True, fastmath=_REORDER)


@functools.cache
def _announce() -> None:
    print("pyimp: compiling for this machine. This happens once, and takes some seconds.", file=sys.stderr)


class _CompileNotice(event.Listener):
    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("pyimp."):
            _announce()

    def on_end(self, ended: event.Event) -> None:
        """Say nothing: the work carries on."""


event.register("numba:compile", _CompileNotice())

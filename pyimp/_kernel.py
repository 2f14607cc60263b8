"""The decorators for compiled kernels, and the notice that tells the user when they compile.

Numba's cache does not notice a change to this file: after one, delete the ``__pycache__`` folders.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which lets loops use vector lanes; NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz", "arcp"}


def _compiler(**options: Any) -> Callable[[Function], Function]:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

    def compile_(function: Function) -> Function:
        try:
            return cast(Function, numba.njit(**options)(function))
        except RuntimeError:  # Neither the package's folder nor the user's cache can be written to.
            uncached: dict[str, Any] = options | {"cache": False}
            return cast(Function, numba.njit(**uncached)(function))

    return compile_


# A cached kernel goes stale when a function that it calls in another file changes, so a kernel calls
# only the subroutines of its own file.
kernel = _compiler(cache=True)
vector_kernel = _compiler(cache=True, fastmath=_REORDER)
# Called from kernels only: leaving out the Python wrapper shortens compiling.
subroutine = _compiler(no_cpython_wrapper=True)
vector_subroutine = _compiler(no_cpython_wrapper=True, fastmath=_REORDER)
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

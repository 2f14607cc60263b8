"""What tree kernels need of the compiler, since they do little work between calls and between choices.

Numba's cache does not notice a change to this file: after one, delete this folder's ``__pycache__``.
"""

from collections.abc import Callable
from typing import Any

from numba.extending import intrinsic

from pyimp._kernel import _compiler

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

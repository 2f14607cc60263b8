"""A value for kernels that holds 16 numbers, on which arithmetic acts lane by lane.

It is LLVM's vector type, so it becomes one AVX-512 register, two of AVX2 or four of NEON, with the same
results on each. A plain loop over lanes would instead keep every running sum in memory, and test for
overlapping arrays at each row. Lanes hold float32, int32 or flags; a scalar beside them is spread to all.

Numba's cache does not notice a change to this file: after one, delete this folder's ``__pycache__``.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from pyimp._runtime.kernels import instruction

WIDTH = 16
Lanes = Any


def lane_array(length: int, dtype: type) -> np.ndarray:
    """Return zeros of shape (length, WIDTH) and a 4-byte type, each row on one cache line."""
    memory: np.ndarray = np.zeros((length + 1) * WIDTH, dtype=dtype)
    skip = -memory.ctypes.data % 64 // 4
    return memory[skip : skip + length * WIDTH].reshape(length, WIDTH)


class _LanesType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Lanes({element})")


_FLOATS, _INTS, _FLAGS = map(_LanesType, (types.float32, types.int32, types.boolean))
_VECTOR = {
    _FLOATS: ir.VectorType(ir.FloatType(), WIDTH),
    _INTS: ir.VectorType(ir.IntType(32), WIDTH),
    _FLAGS: ir.VectorType(ir.IntType(1), WIDTH),
}


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, _VECTOR[kind])


def _shared_kind(*kinds: Any) -> _LanesType | None:
    return next((kind for kind in kinds if isinstance(kind, _LanesType)), None)


def _as_lanes(context: Any, builder: Any, value: Any, given: Any, kind: Any) -> Any:
    if given == kind:
        return value
    scalar = context.cast(builder, value, given, kind.element)
    first = builder.insert_element(_VECTOR[kind](None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _VECTOR[_INTS](None))


def _define(functions: list[Callable[..., Any]], on_floats: str | None, on_ints: str | None) -> None:
    """Give lanes an operator, from the name of its LLVM instruction or the symbol of its comparison."""
    compares = on_floats in ("<", ">", ">=", "==", "!=")

    def typer(left: Any, right: Any) -> _LanesType | None:
        kind = _shared_kind(left, right)
        return _FLAGS if kind is not None and compares else kind

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _shared_kind(*signature.args)
        pair = [_as_lanes(context, builder, *each, kind) for each in zip(values, signature.args, strict=True)]
        if compares:
            return (builder.fcmp_ordered if kind == _FLOATS else builder.icmp_signed)(on_floats, *pair)
        return getattr(builder, str(on_floats if kind == _FLOATS else on_ints))(*pair)

    for function in functions:
        type_callable(function)(lambda context: typer)
        for kinds in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
            lower_builtin(function, *kinds)(lower)


_define([operator.add, operator.iadd], "fadd", "add")
_define([operator.sub], "fsub", "sub")
_define([operator.mul], "fmul", "mul")
_define([operator.truediv], "fdiv", None)
_define([operator.and_], None, "and_")
_define([operator.or_], None, "or_")
_define([operator.lt], "<", "<")
_define([operator.gt], ">", ">")
_define([operator.ge], ">=", ">=")
_define([operator.eq], "==", "==")
_define([operator.ne], "!=", "!=")


def _row_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, row = signature.args[:2]
    data = context.make_array(array)(context, builder, values[0]).data
    rows = builder.bitcast(data, _VECTOR[_LanesType(array.dtype)].as_pointer())
    return builder.gep(rows, [context.cast(builder, values[1], row, types.intp)])


@instruction
def load(typing: Any, array: Any, row: Any) -> Any:
    """Return a row of a `lane_array`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_row_pointer(context, builder, signature, values), align=4)

    return _LanesType(array.dtype)(array, row), lower


@instruction
def store(typing: Any, array: Any, row: Any, value: Any) -> Any:
    """Set a row of a `lane_array`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _as_lanes(context, builder, values[2], signature.args[2], _LanesType(array.dtype))
        builder.store(lanes, _row_pointer(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return types.none(array, row, value), lower


@instruction
def spread(typing: Any, scalar: Any) -> Any:
    """Return a number in every lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_lanes(context, builder, values[0], signature.args[0], signature.return_type)

    return (_FLOATS if isinstance(scalar, types.Float) else _INTS)(scalar), lower


@instruction
def where(typing: Any, flags: Any, chosen: Any, other: Any) -> Any:
    """Return `chosen` in the flagged lanes and `other` in the rest."""
    kind: Any = _shared_kind(chosen, other)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pair = [_as_lanes(context, builder, values[side], signature.args[side], kind) for side in (1, 2)]
        return builder.select(values[0], *pair)

    return kind(flags, chosen, other), lower


@instruction
def any_lane(typing: Any, flags: Any) -> Any:
    """Return whether a lane is flagged."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.IntType(WIDTH)
        return builder.icmp_unsigned("!=", builder.bitcast(values[0], bits), bits(0))

    return types.boolean(flags), lower


@instruction
def first_lane(typing: Any, lanes: Any) -> Any:
    """Return the number in the first lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(values[0], ir.IntType(32)(0))

    return lanes.element(lanes), lower


def _conversion(source: _LanesType, opcode: str, result: _LanesType) -> Any:
    def convert(typing: Any, lanes: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, opcode)(values[0], _VECTOR[result])

        return result(source), lower

    return instruction(convert)


to_floats = _conversion(_INTS, "sitofp", _FLOATS)
truncate = _conversion(_FLOATS, "fptosi", _INTS)
bits_as_floats = _conversion(_INTS, "bitcast", _FLOATS)

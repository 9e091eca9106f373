"""Sixteen floats as one value in a kernel, so that a patch meets sixteen templates at once.

LLVM maps them onto whatever vector registers the machine has.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, models, overload, register_model

from prodroma.compiled import primitive

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDICES = ir.VectorType(ir.IntType(32), LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="lanes")


_lanes = _Lanes()


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _row(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INDICES(None))


@primitive
def load(typing_context: Any, array: Any, row: Any) -> Any:
    """A row of a contiguous (n, LANES) array of float32."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row(context, builder, array, *arguments), align=4)

    return _lanes(array, types.int64), emit


@primitive
def store(typing_context: Any, array: Any, row: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _row(context, builder, array, *arguments[:2]), align=4)
        return context.get_dummy_value()

    return types.void(array, types.int64, _lanes), emit


@primitive
def spread(typing_context: Any, number: Any) -> Any:
    """One number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(builder, arguments[0])

    return _lanes(types.float32), emit


@primitive
def lanes_below(typing_context: Any, left: Any, right: Any) -> Any:
    """A bit for each lane in which `left < right`. NaN sets none."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *arguments), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.uint64(_lanes, _lanes), emit


@primitive
def keep_sorted(typing_context: Any, keys: Any, tags: Any, row: Any, key: Any, tag: Any) -> Any:
    """Into a rising row of float32 `keys`, and int32 `tags`, with no branch. The last drops out."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        at = [_row(context, builder, signature.args[k], arguments[k], arguments[2]) for k in (0, 1)]
        old = [builder.load(each, align=4) for each in at]
        new = [_spread(builder, builder.bitcast(each, ir.FloatType())) for each in arguments[3:]]
        onward = _INDICES([LANES, *range(LANES - 1)])
        moved = [builder.shuffle_vector(*pair, onward) for pair in zip(old, new, strict=True)]
        makes_way, made_way = (builder.fcmp_ordered("<", new[0], e[0]) for e in (old, moved))
        for k in (0, 1):
            placed = builder.select(makes_way, new[k], old[k])
            builder.store(builder.select(made_way, moved[k], placed), at[k], align=4)
        return context.get_dummy_value()

    return types.void(keys, tags, types.int64, types.float32, types.int32), emit


def rows_of_lanes(*shape: int, kind: type = np.float32) -> np.ndarray:
    """Zeros, with a last axis of LANES. A row that lay across two cache lines would load slowly."""
    size = math.prod(shape) * LANES
    room: np.ndarray = np.zeros(size + LANES, kind)
    start = -room.ctypes.data // room.itemsize % LANES
    return room[start : start + size].reshape(*shape, LANES)


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(typing_context: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return _lanes(_lanes, _lanes), emit

    @overload(symbol)
    def choose(left, right):  # type: ignore[no-untyped-def]  # numba compares the two signatures
        return (lambda left, right: apply(left, right)) if left == right == _lanes else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")

"""Machine instructions that kernels share."""

from typing import Any

from prodroma.compiled import primitive


@primitive
def lowest_set_bit(typing_context: Any, word: Any) -> Any:
    """The position of the lowest one in a non-zero 64-bit word."""
    from numba import types

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, True))

    return types.int64(types.uint64), emit


@primitive
def add_pair(typing_context: Any, totals: Any, at: Any, pairs: Any, row: Any) -> Any:
    """totals[at] += pairs[row] for two contiguous (n, 2) arrays of floats, as one vector sum."""
    from llvmlite import ir
    from numba import types

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pair = ir.VectorType(ir.DoubleType(), 2)
        target, source = (_address(context, builder, signature, arguments, k, pair) for k in (0, 2))
        total = builder.fadd(builder.load(target, align=8), builder.load(source, align=8))
        builder.store(total, target, align=8)
        return context.get_dummy_value()

    return types.void(totals, types.uint64, pairs, types.uint64), emit


@primitive
def take_flags(typing_context: Any, flags: Any, word: Any) -> Any:
    """Bytes 64 * word onward of a contiguous array as the bits of one word; they are cleared."""
    from llvmlite import ir
    from numba import types

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = ir.VectorType(ir.IntType(8), 64)
        source, cleared = _address(context, builder, signature, arguments, 0, block), block(None)
        marked = builder.icmp_unsigned("!=", builder.load(source, align=1), cleared)
        builder.store(cleared, source, align=1)
        return builder.bitcast(marked, ir.IntType(64))

    return types.uint64(flags, types.uint64), emit


def _address(context: Any, builder: Any, signature: Any, arguments: Any, at: int, unit: Any) -> Any:
    """Of element `arguments[at + 1]`, with the array `arguments[at]` read as `unit`s."""
    data = context.make_array(signature.args[at])(context, builder, arguments[at]).data
    return builder.gep(builder.bitcast(data, unit.as_pointer()), [arguments[at + 1]])

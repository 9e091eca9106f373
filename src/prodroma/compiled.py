"""The one way that kernels are compiled, and the few primitives that they share."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import event, types
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
}


def kernel(function: Function) -> Function:
    """Compile on first use and keep the machine code on disk. Callers check shapes.

    Between kernels, pass a constant as int64(0) or boolean(True): numba compiles the callee
    anew for each bare literal.
    """
    return cast(Function, numba.njit(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A piece of a kernel, pasted into its callers to spare the passing of arrays."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def _primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A few machine instructions, given as LLVM, that numba has no word for."""
    return intrinsic(definition)


@_primitive
def lowest_set_bit(typing_context: Any, word: Any) -> Any:
    """The position of the lowest one in a non-zero 64-bit word."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, True))

    return types.int64(types.uint64), emit


@_primitive
def add_pair(typing_context: Any, totals: Any, at: Any, pairs: Any, row: Any) -> Any:
    """totals[at] += pairs[row] for two contiguous (n, 2) arrays of floats, as one vector sum."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pair = ir.VectorType(ir.DoubleType(), 2)
        target, source = (_address(context, builder, signature, arguments, k, pair) for k in (0, 2))
        total = builder.fadd(builder.load(target, align=8), builder.load(source, align=8))
        builder.store(total, target, align=8)
        return context.get_dummy_value()

    return types.void(totals, types.uint64, pairs, types.uint64), emit


@_primitive
def take_flags(typing_context: Any, flags: Any, word: Any) -> Any:
    """Bytes 64 * word onward of a contiguous array as the bits of one word; they are cleared."""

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


@inlined
def exp(x: float) -> float:
    """e to the x within about 1e-13 for |x| up to 700. Unlike the C library's, it vectorises."""
    x = min(max(x, -700.0), 700.0)
    twos = np.floor(x * 1.4426950408889634 + 0.5)
    r = x - twos * 0.6931471805599453
    high = 1 / 720 + r * (
        1 / 5040 + r * (1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800))))
    )
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * high)))))
    return series * np.int64((np.int64(np.int32(twos)) + 1023) << 52).view(np.float64)


@inlined
def next_random(state: Any) -> Any:
    """One step of a 64-bit linear congruential generator (Knuth's constants)."""
    return state * numba.uint64(6364136223846793005) + numba.uint64(1442695040888963407)


@inlined
def below(state: Any, limit: int) -> Any:
    """A whole number from 0 to `limit - 1`, from the high bits of a generator's state."""
    return numba.int64(((state >> numba.uint64(32)) * numba.uint64(limit)) >> numba.uint64(32))


@inlined
def branch_random(state: Any, branch: int) -> Any:
    """The state of an unrelated stream, through the SplitMix64 finaliser."""
    mixed = numba.uint64(state) + numba.uint64(branch + 1) * numba.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> numba.uint64(30))) * numba.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> numba.uint64(27))) * numba.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> numba.uint64(31))


_POSITIONS = (1 << 24) - 1


@inlined
def ranking_key(score: float, position: int, allowed: bool) -> Any:
    """A score whose last bits carry its position, so that one maximum finds both, unbranched.

    Keys order as scores above 0 do, and the first position wins a tie. Not allowed gives 0.
    """
    bits = np.float64(score).view(np.int64)
    return ((bits & ~_POSITIONS) | (_POSITIONS - numba.int64(position))) & -numba.int64(allowed)


@inlined
def read_key(key: int) -> tuple[float, int]:
    return np.int64(key & ~_POSITIONS).view(np.float64), _POSITIONS - (key & _POSITIONS)


class _CompileNotice(event.Listener):
    """Says once why the first run is slow."""

    said = False

    def on_start(self, started: event.Event) -> None:
        if not self.said and started.data["dispatcher"].__module__.startswith("prodroma."):
            self.said = True
            print("Compiling kernels for this machine; later runs skip this.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())

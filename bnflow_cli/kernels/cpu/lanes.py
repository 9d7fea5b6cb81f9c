"""A numba type that holds one number for each of a tile's rows, in vector registers.

numba's own vectoriser gives up on `exp` and keeps every intermediate in memory. With this type a kernel
reads like scalar code, and LLVM lowers it to whatever vector width the processor has.
"""

import hashlib
import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial

# Several vectors to a value hide the latency of `exp`; AVX-512's registers have room for more of them,
# and with seven, one tile holds the default batch.
if "+avx512f" in (numba.config.CPU_FEATURES or get_host_cpu_features()):
    _WIDTH = 16
    _VECTORS = 7
else:
    _WIDTH = 8
    _VECTORS = 4
LANES = _WIDTH * _VECTORS
_FLOATS = ir.VectorType(ir.FloatType(), _WIDTH)
_INTS = ir.VectorType(ir.IntType(32), _WIDTH)
_SOURCES = [*sorted(Path(__file__).parent.glob("*.py")), *sorted(Path(__file__).parents[1].glob("*.py"))]
_SOURCE_HASH = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]
HELPER = {
    "forceinline": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile an entry point, and keep it on disk."""
    # numba's cache notices changes to the function's own file only; the name covers those that it calls.
    function.__qualname__ += f"_{_SOURCE_HASH}"
    return numba.njit(function, cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


# A helper can be called only by compiled code, and is inlined there.
helper = numba.njit(no_cpython_wrapper=True, **HELPER)
# A subroutine is a long helper, of which one copy serves all its callers.
subroutine = numba.njit(no_cpython_wrapper=True, **HELPER | {"forceinline": False})
# A shared helper stays a plain function too, so that Python can size the scratch space by it.
shared_helper = register_jitable(**HELPER)


class LanesType(types.Type):
    """The numba type of LANES float32 numbers. Arithmetic on it works lane by lane, also with a plain number."""


lanes = LanesType("Lanes")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, ir.ArrayType(_FLOATS, _VECTORS))


def _constant(value: float, vector: Any = _FLOATS) -> Any:
    return ir.Constant(vector, [value] * _WIDTH)


def _vectors(context: Any, builder: Any, value: Any, kind: Any) -> list[Any]:
    """Return a value's vectors. A plain number is spread over them."""
    if kind == lanes:
        return cgutils.unpack_tuple(builder, value, _VECTORS)
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return [builder.shuffle_vector(first, first, _INTS(None))] * _VECTORS


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Make a code generator that applies `emit(builder, *vectors)` across the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = (_vectors(context, builder, *pair) for pair in zip(arguments, signature.args, strict=True))
        return cgutils.pack_array(builder, [emit(builder, *each) for each in zip(*operands, strict=True)])

    return generate


def _unary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, a: (lanes(a), _lanewise(emit)))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, a, b: (lanes(a, b), _lanewise(emit)))


def _overload(symbol: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Give an operator its meaning on lanes, without the cost of compiling a wrapper for each use."""
    type_callable(symbol)(lambda context: lambda a, b: lanes if lanes in (a, b) else None)
    for pair in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
        lower_builtin(symbol, *pair)(_lanewise(emit))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=("contract",))


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), _constant(1), _constant(0))


def _pick(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _overload(getattr(operator, _name), _arithmetic(_instruction))
    _overload(getattr(operator, f"i{_name}"), _arithmetic(_instruction))
# A comparison gives 1 or 0 in each lane, and 0 beside a NaN.
_overload(operator.gt, _comparison(">"))
_overload(operator.le, _comparison("<="))


def _call_llvm(builder: Any, name: str, result: Any, operands: list[Any], fastmath: tuple[str, ...] = ()) -> Any:
    """Emit a call to one of LLVM's intrinsics on vectors."""
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{_WIDTH}f32")
    return builder.call(function, operands, fastmath=fastmath)


spread = _unary(lambda builder, a: a)  # one number, in every lane
sqrt = _unary(lambda builder, a: _call_llvm(builder, "sqrt", _FLOATS, [a]))
minimum = _binary(_pick("<"))
maximum = _binary(_pick(">"))


@intrinsic
def where(typing: Any, flag: Any, a: Any, b: Any) -> Any:
    """Pick `a` in the lanes whose flag is neither 0 nor NaN, and `b` in the others."""

    def emit(builder: Any, flag: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered("!=", flag, _constant(0)), a, b)

    return lanes(flag, a, b), _lanewise(emit)


@intrinsic
def total(typing: Any, a: Any) -> Any:
    """Return the sum over the lanes, as one float32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = _vectors(context, builder, arguments[0], lanes)
        vector = reduce(partial(_arithmetic("fadd"), builder), vectors)
        number = ir.FloatType()
        return _call_llvm(builder, "vector.reduce.fadd", number, [number(-0.0), vector], fastmath=("reassoc",))

    return types.float32(lanes), generate


def _addresses(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Return a pointer to each vector of a slot. The first two arguments are the array and the slot."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    slot = context.cast(builder, arguments[1], signature.args[1], types.intp)
    first = builder.bitcast(builder.gep(data, [builder.mul(slot, slot.type(LANES))]), _FLOATS.as_pointer())
    return [builder.gep(first, [slot.type(k)]) for k in range(_VECTORS)]


@intrinsic
def load(typing: Any, array: Any, slot: Any) -> Any:
    """Return the `slot`-th run of LANES numbers in a contiguous float32 array. No bound is checked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses(context, builder, signature, arguments)
        return cgutils.pack_array(builder, [builder.load(address, align=4) for address in addresses])

    return lanes(array, slot), generate


@intrinsic
def store(typing: Any, array: Any, slot: Any, value: Any) -> Any:
    """Write the value to the `slot`-th run of LANES numbers in a contiguous float32 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses(context, builder, signature, arguments)
        for vector, address in zip(_vectors(context, builder, arguments[2], lanes), addresses, strict=True):
            builder.store(vector, address, align=4)

    return types.void(array, slot, lanes), generate


# Adding this rounds a float32 to a full_slots number, which then stands in the lowest bits.
_ROUNDER = 1.5 * 2**23
_SQRT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))
# The coefficients of a polynomial for 2**f on [-1/2, 1/2].
_EXP2 = tuple(Chebyshev.interpolate(np.exp2, 5, (-0.5, 0.5)).convert(kind=Polynomial).coef)
_LOG2E = math.log2(math.e)
_LN2 = math.log(2)


def _add_to_exponent(builder: Any, a: Any, rounded: Any) -> Any:
    shifted = builder.shl(builder.bitcast(rounded, _INTS), _constant(23, _INTS))
    return builder.bitcast(builder.add(builder.bitcast(a, _INTS), shifted), _FLOATS)


def _nearest_exponent(builder: Any, a: Any) -> Any:
    offset = builder.sub(builder.bitcast(a, _INTS), _constant(_SQRT_HALF_BITS, _INTS))
    return builder.sitofp(builder.ashr(offset, _constant(23, _INTS)), _FLOATS)


_times_power_of_two = _binary(_add_to_exponent)
_round_log2 = _unary(_nearest_exponent)


@helper
def exp(u: Any) -> Any:
    """Return exp(u) for |u| < 87, as a whole power of two times a polynomial in the remainder."""
    rounded = u * _LOG2E + _ROUNDER
    f = u * _LOG2E - (rounded - _ROUNDER)
    c = _EXP2
    mantissa = ((((c[5] * f + c[4]) * f + c[3]) * f + c[2]) * f + c[1]) * f + c[0]
    return _times_power_of_two(mantissa, rounded)


@helper
def log(a: Any) -> Any:
    """Return log(a), or NaN unless a > 0. The mantissa's log is the series of 2 artanh(z)."""
    exponent = _round_log2(a)
    mantissa = _times_power_of_two(a, _ROUNDER - exponent)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    zz = z * z
    value = exponent * _LN2 + z * (2.0 + zz * (2.0 / 3.0 + zz * (2.0 / 5.0 + zz * (2.0 / 7.0))))
    return where(a > 0.0, value, np.nan)


@helper
def absolute(a: Any) -> Any:
    """Return each lane's absolute value."""
    return maximum(a, 0.0 - a)


@helper
def is_nan(a: Any) -> Any:
    """Return 1 in the lanes that are NaN, and 0 in the others."""
    return 1.0 - (a <= np.inf)


@helper
def clamp(a: Any, bound: float) -> Any:
    """Clip each lane to [-bound, bound]."""
    return maximum(minimum(a, bound), -bound)


@helper
def wide_exp(u: Any) -> Any:
    """Return exp(u) for any u.

    It overflows as torch's does: a scale cut short would not match its log, and would inflate a density.
    """
    return where(u <= 87.0, exp(clamp(u, 87.0)), u * np.inf)


@helper
def add(array: Any, slot: int, value: Any) -> None:
    """Add the value to a slot."""
    store(array, slot, load(array, slot) + value)


@helper
def fill(array: Any, first: int, count: int, number: float) -> None:
    """Write one number to every lane of `count` slots, from `first` on."""
    for slot in range(first, first + count):
        store(array, slot, spread(number))


@helper
def dot(a: Any, b: Any) -> Any:
    """Return the dot product of two contiguous float32 vectors of any one length."""
    full_slots = len(a) // LANES
    sums = spread(0.0)
    for slot in range(full_slots):
        sums += load(a, slot) * load(b, slot)
    result = total(sums)
    for j in range(full_slots * LANES, len(a)):
        result += a[j] * b[j]
    return result

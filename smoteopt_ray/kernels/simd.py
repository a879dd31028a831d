"""A vector of float32 lanes as a numba type, and raw pointers to load it from.

numba's automatic vectorizer handles neither exponentials nor register blocking. These are generic
LLVM vectors, so the same source compiles for AVX-512, AVX2 and NEON. Kernels call an intrinsic
without its first parameter, which numba supplies.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from smoteopt_ray.kernels.compiler import FEATURES, get_or_insert_function, jit_overload

LANES = 16 if "+avx512f" in FEATURES else 8

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)
_FLOATS_POINTER = _FLOATS.as_pointer()


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


vector = _VectorType()
pointer = types.CPointer(types.float32)


def _define_intrinsic(return_type: Any, *arg_types: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *values)` into a function that compiled code can call."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, *values) or context.get_dummy_value()

        typing_result = return_type(*arg_types), generate
        typer = (
            lambda context, a: typing_result,
            lambda context, a, b: typing_result,
            lambda context, a, b, c: typing_result,
            lambda context, a, b, c, d: typing_result,
            lambda context, a, b, c, d, e: typing_result,
        )[len(arg_types) - 1]
        typer.__name__ = emit.__name__
        return intrinsic(typer)

    return decorate


def _shuffle(builder: Any, a: Any, b: Any, indices: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT, len(indices)), indices))


def _emit_constant(value: float) -> Any:
    return ir.Constant(_FLOATS, [value] * LANES)


def _emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    function_type = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
    name = f"llvm.fmuladd.v{LANES}f32"
    return builder.call(get_or_insert_function(builder.module, function_type, name), [a, b, c])


def _emit_max(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _emit_min(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _reduce_lanes(builder: Any, value: Any, lanes: int) -> Any:
    while (count := value.type.count) > lanes:
        low = _shuffle(builder, value, value, list(range(count // 2)))
        value = builder.fadd(low, _shuffle(builder, value, value, list(range(count // 2, count))))
    return value


@intrinsic
def get_address(context: Any, array: Any) -> Any:
    """Return a pointer to a contiguous float32 `array`. `context` is numba's typing context."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return pointer(array), generate


@_define_intrinsic(pointer, pointer, types.int64)
def offset(builder: Any, start: Any, count: Any) -> Any:
    """Emit with `builder` the pointer `count` floats after `start`."""
    return builder.gep(start, [count])


@_define_intrinsic(vector, pointer, types.int64)
def load(builder: Any, start: Any, index: Any) -> Any:
    """Emit with `builder` an unaligned load of the vector at `start[index]`."""
    return builder.load(builder.bitcast(builder.gep(start, [index]), _FLOATS_POINTER), align=4)


@_define_intrinsic(types.none, pointer, types.int64, vector)
def store(builder: Any, start: Any, index: Any, value: Any) -> None:
    """Emit with `builder` an unaligned store of the vector `value` at `start[index]`."""
    builder.store(value, builder.bitcast(builder.gep(start, [index]), _FLOATS_POINTER), align=4)


@_define_intrinsic(vector, types.float32)
def splat(builder: Any, value: Any) -> Any:
    """Emit with `builder` a vector with `value` in every lane."""
    first = builder.insert_element(_emit_constant(0.0), value, _INT(0))
    return _shuffle(builder, first, first, [0] * LANES)


fma = _define_intrinsic(vector, vector, vector, vector)(_emit_fma)
_define_binary = _define_intrinsic(vector, vector, vector)
select_max, select_min = _define_binary(_emit_max), _define_binary(_emit_min)


@_define_intrinsic(vector, vector)
def sqrt(builder: Any, value: Any) -> Any:
    """Emit with `builder` the square root of each lane of `value`."""
    function_type, name = ir.FunctionType(_FLOATS, [_FLOATS]), f"llvm.sqrt.v{LANES}f32"
    return builder.call(get_or_insert_function(builder.module, function_type, name), [value])


@_define_intrinsic(vector, vector, vector, vector)
def select_if_positive(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Emit with `builder`, per lane, `if_true` where `condition` > 0 and `if_false` elsewhere."""
    is_positive = builder.fcmp_ordered(">", condition, _emit_constant(0.0))
    return builder.select(is_positive, if_true, if_false)


@_define_intrinsic(types.int64, vector, vector)
def compare_less(builder: Any, values: Any, limits: Any) -> Any:
    """Emit with `builder` a bitmask of the lanes where `values` < `limits`."""
    mask = builder.bitcast(builder.fcmp_ordered("<", values, limits), ir.IntType(LANES))
    return builder.zext(mask, ir.IntType(64))


@_define_intrinsic(types.int64, types.int64)
def count_trailing_zeros(builder: Any, bits: Any) -> Any:
    """Emit with `builder` the index of the lowest set bit of `bits`, which must be nonzero."""
    return builder.cttz(bits, ir.IntType(1)(1))


@_define_intrinsic(types.int32, types.int32)
def count_bits(builder: Any, bits: Any) -> Any:
    """Emit with `builder` the number of set bits in `bits`."""
    return builder.ctpop(bits)


@_define_intrinsic(types.float32, vector)
def sum_lanes(builder: Any, value: Any) -> Any:
    """Emit with `builder` the sum of the lanes of `value`."""
    return builder.extract_element(_reduce_lanes(builder, value, 1), _INT(0))


@_define_intrinsic(types.none, pointer, vector, vector, vector, vector)
def add_lane_sums(builder: Any, target: Any, a: Any, b: Any, c: Any, d: Any) -> None:
    """Emit with `builder` the addition of the lane sums of `a`, `b`, `c`, `d` to `target[:4]`."""

    def merge(left: Any, right: Any, first: list[int], second: list[int]) -> Any:
        def expand_pattern(pattern: list[int]) -> list[int]:
            return [i + p % 4 + p // 4 * LANES for i in range(0, LANES, 4) for p in pattern]

        terms = (_shuffle(builder, left, right, expand_pattern(p)) for p in (first, second))
        return builder.fadd(*terms)

    pairs = [merge(*pair, [0, 4, 1, 5], [2, 6, 3, 7]) for pair in ((a, b), (c, d))]
    totals = _reduce_lanes(builder, merge(pairs[0], pairs[1], [0, 1, 4, 5], [2, 3, 6, 7]), 4)
    destination = builder.bitcast(target, totals.type.as_pointer())
    builder.store(builder.fadd(builder.load(destination, align=4), totals), destination, align=4)


def _compute_exp2_coefficients() -> list[float]:
    """Return the quintic through 2**x at the Chebyshev nodes of [-1/2, 1/2], x**5 first."""
    nodes = np.array([math.cos((2 * i + 1) * math.pi / 12) / 2 for i in range(6)])
    return [float(np.float32(c)) for c in np.linalg.solve(np.vander(nodes), 2.0**nodes)]


@_define_intrinsic(vector, vector)
def exp2(builder: Any, exponent: Any) -> Any:
    """Emit with `builder` 2**`exponent`, for exponents up to 0, to float32 precision.

    The lower bound of -40 keeps products out of the subnormal range.
    """
    exponent = _emit_max(builder, exponent, _emit_constant(-40.0))
    exponent = _emit_min(builder, exponent, _emit_constant(0.0))
    rounding_constant = _emit_constant(1.5 * 2**23)  # adding it rounds into the lowest bits
    shifted = builder.fadd(exponent, rounding_constant)
    fraction = builder.fsub(exponent, builder.fsub(shifted, rounding_constant))
    power, *coefficients = map(_emit_constant, _compute_exp2_coefficients())
    for coefficient in coefficients:
        power = _emit_fma(builder, power, fraction, coefficient)
    scale = builder.shl(builder.bitcast(shifted, _INTS), ir.Constant(_INTS, [23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(power, _INTS), scale), _FLOATS)


def _define_operator(symbol: Any, name: str) -> None:
    apply = _define_binary(lambda builder, a, b: getattr(builder, name)(a, b))

    @jit_overload(symbol)
    def overload_vectors(a: Any, b: Any) -> Any:
        return (lambda a, b: apply(a, b)) if a == vector and b == vector else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")

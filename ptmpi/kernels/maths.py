"""Elementary functions on lanes, registered under their `math` and NumPy names.

LLVM does not vectorise the C library, so the common functions are polynomials here, good to
about two units in the last place. The rare ones call the C library lane by lane.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin

from ptmpi.kernels.compiler import inline
from ptmpi.kernels.lanes import (
    Lanes,
    call_llvm,
    define,
    fma,
    reinterpret,
    select,
    spread,
)

_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
# pi/2 in two parts whose products with a quadrant count below 2^20 are exact, and the remainder.
_HALF_PI = (1.57079632673412561417, 6.07710050630396597660e-11, 2.0222662487959506e-21)
_LARGEST_REDUCED = 1e6

_EXP = tuple(1 / math.factorial(k) for k in range(2, 14))
_ATANH = tuple(2 / k for k in range(3, 23, 2))
# (sin r - r) / r^3 and (cos r - 1) / r^2 in powers of r^2: Chebyshev fits up to r = pi/4.
_SIN = (
    -0.16666666666666666,
    0.008333333333330946,
    -0.0001984126983675497,
    2.755731610068303e-06,
    -2.5051131455427946e-08,
    1.591810123027412e-10,
)
_COS = (
    -0.5,
    0.04166666666666664,
    -0.0013888888888880767,
    2.480158729368715e-05,
    -2.755731556415141e-07,
    2.0875886390883725e-09,
    -1.1367978191553177e-11,
)


@intrinsic
def polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """Sum of coefficients[k] * x^k, by Horner's rule."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        terms = cgutils.unpack_tuple(builder, values[1])
        total, *lower = (spread(context, builder, t, types.float64, x) for t in reversed(terms))
        for term in lower:
            total = call_llvm(builder, "fmuladd", total, values[0], term)
        return total

    return x(x, coefficients), emit


def _each_lane(function: Any, context: Any, builder: Any, lanes: Lanes, *vectors: Any) -> Any:
    scalar = context.get_function(function, lanes.dtype(*[lanes.dtype] * len(vectors)))
    result = vectors[0].type(ir.Undefined)
    for lane in map(cgutils.int32_t, range(lanes.width)):
        value = scalar(builder, [builder.extract_element(vector, lane) for vector in vectors])
        result = builder.insert_element(result, value, lane)
    return result


@intrinsic
def _where_huge(typing: Any, x: Any, cosine: Any, value: Any) -> Any:
    """`value`, but from the C library in the lanes whose x is too large to reduce."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        angle, limit = values[0], values[0].type([_LARGEST_REDUCED] * x.width)
        huge = builder.fcmp_ordered(">", call_llvm(builder, "fabs", angle), limit)
        bits = builder.bitcast(huge, ir.IntType(x.width))
        result = cgutils.alloca_once_value(builder, values[2])
        # Marked as unlikely, or the calls would drive every vector out of its register.
        with builder.if_then(cgutils.is_not_null(builder, bits), likely=False):
            sine, cos = (_each_lane(f, context, builder, x, angle) for f in (math.sin, math.cos))
            builder.store(
                builder.select(huge, builder.select(values[1], cos, sine), values[2]), result
            )
        return builder.load(result)

    return x(x, types.boolean, x), emit


@inline
def _power_of_two(exponent: Any) -> Any:
    return reinterpret((exponent + 1023) << 52, np.float64)


@inline
def exp(x: Any) -> Any:
    x = min(max(x, -746.0), 710.0)
    rounded = fma(x, 1 / math.log(2), _ROUNDER)
    k = rounded - _ROUNDER
    r = fma(k, -_LN2_LOW, fma(k, -_LN2_HIGH, x))
    exponent = reinterpret(rounded, np.int64) - _ROUNDER_BITS
    half = exponent >> 1  # scaling in two halves reaches subnormals and infinity
    return (
        (fma(r * r, polynomial(r, _EXP), r) + 1.0)
        * _power_of_two(half)
        * _power_of_two(exponent - half)
    )


@inline
def log(x: Any) -> Any:
    subnormal = x < 2.3e-308
    bits = reinterpret(select(subnormal, x * 2.0**54, x), np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    f = reinterpret(bits - (exponent << 52), np.float64) - 1.0
    k = reinterpret(exponent + _ROUNDER_BITS, np.float64) - _ROUNDER - select(subnormal, 54.0, 0.0)
    s = f / (f + 2.0)
    near_one = fma(s, fma(s * s, polynomial(s * s, _ATANH), -f), fma(k, _LN2_LOW, f))
    special = select(x == 0.0, -np.inf, select(x > 0.0, np.inf, np.nan))
    return select((x > 0.0) & (x < np.inf), fma(k, _LN2_HIGH, near_one), special)


@inline
def _sin_or_cos(x: Any, cosine: bool) -> Any:
    rounded = fma(x, 2 / math.pi, _ROUNDER)
    k = rounded - _ROUNDER
    r = fma(k, -_HALF_PI[2], fma(k, -_HALF_PI[1], fma(k, -_HALF_PI[0], x)))
    z = r * r
    quadrant = reinterpret(rounded, np.int64) + cosine
    value = select(
        (quadrant & 1) == 0, fma(r * z, polynomial(z, _SIN), r), fma(z, polynomial(z, _COS), 1.0)
    )
    return _where_huge(x, cosine, select((quadrant & 2) == 0, value, -value))


@inline
def sin(x: Any) -> Any:
    return _sin_or_cos(x, False)


@inline
def cos(x: Any) -> Any:
    return _sin_or_cos(x, True)


def call_compiled(context: Any, builder: Any, function: Any, kinds: Any, values: Any) -> Any:
    """IR that calls a Numba function. Returns the result and its type."""
    function_type = types.Dispatcher(function)
    signature = function_type.get_call_type(context.typing_context, tuple(kinds), {})
    value = context.get_function(function_type, signature)(builder, values)
    return value, signature.return_type


def _vectorised(functions: tuple[Any, ...], implementation: Any) -> None:
    def emit(context: Any, builder: Any, lanes: Lanes, x: Any) -> Any:
        return call_compiled(context, builder, implementation, [lanes], [x])[0]

    define(functions, 1, emit)


def _lane_by_lane(functions: tuple[Any, ...], arity: int = 1) -> None:
    define(functions, arity, lambda *operands: _each_lane(functions[0], *operands))


@lower_builtin(operator.pow, Lanes, types.Integer)
@lower_builtin(operator.ipow, Lanes, types.Integer)
def _integer_power(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    # LLVM turns powi with a constant exponent into multiplications.
    vector = values[0].type
    name = f"llvm.powi.v{vector.count}f64.i32"
    kind = ir.FunctionType(vector, [vector, cgutils.int32_t])
    exponent = context.cast(builder, values[1], signature.args[1], types.int32)
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, name), [values[0], exponent]
    )


_vectorised((math.exp, np.exp), exp)
_vectorised((math.log, np.log), log)
_vectorised((math.sin, np.sin), sin)
_vectorised((math.cos, np.cos), cos)
_lane_by_lane((math.pow, operator.pow, operator.ipow, np.power), 2)
_lane_by_lane((operator.mod, operator.imod, np.mod), 2)
_lane_by_lane((math.atan2, np.arctan2), 2)
_lane_by_lane((math.hypot, np.hypot), 2)
_lane_by_lane((math.lgamma,))
for _name in ("tan", "tanh", "sinh", "cosh", "log1p", "expm1", "log10", "log2"):
    _lane_by_lane((getattr(math, _name), getattr(np, _name)))
for _name in ("sin", "cos", "tan"):
    _lane_by_lane((getattr(math, f"a{_name}"), getattr(np, f"arc{_name}")))

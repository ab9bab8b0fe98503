"""A NumPy generator for users' code: it draws from any stream, and is safe once compiled.

Numba's own methods take no arrays and check no arguments: a negative shape gives a plausible
number, and NaN an endless loop. Those here do both, and give the same numbers as NumPy's.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic, overload, overload_method, register_jitable, register_model
from numba.np.random.generator_core import NumPyRandomGeneratorTypeModel

from ptmpi.kernels.streams import WORDS

_BITS = types.NumPyRandomBitGeneratorType("bit_generator")
_FUNCTIONS = ("next_uint64", "next_uint32", "next_double")


class Dice(NamedTuple):
    """`generator` draws from the stream that is copied into `words`.

    SFC64's state is four words like a stream's, and then a flag for an unused half of a draw.
    """

    generator: np.random.Generator
    words: np.ndarray
    addresses: tuple[Any, ...]

    @classmethod
    def new(cls) -> "Dice":
        bits = np.random.SFC64(0)
        state = (ctypes.c_uint64 * (WORDS + 1)).from_address(bits.ctypes.state_address)
        pointers = (ctypes.cast(getattr(bits.ctypes, name), ctypes.c_void_p) for name in _FUNCTIONS)
        addresses = bits.ctypes.state_address, *(pointer.value for pointer in pointers)
        return cls(np.random.Generator(bits), np.ctypeslib.as_array(state), addresses)


class _Guarded(types.NumPyRandomGeneratorType):
    def __init__(self) -> None:
        super().__init__("Generator")
        self.name = "Generator"


register_model(_Guarded)(NumPyRandomGeneratorTypeModel)


@intrinsic
def generator_at(typing: Any, addresses: Any) -> Any:
    """The generator with these `Dice.addresses`. Passing the object itself costs 100 microseconds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = cgutils.create_struct_proxy(_BITS)(context, builder)
        fields = "state", *(f"fnptr_{name}" for name in _FUNCTIONS)
        for field, address in zip(fields, cgutils.unpack_tuple(builder, values[0]), strict=True):
            setattr(bits, field, address)
        generator = cgutils.create_struct_proxy(_Guarded())(context, builder)
        generator.bit_generator = bits._getvalue()
        return generator._getvalue()

    return _Guarded()(addresses), emit


@intrinsic
def _plain(typing: Any, rng: Any) -> Any:
    """With Numba's own methods."""
    plain = types.NumPyRandomGeneratorType("Generator")
    return plain(rng), lambda context, builder, signature, values: values[0]


def _method(function: Callable[..., Any]) -> None:
    typing = functools.wraps(function)(lambda *arguments, **keywords: function)
    overload_method(_Guarded, function.__name__)(typing)


def _family(draw: Any, is_valid: Any, dtype: Any = np.float64) -> Any:
    """`many(rng, a, b, size)` for numbers or arrays, from a draw and a check of two numbers."""
    draw, is_valid = register_jitable(draw), register_jitable(is_valid)

    @register_jitable
    def one(rng: Any, a: Any, b: Any, size: Any) -> Any:
        if not is_valid(a, b):
            raise ValueError("a distribution was given an argument out of its range")
        return dtype(draw(_plain(rng), a, b))

    def sized(rng: Any, a: Any, b: Any, size: Any) -> Any:
        values = np.empty(size, dtype)
        flat, a, b = values.ravel(), np.broadcast_to(a, size), np.broadcast_to(b, size)
        for place, (first, second) in enumerate(zip(a.flat, b.flat)):  # noqa: B905
            flat[place] = one(rng, first, second, None)
        return values

    def shaped(rng: Any, a: Any, b: Any, size: Any) -> Any:
        return many(rng, a, b, np.broadcast_shapes(np.shape(a), np.shape(b)))

    def many(rng: Any, a: Any, b: Any, size: Any) -> Any:
        if not isinstance(size, types.NoneType):
            return sized
        return shaped if isinstance(a, types.Array) or isinstance(b, types.Array) else one

    overload(many)(many)
    return many


_uniform = _family(lambda g, a, b: g.uniform(a, b), lambda a, b: a <= b)
_normal = _family(lambda g, a, b: g.normal(a, b), lambda a, b: b >= 0)
_exponential = _family(lambda g, a, b: g.exponential(a), lambda a, b: a >= 0)
_gamma = _family(lambda g, a, b: g.gamma(a, b), lambda a, b: a >= 0 and b >= 0)
_beta = _family(lambda g, a, b: g.beta(a, b), lambda a, b: a > 0 and b > 0)
_student = _family(lambda g, a, b: g.standard_t(a), lambda a, b: a > 0)
_wald = _family(lambda g, a, b: g.wald(a, b), lambda a, b: a > 0 and b > 0)
_poisson = _family(lambda g, a, b: g.poisson(a), lambda a, b: 0 <= a < 9e18, np.int64)
_binomial = _family(
    lambda g, a, b: g.binomial(int(a), b), lambda a, b: a >= 0 and 0 <= b <= 1, np.int64
)


@_method
def uniform(rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return _uniform(rng, low, high, size)


@_method
def normal(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return _normal(rng, loc, scale, size)


@_method
def exponential(rng: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return _exponential(rng, scale, 0, size)


@_method
def gamma(rng: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return _gamma(rng, shape, scale, size)


@_method
def standard_gamma(rng: Any, shape: Any, size: Any = None) -> Any:
    return _gamma(rng, shape, 1.0, size)


@_method
def chisquare(rng: Any, df: Any, size: Any = None) -> Any:
    return _gamma(rng, df / 2, 2.0, size)


@_method
def beta(rng: Any, a: Any, b: Any, size: Any = None) -> Any:
    return _beta(rng, a, b, size)


@_method
def standard_t(rng: Any, df: Any, size: Any = None) -> Any:
    return _student(rng, df, 0, size)


@_method
def wald(rng: Any, mean: Any, scale: Any, size: Any = None) -> Any:
    return _wald(rng, mean, scale, size)


@_method
def poisson(rng: Any, lam: Any = 1.0, size: Any = None) -> Any:
    return _poisson(rng, lam, 0, size)


@_method
def binomial(rng: Any, n: Any, p: Any, size: Any = None) -> Any:
    return _binomial(rng, n, p, size)


@_method
def dirichlet(rng: Any, alpha: Any) -> Any:
    weights = np.asarray(alpha)
    if weights.max() >= 0.1:
        parts = _gamma(rng, weights, 1.0, None)
        return parts / parts.sum()
    # Every gamma could underflow, so break a stick instead.
    parts, later = np.zeros(len(weights)), np.cumsum(weights[::-1])[::-1]
    left = 1.0
    for place in range(len(weights) - 1):
        share = _beta(rng, weights[place], later[place + 1], None)
        parts[place], left = left * share, left * (1 - share)
    parts[-1] = left
    return parts


@_method
def choice(rng: Any, a: int, p: Any) -> int:
    """One of 0 to a - 1."""
    total = 0.0
    for share in p:
        total += share if share >= 0 else np.nan
    if len(p) != a or not abs(total - 1) < 1.5e-8:
        raise ValueError("p must hold a probability for each choice")
    left = rng.random() * total
    for place in range(a - 1):
        left -= p[place]
        if left < 0:
            return place
    return a - 1

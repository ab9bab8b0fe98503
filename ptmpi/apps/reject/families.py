"""The common proposals on lanes. Each gives a standard draw and its log density."""

import functools
import math
from typing import Any

from ptmpi.kernels.compiler import inline, kernel
from ptmpi.kernels.lanes import PACK, like, store
from ptmpi.kernels.maths import cos, exp, log, sin
from ptmpi.kernels.streams import load_streams, normal_pair, store_streams, uniform

_LOG_PI, _LOG_ROOT_2PI = math.log(math.pi), math.log(2 * math.pi) / 2


@inline
def _uniform(stream: Any, shape: float) -> Any:
    u, stream = uniform(stream)
    return u, like(u, 0.0), stream


@inline
def _expon(stream: Any, shape: float) -> Any:
    u, stream = uniform(stream)
    log_u = log(u)
    return -log_u, log_u, stream


@inline
def _laplace(stream: Any, shape: float) -> Any:
    u, stream = uniform(stream)
    log_tail = log(1.0 - abs(2.0 * u - 1.0))
    return math.copysign(log_tail, u - 0.5), log_tail - math.log(2), stream


@inline
def _logistic(stream: Any, shape: float) -> Any:
    u, stream = uniform(stream)
    below, above = log(u), log(1.0 - u)
    return below - above, below + above, stream


@inline
def _cauchy(stream: Any, shape: float) -> Any:
    u, stream = uniform(stream)
    angle = math.pi * (u - 0.5)
    cosine = cos(angle)
    return sin(angle) / cosine, 2.0 * log(cosine) - _LOG_PI, stream


@inline
def _norm(stream: Any, shape: float) -> Any:
    y, _, stream = normal_pair(stream)
    return y, -0.5 * y * y - _LOG_ROOT_2PI, stream


@inline
def _t(stream: Any, freedom: float) -> Any:
    """The polar method: one coordinate of a point of the bivariate t."""
    u, stream = uniform(stream)
    v, stream = uniform(stream)
    ratio = math.sqrt(exp(log(u) * (-2 / freedom)) - 1.0) * cos(2 * math.pi * v)
    return ratio * math.sqrt(freedom), log(1.0 + ratio * ratio) * (-(freedom + 1) / 2), stream


_STANDARD = {
    "uniform": _uniform,
    "expon": _expon,
    "laplace": _laplace,
    "logistic": _logistic,
    "cauchy": _cauchy,
    "norm": _norm,
    "t": _t,
}
_FOLDED = {"halfnorm": "norm", "halfcauchy": "cauchy"}
_T_FREEDOM = (0.5, 1000)  # beyond these, the formula overflows or loses digits


@functools.cache
def _proposal_kernel(standard: Any, folded: bool) -> Any:
    def propose(numbers: Any, streams: Any, x: Any, log_g: Any) -> None:
        shape, loc, scale, offset = numbers
        stream = load_streams(streams, 0)
        for first in range(0, len(x), PACK):
            y, log_density, stream = standard(stream, shape)
            store(x, first, (abs(y) if folded else y) * scale + loc)
            store(log_g, first, log_density + offset)
        store_streams(streams, 0, stream)

    return kernel(propose)


def compiled_proposal(name: str, shapes: tuple[float, ...], loc: float, scale: float) -> Any:
    """`propose(streams, x, log_g)`, or None for a family that is left to SciPy."""
    folded, shape = name in _FOLDED, shapes[0] if shapes else 0.0
    standard, offset = _STANDARD.get(_FOLDED.get(name, name)), math.log((1 + folded) / scale)
    if standard is None or (name == "t" and not _T_FREEDOM[0] <= shape <= _T_FREEDOM[1]):
        return None
    if name == "t":
        offset += (
            math.lgamma((shape + 1) / 2) - math.lgamma(shape / 2) - math.log(math.pi * shape) / 2
        )
    return functools.partial(_proposal_kernel(standard, folded), (shape, loc, scale, offset))

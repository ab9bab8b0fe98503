"""The Gibbs sweep, which runs compiled or as Python: conditional draws, then Metropolis steps."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.core import types
from numba.extending import overload, register_jitable

from ptmpi.apps.bayes.data import has_masked_values
from ptmpi.apps.bayes.leaps import leap
from ptmpi.kernels.compiler import helper, inline
from ptmpi.kernels.streams import WORDS

_TARGET_RATE, _GAIN, _LARGEST_LOG_SIZE = 0.4, 0.3, 100.0
_STEEPEST_LEAP = 50.0  # in log prior; the likelihood is spared points that are wilder
_LARGEST_ENERGY = 1e300


class BadValue(Exception):
    """A user's function returned something unusable."""


class Walk(NamedTuple):
    """The rows that take Metropolis steps."""

    rows: np.ndarray
    whole: np.ndarray  # by row of x: whether steps are whole numbers
    edges: np.ndarray  # (place in rows, side); NaN where the steps only add
    tuning: bool


def put(x: np.ndarray, rows: np.ndarray, values: Any) -> None:
    """Write a number, a tuple or an array into `rows` of x."""
    if isinstance(values, float) and len(rows) == 1 and math.isfinite(values):
        x[rows[0]] = values
        return
    if has_masked_values(values):
        raise BadValue("returned masked values. Return finite numbers")
    flat = np.hstack([np.ravel(v) for v in values]) if type(values) is tuple else np.ravel(values)
    if flat.dtype.kind not in "fiub":
        raise BadValue(f"returned {values!r:.60}. Return the new value")
    if len(flat) != len(rows):
        raise BadValue(f"returned {len(flat)} numbers for {len(rows)}. Match the shape of start")
    if not np.isfinite(flat).all():
        raise BadValue(f"returned {flat[~np.isfinite(flat)][0]}. Return finite numbers")
    x[rows] = flat


@overload(put, strict=False)
def _put_in_kernels(x: Any, rows: Any, values: Any) -> Any:
    def number(x: Any, rows: Any, values: Any) -> None:
        if len(rows) != 1 or not math.isfinite(values):
            raise BadValue
        x[rows[0]] = values

    def array(x: Any, rows: Any, values: Any) -> None:
        if len(rows) != values.size:
            raise BadValue
        for k, value in enumerate(values.flat):
            if not math.isfinite(value):
                raise BadValue
            x[rows[k]] = value

    if isinstance(values, types.BaseTuple):
        return _put_parts(values)
    if isinstance(values, types.List):
        return lambda x, rows, values: put(x, rows, np.array(values))
    return array if isinstance(values, types.Array) else number


def _put_parts(kinds: Any) -> Any:
    is_array = isinstance(kinds[0], types.Array)
    size = register_jitable((lambda value: value.size) if is_array else lambda value: 1)
    if len(kinds) == 1:
        return lambda x, rows, values: put(x, rows, values[0])

    def parts(x: Any, rows: Any, values: Any) -> None:
        count = size(values[0])
        put(x, rows[:count], values[0])
        put(x, rows[count:], values[1:])

    return parts


def one_draw(conditional: Any, place: int, takes_beta: bool) -> Any:
    count = int(takes_beta)

    def draw(x: Any, rng: Any, beta: float, data: Any, rows: Any) -> None:
        put(x, rows[place], conditional(x, rng, *((beta,)[:count] + data)))

    return inline(draw)


def in_turn(draws: list[Any]) -> Any:
    """Compiled code has no lists of functions. Halving keeps the compiler's recursion shallow."""
    if len(draws) < 2:
        return draws[0] if draws else inline(lambda x, rng, beta, data, rows: None)
    first, second = in_turn(draws[: len(draws) // 2]), in_turn(draws[len(draws) // 2 :])

    def both(x: Any, rng: Any, beta: float, data: Any, rows: Any) -> None:
        first(x, rng, beta, data, rows)
        second(x, rng, beta, data, rows)

    return inline(both) if len(draws) <= 4 else helper(both)


@register_jitable
def checked(log_density: float) -> float:
    if not log_density < math.inf:
        raise BadValue("returned NaN or +inf. Return -inf where the density is zero")
    return log_density


@register_jitable
def forgiven(log_density: float) -> float:
    return log_density if log_density < math.inf else -math.inf


def densities(check: Any, log_prior: Any, log_likelihood: Any) -> Any:
    def weigh(x: Any, data: Any, near: float, within: float) -> tuple[float, float]:
        """The log prior and the energy; no weight unless the first is `within` of `near`."""
        prior = check(log_prior(x, *data))
        if not abs(prior - near) < within:
            return -math.inf, math.inf
        return prior, -check(log_likelihood(x, *data))

    return weigh


def metropolis_steps(weigh: Any, weigh_forgivingly: Any) -> Any:
    """A leap may land where the user's functions overflow. Only at beta = 0 can that be of weight."""

    def walk(plan: Walk, x: Any, rng: Any, beta: float, data: Any, log_sizes: Any) -> float:
        """A step or a leap in each row, of a size that varies. Returns the energy."""
        prior, energy = weigh(x, data, 0.0, math.inf)
        for k in range(len(plan.rows)):
            row, old = plan.rows[k], x[plan.rows[k]]
            leaping = not math.isnan(plan.edges[k, 0]) and rng.random() < 0.5
            size = k + leaping * len(plan.rows)
            step = math.exp(log_sizes[size] + 2 * rng.random() - 1) * rng.standard_normal()
            if leaping:
                x[row], jacobian = leap(old, plan.edges[k, 0], plan.edges[k, 1], step)
                limits = prior - jacobian, _STEEPEST_LEAP
                proposed = weigh_forgivingly(x, data, *limits) if beta else weigh(x, data, *limits)
            else:
                x[row], jacobian = old + (np.rint(step) if plan.whole[row] else step), 0.0
                proposed = weigh(x, data, 0.0, math.inf)
            gain = proposed[0] + jacobian - prior - (beta * (proposed[1] - energy) if beta else 0.0)
            accept = -rng.standard_exponential() < gain
            if accept:
                prior, energy = proposed
            else:
                x[row] = old
            if plan.tuning:
                log_sizes[size] = min(
                    log_sizes[size] + _GAIN * (accept - _TARGET_RATE), _LARGEST_LOG_SIZE
                )
        return float(energy)

    return walk


def sweeps(draw: Any, weigh: Any, walk: Any) -> Callable[..., None]:
    def sweep(
        rng: Any, words: Any, rows: Any, walked: Any, data: Any, replicas: Any, steps: int
    ) -> None:
        """A replica that fails keeps its state and stream, so that Python can repeat the failure."""
        plan = Walk(*walked)  # a named tuple is slow to pass from Python
        state, energies, betas, streams, log_sizes, moments, x, sizes, log_priors = replicas
        for replica in range(len(state)):
            beta = betas[replica, 0]
            _copy(state[replica, :, 0], x)
            _copy(log_sizes[replica, :, 0], sizes)
            _copy(streams[replica, :, 0], words)
            energy = energies[replica, 0]
            if not steps:
                log_priors[replica], energy = weigh(x, data, 0.0, math.inf)
            for step in range(steps):
                words[WORDS] = 0
                draw(x, rng, beta, data, rows)
                if len(sizes) or beta == 0 or beta == 1 or step == steps - 1:
                    energy = walk(plan, x, rng, beta, data, sizes)
                if beta == 1:
                    _accumulate(moments, replica, x, energy)
                elif beta == 0:  # the prior's energies may have no mean
                    _accumulate(moments, replica, x, math.asinh(min(energy, _LARGEST_ENERGY)))
            energies[replica, 0] = energy
            _copy(x, state[replica, :, 0])
            _copy(sizes, log_sizes[replica, :, 0])
            _copy(words, streams[replica, :, 0])

    return sweep


@register_jitable
def _copy(source: Any, target: Any) -> None:
    """Assigning to a slice would take seconds longer to compile."""
    for i in range(min(len(source), len(target))):
        target[i] = source[i]


@register_jitable
def _accumulate(moments: Any, replica: int, x: Any, energy: float) -> None:
    """Welford's update. The rows are the means of x and the energy, their squares, and a count."""
    moments[replica, -1, 0] += 1
    unit = 1 / moments[replica, -1, 0]
    for i in range(len(x) + 1):
        deviation = (x[i] if i < len(x) else energy) - moments[replica, i, 0]
        moments[replica, i, 0] += deviation * unit
        moments[replica, len(x) + 1 + i, 0] += deviation * deviation * (1 - unit)

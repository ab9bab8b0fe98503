"""The least bound M with f <= M g, or the reason why there is none; and the scale that lowers it."""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize

from ptmpi.apps.reject.proposal import Proposal
from ptmpi.apps.reject.survey import FINEST, NEGLIGIBLE, Survey, pole_at
from ptmpi.errors import InputError

LEAST_ACCEPTANCE = 1e-6
# A tail's log ratio that rises this much, and keeps its pace, has no limit.
_RISE, _STEADY = 1e-6, 0.9
_POLE_REACH, _POLE_RISE = 1000 * FINEST, 0.01
_CURVE_POINTS, _CURVE_TAIL = 400, 0.002
_FALLEN, _MOST_LOST = 25.0, 1e-4
_SCALES, _POOL, _HOPELESS, _NO_WORSE = 2.0 ** np.arange(-20, 21), 64, 1e6, 1e-7


class Envelope(NamedTuple):
    log_bound: float
    log_mass: float  # of the density
    peak: float  # where the ratio reaches the bound
    curve: np.ndarray  # rows x, f and g, with f scaled to a mass of 1
    support: tuple[float, float]

    @property
    def acceptance(self) -> float:
        return math.exp(min(self.log_mass - self.log_bound, 0))


def envelope_of(grid: Survey, proposal: Proposal) -> Envelope:
    ratios = grid.log_ratios()
    top = int(ratios.argmax())
    if _has_heavier_tail(grid, ratios, proposal.centre):
        side = "right" if grid.x[top] > proposal.centre else "left"
        raise InputError(
            f"there is no finite bound: the density's {side} tail is heavier than that of "
            f'{proposal.text}. Choose a proposal with heavier tails, such as cauchy or "t(0.5)".'
        )
    _require_no_pole(grid, ratios, top, proposal.width)
    # Between the grid and the ends, where both may have a pole, the ratio is taken as constant.
    ends = [(ratios[0], grid.support[0], grid.x[0]), (ratios[-1], grid.x[-1], grid.support[1])]
    with np.errstate(divide="ignore"):
        parts = [
            ratio + np.log(max(proposal.mass_between(low, high), 0)) for ratio, low, high in ends
        ]
    log_mass = np.logaddexp.reduce([grid.log_f.max() + math.log(grid.running_mass()[-1]), *parts])
    for end, ratio in zip(grid.support, ratios[[0, -1]], strict=True):
        rounded = (
            proposal.mass_between(end - math.ulp(end), end + math.ulp(end))
            if math.isfinite(end)
            else 0
        )
        if (lost := rounded * math.exp(min(ratio - log_mass, 700))) > _MOST_LOST:
            raise InputError(
                f"about {lost:.2%} of the density lies too near x = {end:g} to be told from it. "
                "Change the variable so that the pole is at 0, or is gone."
            )
    return Envelope(ratios[top], log_mass, grid.x[top], _curve(grid, log_mass), grid.support)


def _has_heavier_tail(grid: Survey, ratios: np.ndarray, centre: float) -> bool:
    """Whether the ratio is still climbing, at no slower a pace, where the density fades from sight."""
    top, seen = int(ratios.argmax()), np.flatnonzero(grid.log_f > -np.inf)
    end = seen[-1] if grid.x[top] > centre else seen[0]
    outermost = end in (0, len(ratios) - 1) and math.isinf(grid.support[bool(end)])
    if not (outermost or grid.log_f[end] < grid.log_f.max() - NEGLIGIBLE):
        return False
    if ratios[top] == np.inf:
        return True
    if ratios[seen[-2:] if end == seen[-1] else seen[:2]].max() < ratios[top] - _FALLEN:
        return False  # an outer mode, not a tail
    reach = np.abs((grid.x - centre) / (grid.x[end] - centre))
    near, far = (ratios[reach <= share].max(initial=-np.inf) for share in (0.25, 0.5))
    return bool(far > -np.inf and ratios[top] - far > max(_RISE, _STEADY * (far - near)))


def _require_no_pole(grid: Survey, ratios: np.ndarray, top: int, width: float) -> None:
    reach = max(_POLE_REACH * width, 1000 * math.ulp(grid.x[top]))
    if ratios[top] == np.inf:
        raise InputError(
            f"there is no finite bound: the proposal never draws near x = {grid.x[top]:.6g}, where "
            "the density is not 0. Choose a proposal that does."
        )
    # On a mere slope the ratio rises no more over the last stretch than over the one before.
    close, closer = (
        max(
            np.interp(
                grid.x[top] + way * step, grid.x, np.maximum(ratios, -1e300), -np.inf, -np.inf
            )
            for way in (-1, 1)
        )
        for step in (2 * reach, reach)
    )
    if ratios[top] - closer > _POLE_RISE + 2 * (closer - close):
        raise pole_at(grid.x[top])


def _curve(grid: Survey, log_mass: float) -> np.ndarray:
    """Evenly spaced points, and as many at even steps of the mass, so that a spike shows."""
    by_mass = grid.quantiles(np.linspace(_CURVE_TAIL, 1 - _CURVE_TAIL, _CURVE_POINTS))
    low, high = by_mass[[_CURVE_POINTS // 10, -_CURVE_POINTS // 10]]
    margin = 2 * (high - low)
    even = np.linspace(
        max(by_mass[0] - margin / 8, low - margin),
        min(by_mass[-1] + margin / 8, high + margin),
        _CURVE_POINTS,
    )
    wanted = np.append(even, by_mass[(by_mass > even[0]) & (by_mass < even[-1])])
    places = np.unique(np.minimum(np.searchsorted(grid.x, wanted), len(grid.x) - 1))
    return np.array(
        [grid.x[places], np.exp(grid.log_f[places] - log_mass), np.exp(grid.log_g[places])]
    )


def best_scale(grid: Survey, proposal: Proposal) -> Proposal:
    """A scan of the highest point in each stretch of the grid, and then Brent's method on all."""
    seen = np.flatnonzero(grid.log_f > -np.inf)
    stretches = np.resize(seen, (-(-len(seen) // _POOL), _POOL))
    few = np.append(
        seen[[0, -1]],
        np.take_along_axis(stretches, grid.log_f[stretches].argmax(axis=1)[:, None], 1),
    )

    def log_bound(log_scale: float, places: np.ndarray) -> float:
        ratios = grid.log_f[places] - proposal.log_density(grid.x[places], math.exp(log_scale))
        return float(min(ratios.max() - grid.log_f.max(), _HOPELESS))

    low, high = grid.quantiles([0.25, 0.75])
    logs = np.log(_SCALES * (high - low) * proposal.scale / proposal.width)
    start = logs[np.argmin([log_bound(log, few) for log in logs])]
    found = optimize.minimize_scalar(
        log_bound, bounds=(start - 1, start + 1), args=(seen,), options={"xatol": 1e-7}
    )
    rounded = float(f"{math.exp(found.x):.4g}")
    scales = [rounded] if log_bound(math.log(rounded), seen) < found.fun + _NO_WORSE else []
    # The best scale may be the very least that still covers the tails or the support.
    for scale in [*scales, *(math.exp(found.x + margin) for margin in (1e-6, 1e-4, 1e-2))]:
        chosen = proposal.rescaled(float(f"{scale:.7g}"))
        trial = grid._replace(log_g=chosen.log_density(grid.x))
        if not _has_heavier_tail(trial, trial.log_ratios(), chosen.centre):
            break
    return chosen

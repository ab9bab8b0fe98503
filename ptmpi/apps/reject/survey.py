"""A density and a proposal on a grid that closes in on every peak of their ratio, and every jump."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ptmpi.apps.reject.density import Density
from ptmpi.apps.reject.proposal import Proposal
from ptmpi.apps.reject.verification import verify_on_grid
from ptmpi.errors import InputError

_POINTS, _REACH, FINEST = 2**17, 1e30, 1e-12  # the last two in widths of the proposal
_TO_AN_END, _TO_A_LANDMARK = np.geomspace(FINEST, 1, 4096), np.geomspace(FINEST, 1, 48)
_PEAKS, _ZOOM, _ZOOMS = 48, np.linspace(0, 1, 33), 12
_SPLIT, _SPLITS, _MOST_SPLIT, _ROUGH = np.linspace(0, 1, 18)[1:-1], 8, 2048, 1e-7
_SIDES, _MOST_BEYOND = np.array([-1, 1]), 1e-4
_BRANCH_OFFSET = 1e-7  # in widths of the proposal
NEGLIGIBLE, _UNSEEN = 100.0, 600.0  # by which the log density is below its peak

Support = tuple[float, float]
Points = tuple[np.ndarray, np.ndarray, np.ndarray]  # x, log f and log g


class Survey(NamedTuple):
    x: np.ndarray  # rising
    log_f: np.ndarray  # -inf where the density is too small to matter or to be trusted
    log_g: np.ndarray
    support: Support

    def log_ratios(self) -> np.ndarray:
        return _log_ratios(self.log_f, self.log_g)

    def running_mass(self) -> np.ndarray:
        """The integral of the density up to each point, in units of its peak."""
        f = np.exp(self.log_f - self.log_f.max())
        return np.append(0, np.cumsum((f[1:] + f[:-1]) * np.diff(self.x) / 2))

    def quantiles(self, levels: np.ndarray | list[float]) -> np.ndarray:
        running = self.running_mass()
        return np.asarray(np.interp(np.multiply(levels, running[-1]), running, self.x))


def _log_ratios(log_f: np.ndarray, log_g: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.where(log_f > -np.inf, log_f - log_g, -np.inf)


@functools.cache
def _unit_grid() -> np.ndarray:
    """Even near the middle, and ever sparser towards the ends."""
    return np.sinh(np.sinh(np.linspace(-1, 1, _POINTS) * np.arcsinh(np.arcsinh(_REACH))))


def survey(density: Density, proposal: Proposal, support: Support, landmarks: np.ndarray) -> Survey:
    low, high = max(support[0], proposal.support[0]), min(support[1], proposal.support[1])
    width = min(proposal.width, high - low) if low < high else proposal.width
    near = landmarks[:, None] + width * np.append(_TO_A_LANDMARK, -_TO_A_LANDMARK)
    ends = [low + width * _TO_AN_END, high - width * _TO_AN_END]
    x = np.concatenate([proposal.centre + proposal.width * _unit_grid(), near.ravel(), *ends])
    x = np.unique(x[(x > support[0] + FINEST * width / 2) & (x < support[1] - FINEST * width / 2)])
    log_f, inside = density(x), (x > low) & (x < high)
    while not verify_on_grid(density, x, log_f, _find_points_near(x, landmarks, width)):
        density.fall_back_to(density.way_index + 1)
        log_f = density(x)
    requested_support = support
    _require_cover(x[~inside & (log_f > density.floor)], proposal)
    x, log_f, support = _trimmed(x[inside], log_f[inside], (low, high), density.floor)

    floor = max(log_f.max() - _UNSEEN, density.floor)

    def at(points: np.ndarray) -> Points:
        values = density(points)
        return points, np.where(values > floor, values, -np.inf), proposal.log_density(points)

    grid = Survey(x, np.where(log_f > floor, log_f, -np.inf), proposal.log_density(x), support)
    _require_finite_mass(grid)
    refined = _refined(grid, at, 16 * FINEST * width)
    peaks = _largest(refined.log_ratios(), _PEAKS)
    if not verify_on_grid(density, refined.x, refined.log_f, peaks):
        density.fall_back_to(density.way_index + 1)
        return survey(density, proposal, requested_support, landmarks)
    return refined


def _find_points_near(x: np.ndarray, landmarks: np.ndarray, width: float) -> np.ndarray:
    """Return indices into `x` on both sides of each landmark, where the code is likely to branch."""
    sides = landmarks[:, None] + _BRANCH_OFFSET * width * _SIDES
    return np.minimum(np.searchsorted(x, sides.ravel()), len(x) - 1)


def _refined(grid: Survey, at: Callable[[np.ndarray], Points], finest: float) -> Survey:
    brackets, found = _peak_brackets(grid), []
    for _ in range(_ZOOMS):
        brackets = brackets[np.ptp(brackets, axis=1) > finest]
        found.append(at(brackets[:, :1] + np.ptp(brackets, axis=1, keepdims=True) * _ZOOM))
        best = _log_ratios(*found[-1][1:]).argmax(axis=1)[:, None]
        brackets = np.take_along_axis(found[-1][0], np.clip(best + _SIDES, 0, len(_ZOOM) - 1), 1)
    grid = _merged(grid, found)
    for _ in range(_SPLITS):
        if not len(cells := _rough_cells(grid, finest)):
            break
        grid = _merged(grid, [at(grid.x[cells, None] + np.diff(grid.x)[cells, None] * _SPLIT)])
    return grid


def _require_finite_mass(grid: Survey) -> None:
    for end in (0, -1):
        beyond = np.exp(grid.log_f[end] - grid.log_f.max()) * abs(grid.x[end])
        if np.isinf(grid.support[end]) and beyond > _MOST_BEYOND * grid.running_mass()[-1]:
            raise InputError(
                f"the density has no finite integral: it has not died away by x = {grid.x[end]:.2g}. "
                "Correct it, or give --support=LOW,HIGH."
            )


def _require_cover(stray: np.ndarray, proposal: Proposal) -> None:
    if len(stray):
        low, high = proposal.support
        example = stray[np.abs(np.abs(stray - proposal.centre) - 3 * proposal.width).argmin()]
        raise InputError(
            f"the proposal {proposal.text} only draws from {low:g} to {high:g}, but the density "
            f"is not 0 at x = {example:.6g}. Choose a wider proposal or, "
            f"to cut the density off, give --support={low:g},{high:g}."
        )


def _trimmed(
    x: np.ndarray, log_f: np.ndarray, support: Support, floor: float
) -> tuple[np.ndarray, np.ndarray, Support]:
    """Without the far tails in which a formula overflows, and single points such as 0 / 0."""
    valid = log_f < np.inf
    peak = log_f[valid].max(initial=-np.inf)
    if not peak > floor + NEGLIGIBLE / 2 and valid.all():
        raise InputError(
            "the density is 0, or all but, wherever it was tried. Show where it lies with "
            "--look-at X, or return its logarithm and give --log."
        )
    first, last = (
        np.flatnonzero(valid & (log_f >= peak - NEGLIGIBLE))[[0, -1]]
        if peak > floor
        else (0, len(x))
    )
    faults = np.flatnonzero(~valid)
    start = faults[faults < first].max(initial=-1) + 1
    stop = int(faults[faults > last].min(initial=len(x)))
    # Only after a fading.
    start, stop = start * (start < first), stop if stop > last + 1 else len(x)
    faults = faults[(faults >= start) & (faults < stop)]
    serious = np.union1d(faults[1:][np.diff(faults) == 1], faults[log_f[faults] == np.inf])
    if len(serious):
        raise undefined_at(x[serious[np.abs(np.abs(x[serious]) - 1).argmin()]])
    support = (x[start] if start else support[0], x[stop - 1] if stop < len(x) else support[1])
    valid[:start] = valid[stop:] = False
    return x[valid], log_f[valid], support


def undefined_at(x: float) -> InputError:
    return InputError(
        f"the density is negative, infinite or undefined at x = {x:.6g}. Return 0 where there is "
        "none, or give --support=LOW,HIGH. A log density needs --log."
    )


def _peak_brackets(grid: Survey) -> np.ndarray:
    """Round the highest peaks of the ratio, and the sharpest bumps, which may be a spike's foot."""
    ratios = np.pad(np.clip(grid.log_ratios(), -1e300, 1e300), 1, constant_values=-1e300)
    below, own, above = ratios[:-2], ratios[1:-1], ratios[2:]
    peaks = np.flatnonzero((own > below) & (own >= above))
    slopes = np.diff(np.clip(own, -1e100, 1e100)) / np.diff(grid.x)
    bends = -np.diff(slopes) * np.minimum(np.diff(grid.x)[1:], np.diff(grid.x)[:-1])
    places = np.union1d(peaks[_largest(own[peaks], _PEAKS)], 1 + _largest(bends, _PEAKS))
    return grid.x[np.clip(places[:, None] + _SIDES, 0, len(grid.x) - 1)]


def _rough_cells(grid: Survey, finest: float) -> np.ndarray:
    """Those whose share of the integral is in most doubt."""
    f, lengths = np.exp(grid.log_f - grid.log_f.max()), np.diff(grid.x)
    doubts = np.abs(np.diff(f)) * lengths * (lengths > finest)
    rough = np.flatnonzero(doubts > _ROUGH * (f[1:] @ lengths))
    return rough[_largest(doubts[rough], _MOST_SPLIT)]


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """`argpartition` is slow among as many ties as a density's empty tails make."""
    if len(values) <= count:
        return np.arange(len(values))
    least = np.partition(values, -count)[-count]
    return np.append(np.flatnonzero(values > least), np.flatnonzero(values == least))[:count]


def _merged(grid: Survey, parts: list[Points]) -> Survey:
    x, log_f, log_g = (
        np.concatenate(column, axis=None) for column in zip(grid[:3], *parts, strict=True)
    )
    for pole in x[log_f == np.inf][:1]:
        raise pole_at(pole)
    x, order = np.unique(x, return_index=True)
    return Survey(x, log_f[order], log_g[order], grid.support)


def pole_at(x: float) -> InputError:
    return InputError(
        f"there is no finite bound: the density over the proposal's grows without limit towards "
        f"x = {round(x, 9) + 0:.6g}. Choose a proposal with as strong a pole there, such as a "
        "gamma or a beta."
    )

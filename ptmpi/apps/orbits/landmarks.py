"""The landmarks by which orbits are told apart.

An orbit's landmarks are its points at whole steps, for a map or a driven flow. Otherwise they are
where it rises through the section or, with no section, where its height peaks. They do not depend
on where the orbit was entered.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ptmpi.apps.orbits.polisher import Orbits, Polisher

SAME_POINT = 1e-6  # in units of the scales
_TRIED_NODES = 4
_MOST_SECANTS, _SETTLED = 80, 1e5  # the last secant's share of a gap, in tolerances

Gauge = Callable[[np.ndarray], np.ndarray]  # of points; it rises through zero at a landmark


class Landmarks(NamedTuple):
    """Landmarks of several orbits, by orbit and then in order of time."""

    orbit: np.ndarray
    time: np.ndarray
    point: np.ndarray  # (row, landmark)

    def only(self, chosen: np.ndarray) -> "Landmarks":
        return Landmarks(self.orbit[chosen], self.time[chosen], self.point[:, chosen])


def _gauge(polisher: Polisher, points: np.ndarray) -> np.ndarray:
    if polisher.system.section:
        axis, level = polisher.system.section
        return polisher.space.difference(points, np.full((1,) * points.ndim, level))[axis]
    return -polisher.space.climb(points, polisher.fine.velocity(points))


def landmarks(
    polisher: Polisher, orbits: Orbits, highest_only: bool = False, gauge: Gauge | None = None
) -> Landmarks:
    """A slight peak may be missed. The highest never is."""
    nodes, periods = orbits
    if polisher.space.step:
        marked = polisher.shares(periods, nodes.shape[1]) > 0
    else:
        section = None if gauge else polisher.system.section
        gauge = gauge or functools.partial(_gauge, polisher)
        levels = gauge(nodes)
        following = np.roll(levels, -1, axis=0)
        marked = (levels < 0) & (following >= 0) & np.isfinite(periods)
        if section and (wrap := polisher.space.wraps[section[0]]):  # not the jump, half a turn away
            marked &= following - levels < wrap / (2 * polisher.space.scales[section[0]])
    if highest_only:
        heights = np.where(marked, polisher.space.height(nodes), -np.inf)
        marked &= np.arange(len(marked))[:, None] == heights.argmax(axis=0)
    orbit, node = np.nonzero(marked.T)
    start, gap = nodes[:, node, orbit], polisher.space.step or periods[orbit] / nodes.shape[1]
    if not gauge or polisher.space.step:
        return Landmarks(orbit, node * gap, start)
    time, point = _crossing(
        polisher, gauge, start, gap, levels[node, orbit], following[node, orbit]
    )
    if section:
        point[section[0]] = section[1]
    return Landmarks(orbit, node * gap + time, point)


def _crossing(
    polisher: Polisher,
    gauge: Gauge,
    start: np.ndarray,
    gap: Any,
    below: np.ndarray,
    above: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """When and where the gauge is zero within `gap` of each start: secants, kept in a bracket."""
    point, time, level = start.copy(), gap.copy(), above.copy()
    older, older_level = np.zeros(len(gap)), below.copy()
    low, high, left = older.copy(), gap.copy(), np.arange(len(gap))
    settled = min(_SETTLED * polisher.fine.controls.tolerance, 1e-2)
    for attempt in range(_MOST_SECANTS):
        with np.errstate(all="ignore"):
            guess = (time - level * (time - older) / (level - older_level))[left]
        trusted = (low[left] <= guess) & (guess <= high[left]) & (attempt < 8 or attempt % 2 == 0)
        guess = np.where(trusted, guess, (low + high)[left] / 2)
        older[left], older_level[left], time[left] = time[left], level[left], guess
        point[:, left] = polisher.fine.advance(start[:, left], guess)
        level[left] = gauge(point[:, left])
        low, high = np.where(level < 0, time, low), np.where(level < 0, high, time)
        left = left[np.abs(guess - older[left]) > settled * gap[left]]
        if not len(left):
            break
    return time, point


def highest(polisher: Polisher, marks: Landmarks) -> Landmarks:
    """One of each orbit's landmarks."""
    heights = np.fmax(polisher.space.height(marks.point), -np.inf)
    peaks = np.full(marks.orbit.max(initial=0) + 1, -np.inf)
    np.maximum.at(peaks, marks.orbit, heights)
    tops = np.flatnonzero(heights == peaks[marks.orbit])
    return marks.only(tops[np.diff(marks.orbit[tops], prepend=-1) > 0])


def laps(polisher: Polisher, marks: Landmarks, orbits: int) -> np.ndarray:
    """How many times each orbit goes round its prime orbit; 0 for one with no landmark."""
    tops = highest(polisher, marks)
    top = tops.point[:, np.searchsorted(tops.orbit, marks.orbit)]
    returns = polisher.space.distance(marks.point, top) < SAME_POINT
    return np.bincount(marks.orbit[returns], minlength=orbits)


def coincide(polisher: Polisher, orbits: Orbits, points: np.ndarray) -> np.ndarray:
    """Whether each orbit is the one, of the same period, through its point. Needs no landmarks."""
    each, scales = np.arange(len(orbits.periods)), polisher.space.scales[:, None, None]
    # Nodes crowd where an orbit is slow, so there the other has one close by.
    slowest = np.abs(polisher.fine.velocity(orbits.nodes) / scales).max(axis=0).argmin(axis=0)
    goals = orbits.nodes[:, slowest, each]
    others = polisher.trace(polisher.fine, points, orbits.periods, polisher.fine_nodes).nodes
    nearest = np.argsort(polisher.space.distance(others, goals[:, None]), axis=0)[:_TRIED_NODES]
    starts, gaps = others[:, nearest - 1, each], orbits.periods / polisher.fine_nodes
    times = np.tile(gaps, (len(nearest), 1))
    for _ in range(6):
        there = polisher.fine.advance(starts, times)
        misses = polisher.space.difference(there, goals[:, None])
        slopes = polisher.fine.velocity(there) / scales
        times = np.clip(
            times - (misses * slopes).sum(axis=0) / (slopes**2).sum(axis=0), 0, 2 * gaps
        )
    return np.asarray((np.abs(misses).max(axis=0) < SAME_POINT).any(axis=0))

"""The isolated orbits found so far, each once."""

import functools
from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from ptmpi.apps.orbits.landmarks import SAME_POINT, Landmarks, coincide, highest, landmarks, laps
from ptmpi.apps.orbits.polisher import Orbits, Polisher
from ptmpi.apps.orbits.space import Space
from ptmpi.apps.orbits.stability import has_a_further_one
from ptmpi.engine.model import Arrays

UNKNOWN = -1
_SAME_TAG, _SAME_PERIOD = 1e-6, 1e-8  # relative; the first must hold for rough orbits too
_BLUR = 5e-4  # with a further multiplier of 1, an orbit's place is only so sure
# Across the box: the means of a gentle function agree too well on neighbouring orbits.
_RIPPLES = 500


def empty_catalogue(rows: int, size: int) -> Arrays:
    """The catalogue is part of the run's memory: a row for each orbit, and for each landmark."""
    return {
        "period": np.zeros(0),
        "found_at": np.zeros(0, np.int64),  # the step
        "sightings": np.zeros(0, np.int64),
        "multipliers": np.zeros((0, size, 2)),
        "landmark": np.zeros((0, rows)),
        "landmark_orbit": np.zeros(0, np.int64),
    }


def appended(memory: Arrays, rows: Arrays) -> Arrays:
    return memory | {name: np.concatenate([memory[name], rows[name]]) for name in rows}


def as_pairs(multipliers: np.ndarray) -> np.ndarray:
    return np.stack([multipliers.real, multipliers.imag], axis=-1)


def tags(space: Space, marks: Landmarks, periods: np.ndarray) -> np.ndarray:
    """What tells apart orbits that pass through nearly one point: for a free flow, the period.

    Where periods are whole steps it is a mean over all landmarks instead, between 2 and 4.
    """
    if not space.step:
        return periods
    waves = np.bincount(marks.orbit, np.sin(_RIPPLES * space.height(marks.point)), len(periods))
    return 3 + waves * space.step / periods


def _near_pairs(
    keys: np.ndarray, rising: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """The places in both arrays of every two values within `reach` of each other."""
    asked = np.argsort(keys)[: (~np.isnan(keys)).sum()]  # a search in order stays in the cache
    low, high = np.searchsorted(rising, [keys[asked] - reach, keys[asked] + reach])
    counts = high - low
    shifts = np.repeat(low - (counts.cumsum() - counts), counts)
    return np.repeat(asked, counts), np.arange(len(shifts)) + shifts


class Index:
    """Points (row, point) with their tags, in order of height."""

    def __init__(self, space: Space, points: np.ndarray, point_tags: np.ndarray) -> None:
        heights = space.height(points)
        self.space, self.order = space, np.argsort(heights)
        self.heights, self.tags = heights[self.order], point_tags[self.order]
        self.points = points.take(self.order, axis=1)

    def first_matches(self, points: np.ndarray, own_tags: np.ndarray) -> np.ndarray:
        """For each point, the first of those indexed at the same place whose tag divides its own."""
        asked, near = _near_pairs(self.space.height(points), self.heights, SAME_POINT)
        ratios = own_tags[asked] / self.tags[near]
        alike = np.abs(ratios - np.rint(ratios)) < _SAME_TAG * ratios
        asked, near = asked[alike], near[alike]
        same = self.space.distance(points.take(asked, 1), self.points.take(near, 1)) < SAME_POINT
        first = np.full(len(own_tags), len(self.order))
        np.minimum.at(first, asked[same], self.order[near[same]])
        return np.where(first < len(self.order), first, UNKNOWN)


def kept_while_unchanged[T](
    work: Callable[[Arrays, Polisher], T],
) -> Callable[[Arrays, Polisher], T]:
    """For what follows from a search's isolated orbits alone, since most rounds add none."""
    latest: WeakKeyDictionary[Polisher, tuple[np.ndarray, T]] = WeakKeyDictionary()

    @functools.wraps(work)
    def remembered(memory: Arrays, polisher: Polisher) -> T:
        known = latest.get(polisher)
        if known is None or known[0] is not memory["landmark"]:
            known = latest[polisher] = memory["landmark"], work(memory, polisher)
        return known[1]

    return remembered


def known_landmarks(memory: Arrays) -> Landmarks:
    """Their times are not kept."""
    owners = memory["landmark_orbit"]
    return Landmarks(owners, np.full(len(owners), np.nan), memory["landmark"].T)


@kept_while_unchanged
def _index(memory: Arrays, polisher: Polisher) -> Index:
    marks = known_landmarks(memory)
    return Index(
        polisher.space, marks.point, tags(polisher.space, marks, memory["period"])[marks.orbit]
    )


def identify(
    memory: Arrays, polisher: Polisher, points: np.ndarray, own_tags: np.ndarray
) -> np.ndarray:
    """The number of the orbit that each landmark lies on, or UNKNOWN."""
    found = _index(memory, polisher).first_matches(points, own_tags)
    return np.asarray(np.append(memory["landmark_orbit"], UNKNOWN)[found])


def first_landmarks(memory: Arrays) -> np.ndarray:
    """A point (row, orbit) of each orbit."""
    rows = np.searchsorted(memory["landmark_orbit"], np.arange(len(memory["period"])))
    return np.asarray(memory["landmark"][rows].T)


def prime_orbits(
    polisher: Polisher, points: np.ndarray, periods: np.ndarray
) -> tuple[Orbits, Landmarks]:
    """The exact orbits through rough points, less any that fail or go round twice."""
    orbits = polisher.close_exactly(points, periods)
    marks = landmarks(polisher, orbits)
    return _chosen(orbits, marks, np.flatnonzero(laps(polisher, marks, len(periods)) == 1))


def _chosen(orbits: Orbits, marks: Landmarks, kept: np.ndarray) -> tuple[Orbits, Landmarks]:
    marks = marks.only(np.isin(marks.orbit, kept))
    return orbits.only(kept), marks._replace(orbit=np.searchsorted(kept, marks.orbit))


def _are_repeats(
    polisher: Polisher, new: Orbits, points: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """Which `new` orbits are earlier ones after all, as where a sharp turn has hidden a landmark.

    `points` lie on the orbits whose periods are `known`, and then on the new ones.
    """
    periods = np.append(known, new.periods)
    order = np.argsort(periods)
    own, other = _near_pairs(np.log(new.periods), np.log(periods[order]), _SAME_PERIOD)
    other = order[other]
    own, other = own[other < len(known) + own], other[other < len(known) + own]
    return np.isin(
        np.arange(len(new.periods)), own[coincide(polisher, new.only(own), points[:, other])]
    )


def _is_blur(space: Space, points: np.ndarray, known: np.ndarray) -> bool:
    """At a bifurcation, points all round one orbit close as well as rounding can tell."""

    def near(others: np.ndarray) -> np.ndarray:
        return space.distance(points[:, :, None], others[:, None]) < _BLUR

    return bool(near(known).any(axis=1).all() or (near(points).sum(axis=1) > 1).all())


def with_orbits(
    memory: Arrays,
    polisher: Polisher,
    found: tuple[Orbits, Landmarks],
    multipliers: np.ndarray,
    step: int,
) -> Arrays:
    """The catalogue with those of the `found` orbits, whose multipliers are not NaN, that are new."""
    (orbits, marks), space = found, polisher.space
    tops, own = highest(polisher, marks).point, tags(space, marks, orbits.periods)
    twins = Index(space, marks.point, own[marks.orbit]).first_matches(tops, own)
    new = (marks.orbit[twins] == np.arange(len(own))) & np.isfinite(multipliers[:, 0])
    kept = np.flatnonzero(new & (identify(memory, polisher, tops, own) == UNKNOWN))
    if not space.step:
        points = np.c_[first_landmarks(memory), tops[:, kept]]
        kept = kept[~_are_repeats(polisher, orbits.only(kept), points, memory["period"])]
    blurred = has_a_further_one(multipliers[kept], not space.step)
    for orbit in kept[blurred]:
        others = marks.only(
            np.isin(
                marks.orbit,
                kept[(kept < orbit) | (orbits.periods[kept] < 0.9 * orbits.periods[orbit])],
            )
        )
        if _is_blur(
            space, marks.point[:, marks.orbit == orbit], np.c_[memory["landmark"].T, others.point]
        ):
            kept = kept[kept != orbit]
    if not len(kept):
        return memory
    orbits, marks = _chosen(orbits, marks, kept)
    rows = {
        "period": orbits.periods,
        "found_at": np.full(len(kept), step),
        "sightings": np.zeros(len(kept), np.int64),
        "multipliers": as_pairs(multipliers[kept]),
        "landmark": space.wrapped(marks.point).T,
        "landmark_orbit": len(memory["period"]) + marks.orbit,
    }
    return appended(memory, rows)

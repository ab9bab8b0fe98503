"""What becomes of a near-return: a known orbit seen again, a new one, or one of a family."""

from typing import NamedTuple

import numpy as np

from ptmpi.apps.orbits import catalogue, families
from ptmpi.apps.orbits.arguments import tried
from ptmpi.apps.orbits.catalogue import UNKNOWN
from ptmpi.apps.orbits.landmarks import SAME_POINT, landmarks, laps
from ptmpi.apps.orbits.polisher import Orbits, Polisher
from ptmpi.apps.orbits.signatures import signature_size, signatures
from ptmpi.engine.model import Arrays

_LARGEST_GROUP = 24  # a symmetry that has not come full circle by then is not followed further
_OVERSHOOT = 1 + 1e-6  # of the longest period: a rough orbit may be exactly that long


class Sightings(NamedTuple):
    """Rough orbits, a row each. All is NaN where none was seen."""

    point: np.ndarray  # the highest landmark
    period: np.ndarray
    tag: np.ndarray
    signature: np.ndarray  # only of those not in the catalogue, and only once there are families


def sight(polisher: Polisher, memory: Arrays, rough: Orbits, anywhere: bool = False) -> Sightings:
    """Only orbits that meet the box count, unless `anywhere`."""
    space, count = polisher.space, len(rough.periods)
    shapes = (count, len(space.low)), count, count, (count, signature_size(polisher))
    seen = Sightings(*(np.full(shape, np.nan) for shape in shapes))
    closed = np.flatnonzero(np.isfinite(rough.periods))
    orbits = polisher.filled_in(rough.only(closed))
    tops = landmarks(polisher, orbits, highest_only=True)
    closed, orbits = closed[tops.orbit], orbits.only(tops.orbit)
    tags = catalogue.tags(
        space, landmarks(polisher, orbits) if space.step else tops, orbits.periods
    )
    new = catalogue.identify(memory, polisher, tops.point, tags) == UNKNOWN
    seen.point[closed], seen.period[closed], seen.tag[closed] = tops.point.T, orbits.periods, tags
    if new.any():
        closed, orbits = closed[new], orbits.only(new)
        rounds = np.maximum(laps(polisher, landmarks(polisher, orbits), len(closed)), 1)
        primes = orbits.periods / rounds
        wanted = primes <= polisher.max_period * _OVERSHOOT
        wanted &= anywhere or polisher.meet_the_box(orbits.nodes)
        seen.period[closed] = np.where(wanted, primes, np.nan)
        seen.tag[closed] /= 1 if space.step else rounds
        if len(memory["family_dimension"]):
            seen.signature[closed] = signatures(polisher, orbits, rounds)
    return seen


def images(
    polisher: Polisher, memory: Arrays, points: np.ndarray, periods: np.ndarray
) -> Sightings:
    """Of the orbits through `points` (row, orbit), under the system's symmetry."""
    system, moved = polisher.system, points.copy()
    assert system.symmetry is not None
    for point in moved.T:
        point[: system.size] = tried("the symmetry", system.symmetry, point[: system.size].copy())
    return sight(polisher, memory, polisher.close_roughly(moved, periods), anywhere=True)


def noted(polisher: Polisher, memory: Arrays, seen: Sightings, step: int) -> Arrays:
    """The memory with these sightings counted, and the new orbits and their images added."""
    seen = fresh = Sightings(*(values[np.isfinite(seen.period)] for values in seen))
    for power in range(_LARGEST_GROUP):
        orbits, kin = len(memory["period"]), len(memory["family_dimension"])
        memory = _with_new(polisher, memory, fresh, step)
        if power and len(memory["period"]) > orbits:
            memory = catalogue.appended(
                memory, {"images": np.arange(orbits, len(memory["period"]))}
            )
        if not polisher.system.symmetry:
            break
        seeds = families.seeds(memory)[kin:]
        points = np.c_[
            catalogue.first_landmarks(memory)[:, orbits:], memory["member_point"][seeds].T
        ]
        periods = np.append(memory["period"][orbits:], memory["member_period"][seeds])
        if not len(periods):
            break
        fresh = images(polisher, memory, points, periods)
    found = {
        "sightings": catalogue.identify(memory, polisher, seen.point.T, seen.tag),
        "family_sightings": families.identify(memory, seen.signature),
    }
    return memory | {
        name: memory[name] + np.bincount(which[which != UNKNOWN], minlength=len(memory[name]))
        for name, which in found.items()
    }


def _with_new(polisher: Polisher, memory: Arrays, seen: Sightings, step: int) -> Arrays:
    space = polisher.space
    new = catalogue.identify(memory, polisher, seen.point.T, seen.tag) == UNKNOWN
    new &= np.isfinite(seen.period) & (families.identify(memory, seen.signature) == UNKNOWN)
    if not new.any():
        return memory
    # Sightings of one orbit are thinned out by rounding first, or every two would be compared.
    cells = np.rint(np.c_[space.unit_box(seen.point[new].T).T, np.log(seen.tag[new])] / SAME_POINT)
    new = np.flatnonzero(new)[np.sort(np.unique(cells, axis=0, return_index=True)[1])]
    points, periods, tags = seen.point[new].T, seen.period[new], seen.tag[new]
    distinct = catalogue.Index(space, points, tags).first_matches(points, tags) == np.arange(
        len(new)
    )
    orbits, marks = catalogue.prime_orbits(polisher, points[:, distinct], periods[distinct])
    multipliers = polisher.multipliers(polisher.jacobians(orbits))
    memory, isolated = families.with_families(memory, polisher, (orbits, marks), multipliers, step)
    multipliers[~isolated] = np.nan
    return catalogue.with_orbits(memory, polisher, (orbits, marks), multipliers, step)

"""A few averages over an orbit, by which the orbits of a continuous family are recognised.

They do not depend on where the orbit was entered, and change smoothly along a family.
"""

import functools
from typing import Any

import numpy as np

from ptmpi.apps.orbits.polisher import Orbits, Polisher
from ptmpi.kernels import maths
from ptmpi.kernels.compiler import kernel
from ptmpi.kernels.lanes import PACK, add, load

SAME_FAMILY = 3e-4  # the farthest that a member's signature lies from its family's chords
_REFINEMENTS = 2
_WAVES, _WAVENUMBER = 10, 3.0
_WAVES_A_TURN = 1.7  # with none as high as 2, points half a turn apart would cancel


def signature_size(polisher: Polisher) -> int:
    return _WAVES + 1 + polisher.varied


@functools.cache
def _waves(size: int) -> np.ndarray:
    """A wavenumber for each coordinate and then a phase, as (row, wave), filled up to a pack."""
    generator = np.random.default_rng(0)
    rows = [*generator.normal(size=(size, _WAVES)), generator.uniform(0, 7, _WAVES)]
    return np.pad(rows, [(0, 0), (0, PACK - _WAVES)])


def signatures(polisher: Polisher, orbits: Orbits, laps: np.ndarray | int = 1) -> np.ndarray:
    """(orbit, feature): the means of plane waves, the prime period, and any varied parameters."""
    params = polisher.space.unit_box(orbits.nodes[:, 0])[polisher.system.size :]
    means = _means(polisher, orbits, _REFINEMENTS)
    return np.vstack([means, orbits.periods / laps / polisher.max_period, params]).T


@kernel
def _add_waves(waves: Any, places: Any, shares: Any, sums: Any) -> None:
    """`sums` is (orbit, even or odd nodes, wave)."""
    size = len(waves) - 1
    for node in range(len(shares)):
        for orbit in range(len(sums)):
            phase = load(waves, size, PACK)
            for axis in range(size):
                phase += load(waves, axis, PACK) * places[axis, node, orbit]
            add(sums, (orbit, node & 1), maths.cos(phase) * shares[node, orbit])


def _means(polisher: Polisher, orbits: Orbits, refinements: int) -> np.ndarray:
    space, size = polisher.space, polisher.system.size
    waves, sums = _waves(size).copy(), np.zeros((len(orbits.periods), 2, PACK))
    for numbers, scale, wrap in zip(waves, space.scales[:size], space.wraps, strict=False):
        if wrap:  # a whole number of waves must fit round an angle
            numbers[:] = 2 * np.pi * np.rint(numbers * _WAVES_A_TURN) * scale / wrap
        else:
            numbers *= _WAVENUMBER / np.sqrt(size)
    places = np.ascontiguousarray(space.unit_box(orbits.nodes))
    _add_waves(waves, places, polisher.shares(orbits.periods, places.shape[1]), sums)
    even, odd = sums[..., :_WAVES].transpose(1, 2, 0)
    # Where every other node gives another mean, the orbit has a spike that needs more of them.
    means, spiky = even + odd, np.abs(even - odd).max(axis=0) > SAME_FAMILY
    if refinements and not space.step and spiky.any():
        means[:, spiky] = _means(polisher, polisher.filled_in(orbits.only(spiky)), refinements - 1)
    return np.asarray(means)


def chord_distances(points: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """From each point to the straight piece between a start and an end, along the last axis."""
    chords, offsets = ends - starts, points - starts
    share = (offsets * chords).sum(axis=-1) / np.maximum((chords * chords).sum(axis=-1), 1e-300)
    return np.asarray(np.linalg.norm(offsets - share.clip(0, 1)[..., None] * chords, axis=-1))

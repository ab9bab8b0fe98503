"""Finding the orbits of a family beside the chords between its members, many at a time."""

import math
from typing import NamedTuple

import numpy as np

from ptmpi.apps.orbits.landmarks import SAME_POINT
from ptmpi.apps.orbits.members import Member, joined, members_of
from ptmpi.apps.orbits.polisher import Orbits, Polisher

_ALIGNED = 0.8  # a cosine


class Beside(NamedTuple):
    """Asks for the member beside the point that lies `share` of the way from `first` to `second`.

    A flow's chord also slips along the orbit. Beyond `second`, or if `radial`, that part is left
    out: it would build up, and lead round an equilibrium instead of through it.
    """

    first: Member
    second: Member
    share: float
    radial: bool = False
    polish: bool = True


def chords(polisher: Polisher, first: Orbits, second: Orbits) -> tuple[np.ndarray, np.ndarray]:
    """The changes in the nodes, and their lengths with those in the periods."""
    change = polisher.space.difference(second.nodes, first.nodes)
    longer = (second.periods - first.periods) / polisher.max_period
    return change, np.sqrt(_dots(change, change) / change.shape[1] + longer**2)


def answer(polisher: Polisher, asked: list[Beside]) -> list[Member | None]:
    """None where there is no such member."""
    firsts, seconds, *numbers = map(list, zip(*asked, strict=True))
    (share, radial, polish), first, second = map(np.array, numbers), joined(firsts), joined(seconds)
    change = polisher.space.difference(second.nodes, first.nodes)
    forward = _without_slip(polisher, change, np.where(radial, first.nodes, second.nodes))
    between = np.where(radial, 0, np.minimum(share, 1))
    move = (between * change + (share - between) * forward) * polisher.space.scales[:, None, None]
    guesses = Orbits(first.nodes + move, first.periods + share * (second.periods - first.periods))
    across = forward / np.sqrt(np.maximum(_dots(forward, forward), 1e-300) * forward.shape[1])
    orbits = polisher.close(polisher.exactly, guesses, across)
    orbits.nodes[..., ~polish], orbits.periods[~polish] = guesses.only(~polish)
    return arrivals(polisher, second, orbits, trusted=~polish)


def arrivals(
    polisher: Polisher, origins: Orbits, orbits: Orbits, trusted: np.ndarray | bool = False
) -> list[Member | None]:
    """`orbits` as members that have been reached from `origins`."""
    found: list[Member | None] = [None] * len(orbits.periods)
    closed = np.flatnonzero(np.isfinite(orbits.periods) & (trusted | ~_repeat(polisher, orbits)))
    if not len(closed):
        return found
    origins, orbits = origins.only(closed), orbits.only(closed)
    members, (change, strides) = members_of(polisher, orbits), chords(polisher, origins, orbits)
    # A step that ends beside a pitchfork falls on the other branch, which runs across the chord.
    change = _without_slip(polisher, change[:, :1], orbits.nodes[:, :1])
    ways = np.array([member.way[:-1] for member in members]).T[:, None]
    across = _dots(ways, change) ** 2 < _ALIGNED**2 * _dots(ways, ways) * _dots(change, change)
    for place, member, stride, crosses in zip(
        closed, members, strides.tolist(), across, strict=True
    ):
        if math.isfinite(member.trace):
            found[place] = member._replace(stride=stride, astray=bool(member.freedom + crosses > 1))
    return found


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ijk,ijk->k", first, second))


def _without_slip(polisher: Polisher, change: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    if polisher.space.step:
        return change
    slopes = polisher.fine.velocity(nodes) / polisher.space.scales[:, None, None]
    return np.asarray(change - slopes * (_dots(change, slopes) / _dots(slopes, slopes)))


def _repeat(polisher: Polisher, orbits: Orbits) -> np.ndarray:
    """Near a period doubling Newton's method may fall on the shorter orbit, taken twice."""
    space, (nodes, periods) = polisher.space, orbits
    counts = np.rint(periods / space.step) if space.step else periods * 0 + nodes.shape[1]
    shifts, repeats = np.arange(1, nodes.shape[1] // 2 + 1)[:, None], np.zeros(len(periods), bool)
    returns = space.distance(nodes[:, shifts[:, 0]], nodes[:, :1]) < SAME_POINT
    for place, orbit in np.argwhere(returns & (shifts < counts) & (counts % shifts == 0)):
        own = nodes[:, : int(counts[orbit]), orbit]
        repeats[orbit] |= space.distance(np.roll(own, place + 1, axis=1), own).max() < SAME_POINT
    return repeats

"""Following one-dimensional families of orbits to their ends, by pseudo-arclength continuation."""

import functools
import math

import numpy as np

from ptmpi.apps.orbits import chords
from ptmpi.apps.orbits.chords import Beside
from ptmpi.apps.orbits.events import STILL, furthest, root, with_events
from ptmpi.apps.orbits.lockstep import Task, complete, together
from ptmpi.apps.orbits.members import Member, joined
from ptmpi.apps.orbits.polisher import Polisher
from ptmpi.apps.orbits.signatures import SAME_FAMILY, chord_distances

_NUDGES = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7)  # of a first node
_FIRST_STEP, _SHORTEST_STEP, _LONGEST_STEP = 3e-3, 1e-6, 0.03  # in units of the scales
_BEND = 3 * SAME_FAMILY  # a signature's second difference: eight times its chord's error
_PARALLEL = 0.99  # a cosine
_LEAP = 1.5  # the steps that are taken at once to clear a crossing
_MOST_MEMBERS = 1500  # each way


def follow(polisher: Polisher, seeds: list[Member]) -> list[list[Member]]:
    """The members of each seed's family in order. Only the seed itself, if it cannot be followed."""
    near = _neighbours(polisher, seeds + seeds, np.repeat([1, -1], len(seeds)))
    tasks = (_family(polisher, seed, near[i :: len(seeds)]) for i, seed in enumerate(seeds))
    return complete(together(tasks), functools.partial(chords.answer, polisher))


def _neighbours(polisher: Polisher, seeds: list[Member], sides: np.ndarray) -> list[Member | None]:
    """A member close to each seed. A nudge may carry a sensitive orbit far, or off its branch."""
    found: list[Member | None] = [None] * len(seeds)
    space, left = polisher.space, list(range(len(seeds)))
    # With nothing varied, a smaller one would take the blur round a bifurcation for a family.
    for nudge in _NUDGES if polisher.varied else _NUDGES[:1]:
        if not left:
            break
        starts = joined([seeds[i] for i in left])
        ways = nudge * sides[left] * np.array([seeds[i].way for i in left]).T
        points = starts.nodes[:, 0] + ways[:-1] * space.scales[:, None]
        periods = starts.periods * (1 if space.step else 1 + ways[-1])
        near = chords.arrivals(
            polisher, starts, polisher.close_exactly(points, periods, hold=False)
        )
        for i, member in zip(left.copy(), near, strict=True):
            if member and _is_next_to(seeds[i], member):
                found[i] = member
                left.remove(i)
            found[i] = found[i] or member
    return found


def _is_next_to(seed: Member, member: Member) -> bool:
    cosine = abs(seed.way @ member.way) / np.linalg.norm(seed.way) / np.linalg.norm(member.way)
    return bool(member.stride < _FIRST_STEP and not member.astray and cosine > _PARALLEL)


def _family(
    polisher: Polisher, seed: Member, neighbours: list[Member | None]
) -> Task[list[Member]]:
    sides = yield from together(_walk(polisher, seed, neighbour) for neighbour in neighbours)
    rings = [side for side, closed in sides if closed]
    members = rings[0] if rings else sides[1][0][:0:-1] + sides[0][0]
    if len(members) <= 3:
        return [seed]
    return (yield from with_events(polisher, members)) if polisher.varied else members


def _walk(
    polisher: Polisher, seed: Member, neighbour: Member | None
) -> Task[tuple[list[Member], bool]]:
    """The members from `seed` on, and whether they come round to it again."""
    if neighbour is None or neighbour.stride < STILL:
        return [seed], False
    members, step = [seed, neighbour], max(neighbour.stride, 2 * _SHORTEST_STEP)
    while step > _SHORTEST_STEP and len(members) < _MOST_MEMBERS:
        before, last = members[-2:]
        if last.excess > 0:
            limit = yield from root(polisher, before, last, lambda member: member.excess)
            return members[:-1] + limit, False
        if not last.near_the_box:
            return members[:-1], False
        ratio, heading = step / last.stride, last.signature - before.signature
        (new,) = yield [Beside(before, last, 1 + ratio)]
        bend = _distance(new.signature, last.signature + ratio * heading) if new else math.inf
        step = min(step * min(max(0.8 * math.sqrt(_BEND / (bend + 1e-300)), 0.3), 2), _LONGEST_STEP)
        if not bend <= _BEND:
            continue
        if new.astray:
            new = (yield [Beside(before, last, 1 + _LEAP * ratio)])[0] or new
        from_seed = _distance(new.signature, seed.signature)
        if from_seed < STILL or new.stride == 0:
            return [*members, new], False  # a ring of like orbits, which one signature covers
        if heading @ (new.signature - last.signature) < 0:
            # Past its end, where it meets a shorter orbit or an equilibrium, a family runs back.
            return [*members[:-1], (yield from furthest(before, last, new, heading=heading))], False
        members.append(new)
        if len(members) > 8 and _rejoins(members, from_seed):
            return members, True  # not the seed itself, which may be entered at another node
    return members, False


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    return math.dist(first.tolist(), second.tolist())


def _rejoins(members: list[Member], from_seed: float) -> bool:
    first, second, before, last = (members[i].signature for i in (0, 1, -2, -1))
    return bool(
        from_seed < _distance(before, last) + SAME_FAMILY
        and chord_distances(first, before, last) < SAME_FAMILY
        and _distance(members[len(members) // 2].signature, first) > 10 * SAME_FAMILY
        and (second - first) @ (last - before) > 0
    )

"""Guesses at new orbits, cut from known ones where they pass close to each other.

In chaos a long orbit shadows shorter ones in turn. So go round one orbit and then another, or
leave out or repeat a loop of one. This needs no symbols, and each guess is made only once.
Each pass tries more joints than the last, and wider ones.
"""

from typing import Any, NamedTuple

import numpy as np

from ptmpi.apps.orbits.landmarks import landmarks
from ptmpi.apps.orbits.polisher import Orbits, Polisher
from ptmpi.apps.orbits.space import Space, shortest
from ptmpi.engine.model import Arrays
from ptmpi.kernels.compiler import kernel

_GUESSES_A_ROUND = 5000
_PARENTS_AT_ONCE, _JOINTS_AT_ONCE = 64, 10_000
_MOST_DOUBLINGS = 20  # by then every joint has been tried
_LEAST_PASSES = 3  # more follow while they find new orbits
_WIDEST_JOINT = 0.25  # in units of the scales
_SLACK = 1.03  # an orbit may be a little shorter than its pieces


class Splices(NamedTuple):
    """Follow `first` (splice, row) for `first_time`, then `second` until `period`."""

    first: np.ndarray
    second: np.ndarray
    first_time: np.ndarray
    period: np.ndarray


class Parents(NamedTuple):
    """Orbits to cut from, in the order that they were found."""

    periods: np.ndarray
    is_image: np.ndarray
    first: np.ndarray  # each one's first landmark, and then the number of all
    landmarks: np.ndarray  # (landmark, row)


def no_splices() -> Arrays:
    return {
        # The passes before this one, the orbits known when it began, and those that it has used.
        "splicing": np.zeros(3, np.int64),
        "images": np.zeros(0, np.int64),  # orbits whose splices only mirror those of earlier ones
    }


def are_waiting(polisher: Polisher, memory: Arrays) -> bool:
    passes, before, used = memory["splicing"]
    known = len(memory["period"]) + len(_on_the_ends(polisher, memory))
    return bool(known and (min(before, used) < known or passes + 1 < _LEAST_PASSES))


def _on_the_ends(polisher: Polisher, memory: Arrays) -> np.ndarray:
    """The branches' members on an end of the varied range, where they can be spliced too."""
    followed = memory["family_dimension"][memory["member_family"]] == 1
    return np.flatnonzero(followed & polisher.are_held(memory["member_point"].T))


def _parents(polisher: Polisher, memory: Arrays) -> Parents:
    periods, owners, points = memory["period"], memory["landmark_orbit"], memory["landmark"]
    if len(members := _on_the_ends(polisher, memory)):
        periods = memory["member_period"][members]
        starts = memory["member_point"][members].T
        marks = landmarks(
            polisher, polisher.trace(polisher.fine, starts, periods, polisher.fine_nodes)
        )
        owners, points = marks.orbit, marks.point.T.copy()
    first = np.searchsorted(owners, np.arange(len(periods) + 1))
    return Parents(periods, np.isin(np.arange(len(periods)), memory["images"]), first, points)


def next_guesses(polisher: Polisher, memory: Arrays) -> tuple[Orbits, Arrays]:
    """Some guesses, if any `are_waiting`, and the note in memory that they have been made."""
    parents, (passes, before, used) = _parents(polisher, memory), memory["splicing"]
    known, guesses, parts = len(parents.periods), 0, []
    if used == known:
        passes, before, used = passes + 1, known, 0
    # For each pair of orbits, and each with itself: the closest 2 joints, the next 4, and so on.
    width = 2 ** (int(min(passes, _MOST_DOUBLINGS)) + 1)
    rising = np.sort(parents.periods)
    while used < known and guesses < _GUESSES_A_ROUND:
        ranks = range((width - 2) * int(used < before), 2 * width - 2)
        chosen = np.arange(used, min(used + _PARENTS_AT_ONCE, before if used < before else known))
        partners = np.searchsorted(rising, _longest(polisher) - parents.periods[chosen]) + 1
        chosen = chosen[: np.searchsorted(partners.cumsum() * len(ranks), _JOINTS_AT_ONCE) + 1]
        used += len(chosen)
        chosen = chosen[~parents.is_image[chosen] & (np.diff(parents.first)[chosen] > 0)]
        parts += [
            _pairs(polisher, parents, chosen, ranks),
            _loops(polisher, parents, chosen, ranks),
        ]
        guesses += sum(len(part.period) for part in parts[-2:])
    splices = Splices(*map(np.concatenate, zip(*parts, strict=True)))
    return _chains(polisher, splices), {"splicing": np.array([passes, before, used])}


def _longest(polisher: Polisher) -> float:
    return polisher.max_period * (1 if polisher.space.step else _SLACK) + 1e-9


def _chains(polisher: Polisher, splices: Splices) -> Orbits:
    count, step, periods = polisher.rough_nodes, polisher.space.step, splices.period
    gaps = step or periods / count
    # The first node on the second piece.
    joints = np.ceil(splices.first_time / gaps - 1e-9).astype(int)
    resumed = polisher.rough.advance(
        splices.second.T, np.maximum(joints * gaps - splices.first_time, 0)
    )
    first, second = (
        polisher.trace(polisher.rough, start, periods, count).nodes
        for start in (splices.first.T, resumed)
    )
    for joint in np.unique(joints[joints < count]):
        own = np.flatnonzero(joints == joint)
        first[:, joint:, own] = second[:, : count - joint, own]
    return Orbits(first, periods)


@kernel
def _closest(space: Space, points: Any, spans: Any, lowest: int, joints: Any) -> None:
    """For each two spans of `points`, the joints between them that rank from `lowest` on."""
    most = lowest + joints.shape[1]
    gaps = np.empty(most + 1)
    ones = np.empty(most + 1, np.int64)
    others = np.empty(most + 1, np.int64)
    for pair in range(len(spans)):
        count, within = 0, spans[pair, 0] == spans[pair, 2]
        for one in range(spans[pair, 0], spans[pair, 1]):
            for other in range(one + 1 if within else spans[pair, 2], spans[pair, 3]):
                gap = 0.0
                for i in range(points.shape[1]):
                    step = shortest(points[one, i] - points[other, i], space.wraps[i])
                    gap = max(gap, abs(step) / space.scales[i])
                if gap < (_WIDEST_JOINT if count < most else gaps[most - 1]):
                    k, count = count, min(count + 1, most)
                    while k and gaps[k - 1] > gap:
                        gaps[k], ones[k], others[k] = gaps[k - 1], ones[k - 1], others[k - 1]
                        k -= 1
                    gaps[k], ones[k], others[k] = gap, one, other
        for k in range(lowest, count):
            joints[pair, k - lowest, 0], joints[pair, k - lowest, 1] = ones[k], others[k]


def _joints(
    space: Space, points: np.ndarray, first: np.ndarray, orbits: np.ndarray, ranks: range
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For pairs of `orbits` (pair, 2): the pair of each close joint, and its two landmarks."""
    spans = first[orbits[:, :, None] + [0, 1]].reshape(-1, 4)
    possible = int(np.diff(first).max(initial=0)) ** 2
    ranks = range(min(ranks.start, possible), min(ranks.stop, possible + 1))
    joints = np.full((len(spans), len(ranks), 2), -1)
    _closest(space, points, spans, ranks.start, joints)
    pair, rank = np.nonzero(joints[..., 0] >= 0)
    return pair, joints[pair, rank, 0], joints[pair, rank, 1]


def _pairs(polisher: Polisher, parents: Parents, chosen: np.ndarray, ranks: range) -> Splices:
    """Each of `chosen`, then an orbit that was found before it or is an image."""
    periods, points = parents.periods, parents.landmarks
    short = np.flatnonzero(periods <= _longest(polisher) - periods[chosen].min(initial=np.inf))
    suitable = parents.is_image[short] | (short < chosen[:, None])
    own, other = np.nonzero(
        suitable & (periods[short] + periods[chosen, None] <= _longest(polisher))
    )
    orbits = np.c_[chosen[own], short[other]]
    pair, own, other = _joints(polisher.space, points, parents.first, orbits, ranks)
    lengths = periods[orbits[pair]]
    return Splices(points[own], points[other], lengths[:, 0], lengths.sum(axis=1))


def _loops(polisher: Polisher, parents: Parents, chosen: np.ndarray, ranks: range) -> Splices:
    """Where an orbit nearly returns: the loop alone, and the orbit with the loop twice."""
    periods, starts = parents.periods[chosen], parents.landmarks[parents.first[chosen]].T
    if not polisher.space.step:  # away from a landmark, which rounding could count twice or never
        starts = polisher.rough.advance(starts, 0.37 * periods / polisher.fine_nodes)
    marks = landmarks(
        polisher, polisher.trace(polisher.rough, starts, periods, polisher.fine_nodes)
    )
    each, points = np.arange(len(chosen)), marks.point.T.copy()
    first = np.searchsorted(marks.orbit, np.arange(len(chosen) + 1))
    _, one, other = _joints(polisher.space, points, first, np.c_[each, each], ranks)
    one, other = np.append(one, other), np.append(other, one)
    whole = periods[marks.orbit[one]]
    loops = (marks.time[other] - marks.time[one]) % whole
    short = loops + whole <= _longest(polisher)
    points = points[np.append(one, one[short])]
    return Splices(
        points, points, np.append(loops, loops[short]), np.append(loops, (loops + whole)[short])
    )

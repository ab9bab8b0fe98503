"""Tasks that place the special members of a family: ends, turns and changes of stability."""

import math
from collections.abc import Callable

import numpy as np

from ptmpi.apps.orbits.chords import Beside, chords
from ptmpi.apps.orbits.lockstep import Task, together
from ptmpi.apps.orbits.members import Member, joined
from ptmpi.apps.orbits.polisher import Polisher
from ptmpi.apps.orbits.stability import NEUTRAL, has_a_further_one

STILL = 1e-9
# Shares of a chord. A branch point itself would defeat Newton's method.
_CLOSING_IN, _OFFSETS = (1.0, 0.3, 0.1, 0.02, 0.002), np.array([-0.5, -0.2, 0.25, 0.5])
_SAME_SHARE, _BESIDE = 1e-10, 1e-7
_ZERO, _JUMP = 1e-10, 1e-2  # a measure that stays as large as the second has jumped
_NARROWINGS, _STRAIGHT = 20, 3e-5  # a chord this short stands for the branch

Measure = Callable[[Member], float]


def with_events(polisher: Polisher, members: list[Member]) -> Task[list[Member]]:
    """With a member wherever the branch is superstable, changes its stability or turns back."""
    # A window of stability may be narrower than a step, but the trace changes sign across it.
    members = yield from _split(polisher, members, lambda member: member.trace, superstable=True)
    neutral = sum(abs(member.growth) < NEUTRAL for member in members) > 2
    members = yield from _split(polisher, members, lambda one: one.growth - neutral * NEUTRAL / 2)
    return (yield from _with_turns(polisher, members))


def _split(
    polisher: Polisher, members: list[Member], measure: Measure, superstable: bool = False
) -> Task[list[Member]]:
    values = np.array([measure(member) for member in members])
    places = np.flatnonzero(np.diff(values > 0) & (np.abs(np.diff(values)) > STILL))[::-1]
    found = yield from together(root(polisher, members[i], members[i + 1], measure) for i in places)
    for i, roots in zip(places, found, strict=True):
        is_zero = superstable and len(roots) == 1 and abs(measure(roots[0])) < _JUMP
        members[i + 1 : i + 1] = [member._replace(superstable=is_zero) for member in roots]
    return members


def _with_turns(polisher: Polisher, members: list[Member]) -> Task[list[Member]]:
    """Only where stability does not mark the place."""
    moves = np.diff([member.signature[-1] for member in members])
    turns = np.flatnonzero(moves[:-1] * moves[1:] < -(STILL**2))[::-1]
    places = [i for i in turns if not _is_a_placed_fold(polisher, members[i + 1])]
    axis, before = np.eye(len(members[0].signature))[-1], members.copy()
    tips = yield from together(
        furthest(*before[i : i + 3], heading=moves[i] * axis) for i in places
    )
    for i, tip in zip(places, tips, strict=True):
        if tip is not before[i + 1]:
            is_later = _length(polisher, before[i], tip) > _length(polisher, *before[i : i + 2])
            members.insert(i + 1 + is_later, tip)
    return members


def _is_a_placed_fold(polisher: Polisher, member: Member) -> bool:
    trivial = not polisher.space.step
    return bool(abs(member.growth) <= NEUTRAL and has_a_further_one(member.multipliers, trivial))


def _length(polisher: Polisher, *ends: Member) -> float:
    return float(chords(polisher, *(joined([end]) for end in ends))[1][0])


def root(polisher: Polisher, first: Member, second: Member, measure: Measure) -> Task[list[Member]]:
    """The member between two at which `measure` is zero or, where it jumps, one on each side.

    This is Chandrupatla's method: `a` is the newest share, `b` lies across the root, `c` is spare.
    """
    a, fa, b, fb, other, newest = 0.0, measure(first), 1.0, measure(second), second, first
    step = fa / (fa - fb) if (fa > 0) != (fb > 0) else 0.5
    while abs(fa) > _ZERO and (least := _SAME_SHARE / abs(b - a)) < 0.5:
        share = a + min(max(step, least), 1 - least) * (b - a)
        (member,) = yield [Beside(first, second, share)]
        if member is None or (fa > 0) == (fb > 0):
            return (yield from _branch_point(polisher, [first, second], measure))
        if (measure(member) > 0) == (fa > 0):
            c, fc = a, fa
        else:
            c, fc, b, fb, other = b, fb, a, fa, newest
        a, fa, newest, step = share, measure(member), member, 0.5
        place, rise = (a - b) / (c - b), (fa - fb) / (fc - fb)
        if 1 - math.sqrt(max(1 - place, 0)) < rise < math.sqrt(max(place, 0)):
            step = fa / (fb - fc) * (fc / (fb - fa) - (c - a) / (b - a) * fb / (fc - fa))
    found = [newest if abs(fa) < abs(fb) else other]
    if NEUTRAL < abs(measure(found[0])) < _JUMP:  # as from one branch to another that crosses it
        found += yield from _branch_point(polisher, [first, second], measure)
    if abs(measure(found[0])) < _JUMP:
        return [min(found, key=lambda member: abs(measure(member)))]
    sides = yield [Beside(first, second, a + side * _BESIDE) for side in (-1, 1)]
    return sides if all(sides) else (yield from _branch_point(polisher, [first, second], measure))


def _branch_point(polisher: Polisher, given: list[Member], measure: Measure) -> Task[list[Member]]:
    """Newton's method fails where branches cross, so close in from both sides and interpolate."""
    ends, values = given.copy(), np.array([measure(end) for end in given])
    for _ in range(_NARROWINGS):
        share = values[0] / (values[0] - values[1])
        if not 0 <= share <= 1:
            break
        if _length(polisher, *ends) < _STRAIGHT:
            return list(filter(None, (yield [Beside(ends[0], ends[1], share, polish=False)])))
        trials = yield [Beside(ends[0], ends[1], at) for at in (share * 0.7, 0.3 + share * 0.7)]
        for member in filter(None, trials):
            side = int(((value := measure(member)) > 0) == (values[1] > 0))
            if abs(value) < abs(values[side]) + NEUTRAL:  # and so on this branch
                ends[side], values[side] = member, value
        if not any(end is trial for end in ends for trial in trials):
            break
    return [end for end, old in zip(ends, given, strict=True) if end is not old]


def furthest(*members: Member, heading: np.ndarray) -> Task[Member]:
    """Between the outer two of three members, the one whose signature gets furthest, by parabolas."""
    (before, last, beyond), centre = members, 0.5
    found = [last]
    for reach in _CLOSING_IN:
        offsets = reach * _OFFSETS
        trials = yield [Beside(before, beyond, centre + offset, radial=True) for offset in offsets]
        found += filter(None, trials)
        if len(progress := [heading @ trial.signature for trial in trials if trial]) > 2:
            bend, slope, _ = np.polyfit(offsets[list(map(bool, trials))], progress, 2)
            centre = min(max(centre - slope / (2 * bend), 0), 1) if bend < 0 else centre
    return max(found, key=lambda member: heading @ member.signature)

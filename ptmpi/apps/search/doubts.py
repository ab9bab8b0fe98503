"""Signs that a score along a trajectory is not the one that the user meant."""

import copy

import numpy as np

from ptmpi.apps.search.scores import Energy

_MORE_LOOKS, _MOST_LOOKS = 32, 10_000
_CHANGED_SHARE, _CHANGED_POINTS = 0.25, 5


def doubts(scored: Energy, states: np.ndarray, below: float) -> list[str]:
    """`states` (rung, k, row) are from all levels, so some lie on each side of `below`."""
    search, points = scored.search, states.reshape(-1, states.shape[-1])
    found: list[str] = []
    assert search.system is not None
    if search.system.discrete:  # which is read at every step, and escapes only slowly
        return found
    if scored.blows_up(points).any():
        found.append(
            "Some trajectories blow up, and readings after that count as +inf. If those should be "
            "below the level, bound the equations or shorten the duration."
        )
    if search.over != "end" and search.looks < _MOST_LOOKS:
        finer = copy.copy(search)
        finer.looks *= min(_MORE_LOOKS, 2 * _MOST_LOOKS // search.looks)
        seen, closer = (one.at(points) < below for one in (scored, Energy(finer)))
        if (seen != closer).sum() > _CHANGED_SHARE * seen.sum() + _CHANGED_POINTS:
            found.append(
                f"{search.looks:g} looks miss much of what happens between them, so the probability "
                "depends on their number. Raise the Search's looks."
            )
    return found

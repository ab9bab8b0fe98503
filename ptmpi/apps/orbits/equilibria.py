"""The points of the box at which a flow is at rest, by Newton's method from many starts."""

from typing import Any

import numpy as np

from ptmpi.apps.orbits import stability
from ptmpi.apps.orbits.arguments import tried
from ptmpi.apps.orbits.catalogue import as_pairs
from ptmpi.apps.orbits.dynamics import Dynamics

_STARTS, _ITERATIONS = 512, 60
_NUDGE, _SETTLED, _SAME = 1e-6, 1e-11, 1e-6  # in units of the scales
_SINGULAR = 1e-7  # of the flow's typical rate


def at_rest(dynamics: Dynamics, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Equilibria (row, k) near `starts` and their Jacobians, in units of the flow's rate, also given."""
    size, points = dynamics.system.size, starts.copy()
    scales = dynamics.space.scales[:size, None]
    speeds = np.abs(dynamics.integrator.velocity(dynamics.pilots)[:size] / scales).max(axis=0)
    rate = float(np.median(np.nan_to_num(speeds))) or 1.0
    nudges = (_NUDGE * np.eye(len(points), size) * dynamics.space.scales[:, None])[:, :, None]

    def slopes(where: np.ndarray) -> np.ndarray:
        return np.asarray(dynamics.integrator.velocity(where)[:size].T / (scales.T * rate))

    moving, jacobians = np.arange(points.shape[1]), np.zeros((points.shape[1], size, size))
    with np.errstate(all="ignore"):
        for _ in range(_ITERATIONS):
            here = points[:, moving]
            change = slopes(here[:, None] + nudges) - slopes(here[:, None] - nudges)
            jacobians[moving] = matrices = np.nan_to_num(
                change.swapaxes(1, 2) / (2 * _NUDGE), posinf=0, neginf=0
            )
            moves = (np.linalg.pinv(matrices, 1e-12) @ slopes(here)[:, :, None])[:, :, 0].T
            lengths = np.abs(moves).max(axis=0)
            points[:size, moving] -= moves * scales / np.maximum(2 * lengths, 1)
            moving = moving[(lengths > _SETTLED) & dynamics.space.holds(points[:, moving], 1.0)]
            if not len(moving):
                break
        found = np.abs(slopes(points)).max(axis=1) < _SETTLED
    return dynamics.space.wrapped(points[:, found]), jacobians[found], rate


def equilibria(dynamics: Dynamics) -> list[dict[str, Any]]:
    """Those in the box and their images. The degenerate ones, which may fill a curve, are one entry."""
    space, symmetry = dynamics.space, dynamics.system.symmetry
    points = at_rest(dynamics, dynamics.draw(_STARTS, on_section=False))[0]
    points = _distinct(dynamics, points[:, space.holds(points, _SAME)])
    if symmetry and points.size:
        points = np.c_[
            points, np.array([tried("the symmetry", symmetry, x.copy()) for x in points.T]).T
        ]
        points = at_rest(dynamics, points)[0]  # a false symmetry's images move, even onto others
    points, jacobians, rate = at_rest(dynamics, _distinct(dynamics, points))
    degenerate = np.linalg.svd(jacobians, compute_uv=False)[:, -1] < _SINGULAR
    points = np.where(np.abs(points) < 1e-14 * space.scales[:, None], 0, points)
    listed = []
    for i in sorted(
        [*np.flatnonzero(~degenerate), *np.flatnonzero(degenerate)[:1]],
        key=lambda i: tuple(points[:, i].round(9)),
    ):
        values = np.sort_complex(np.linalg.eigvals(jacobians[i]))[::-1]
        listed.append(
            {
                "point": points[:, i],
                "eigenvalues": as_pairs(values * rate),
                "stability": stability.verdict(values[0].real),
                "degenerate": degenerate[i],
            }
        )
    return listed


def _distinct(dynamics: Dynamics, points: np.ndarray) -> np.ndarray:
    same = dynamics.space.distance(points[:, :, None], points[:, None]) < _SAME
    return np.asarray(points[:, ~np.triu(same, 1).any(axis=0)])

"""Distances and places in a box, some of whose coordinates are angles. Points are (row, ...)."""

from typing import Any, NamedTuple

import numpy as np

from ptmpi.kernels.compiler import inline

_EDGE = 1e-9  # of the scales: rounding must not put a point on the box's face outside it
_TWIST = 0.7  # radians, so that the height of an angle is symmetric about no special value


class Space(NamedTuple):
    low: np.ndarray
    scales: np.ndarray  # the box's widths
    wraps: np.ndarray  # each angle's period, and 0 for the other rows
    step: float  # the time of which every period is a multiple; 0 where periods are free

    def _columns(self, points: np.ndarray) -> list[np.ndarray]:
        return [values.reshape(-1, *[1] * (points.ndim - 1)) for values in self[:3]]

    def difference(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The shortest way from `others` to `points`, in units of the scales."""
        gaps = points - others
        _, scales, wraps = self._columns(gaps)
        if self.wraps.any():
            gaps = gaps - wraps * np.rint(gaps / np.where(wraps, wraps, 1))
        return np.asarray(gaps / scales)

    def distance(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.asarray(np.abs(self.difference(points, others)).max(axis=0))

    def wrapped(self, points: np.ndarray) -> np.ndarray:
        """With each angle in the turn that begins at the box's low end."""
        low, _, wraps = self._columns(points)
        return np.asarray(
            points - wraps * np.floor((points - low) / np.where(wraps, wraps, 1) + _EDGE)
        )

    def holds(self, points: np.ndarray, margins: Any = 0.0) -> np.ndarray:
        """Whether each point is in the box, or outside by less than `margins` of the scales."""
        middle = self._columns(points)[0] + self._columns(points)[1] / 2
        inside = np.abs(self.difference(points, middle)) <= 0.5 + _EDGE + margins
        return np.asarray(inside.all(axis=0))

    def unit_box(self, points: np.ndarray) -> np.ndarray:
        """Coordinates in which the box is the unit cube."""
        low, scales, _ = self._columns(points)
        return np.asarray((points - low) / scales)

    def _weights(self) -> np.ndarray:
        weights = np.sqrt(np.arange(2.0, len(self.scales) + 2) + 0.37)
        return np.asarray(weights / weights.sum() / self.scales)

    def height(self, points: np.ndarray) -> np.ndarray:
        """A smooth coordinate that no symmetry is likely to preserve. It changes less than `distance`."""
        # Not a matrix product, whose rounding depends on a point's place in the array.
        total = np.zeros(points.shape[1:])
        for weight, row, radius in zip(
            self._weights(), points, self.wraps / (2 * np.pi), strict=True
        ):
            total += weight * (radius * np.sin(row / radius + _TWIST) if radius else row)
        return total

    def climb(self, points: np.ndarray, velocities: np.ndarray) -> np.ndarray:
        """How fast the height rises."""
        total = np.zeros(points.shape[1:])
        rows = zip(self._weights(), points, velocities, self.wraps / (2 * np.pi), strict=True)
        for weight, row, velocity, radius in rows:
            total += weight * velocity * (np.cos(row / radius + _TWIST) if radius else 1)
        return total


@inline
def shortest(gap: Any, wrap: float) -> Any:
    """In a kernel: a difference in one row, taken the short way round."""
    return gap - wrap * np.rint(gap * (1 / wrap)) if wrap else gap

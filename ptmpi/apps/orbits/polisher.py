"""From near-returns to exact orbits, and their multipliers."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ptmpi.apps.orbits import floquet
from ptmpi.apps.orbits.dynamics import Dynamics
from ptmpi.apps.orbits.segments import Shooter, segment_jacobians
from ptmpi.apps.orbits.shooting import Newton, converge
from ptmpi.kernels.integrator import Integrator

_ON_THE_END = 1e-6  # of a varied range
_ROUGH_TOLERANCE, _FINE_TOLERANCE = 1e-8, 1e-14
_STEPS_A_SEGMENT, _FILL = 8, 6
_SMALLEST_ORBIT = 1e-5  # in units of the scales; anything smaller is an equilibrium
# What a map's orbit may keep: at a jump, Newton's moves are short but close nothing.
_WIDEST_GAP = 1e-11


class Orbits(NamedTuple):
    """Closed chains of nodes (row, node, orbit). A period of NaN marks a failure."""

    nodes: np.ndarray
    periods: np.ndarray

    def only(self, chosen: np.ndarray | slice | list[int]) -> "Orbits":
        return Orbits(self.nodes[:, :, chosen], self.periods[chosen])


class Polisher:
    def __init__(self, dynamics: Dynamics, max_period: float) -> None:
        self.system, self.space, self.max_period = dynamics.system, dynamics.space, max_period
        self.varied = len(dynamics.varied)
        self.rough, self.fine = (
            dynamics.integrator.using(tolerance=tolerance).fitted(dynamics.pilots, max_period)
            for tolerance in (_ROUGH_TOLERANCE, _FINE_TOLERANCE)
        )
        self.roughly = self._newton(self.rough, precision=1e-4, damping=1e-4)
        self.exactly = self._newton(self.fine, precision=1e-9, damping=1e-6)
        if self.system.discrete:
            self.roughly = self.exactly
        if self.space.step:
            self.rough_nodes = self.fine_nodes = round(max_period / self.space.step)
        else:
            steps = max_period / self.rough.controls.first_step
            self.rough_nodes = int(np.clip(steps / _STEPS_A_SEGMENT, 8, 512))
            self.fine_nodes = self.rough_nodes * _FILL

    def _newton(self, integrator: Integrator, precision: float, damping: float) -> Newton:
        kernels = (integrator.bound_advance(), integrator.bound_velocity())
        discrete = self.system.discrete
        widest_gap = _WIDEST_GAP if discrete else np.inf
        return Newton(Shooter(*kernels, self.space, discrete), precision, damping, widest_gap)

    def times(self, periods: np.ndarray, count: int) -> np.ndarray:
        """Of `count` nodes on each orbit: (node, orbit)."""
        return np.outer(np.arange(count), np.full(len(periods), self.space.step or periods / count))

    def shares(self, periods: np.ndarray, count: int) -> np.ndarray:
        """The part of its orbit that each node stands for: (node, orbit)."""
        inside = self.times(periods, count) < periods - self.space.step / 2
        return np.asarray(inside / np.maximum(inside.sum(axis=0), 1))

    def trace(
        self, integrator: Integrator, points: np.ndarray, periods: np.ndarray, count: int
    ) -> Orbits:
        """`count` nodes along the trajectory from each point."""
        durations = count * self.space.step or periods
        nodes, _ = integrator.using(stops=np.arange(count) / count).solve(points, durations)
        return Orbits(nodes.transpose(1, 0, 2), periods.copy())

    def close(self, newton: Newton, guesses: Orbits, across: np.ndarray | None = None) -> Orbits:
        """The orbits near these chains. An equilibrium is a failure."""
        nodes, periods = converge(newton, *guesses, across)
        if not self.space.step:
            periods[~(self.extents(nodes) > _SMALLEST_ORBIT)] = np.nan
        return Orbits(nodes, periods)

    def extents(self, nodes: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", over="ignore"):
            return np.asarray((np.ptp(nodes, axis=1) / self.space.scales[:, None]).max(axis=0))

    def close_roughly(self, points: np.ndarray, periods: np.ndarray) -> Orbits:
        return self.close_in_range(
            self.roughly, self.trace(self.rough, points, periods, self.rough_nodes)
        )

    def are_held(self, points: np.ndarray) -> np.ndarray:
        """Whether each has a single varied parameter, on an end of its range."""
        off_centre = np.abs(self.space.unit_box(points)[-1] - 0.5)
        return np.asarray((off_centre > 0.5 - _ON_THE_END) & (self.varied == 1))

    def close_in_range(self, newton: Newton, guesses: Orbits) -> Orbits:
        """A parameter that starts on an end of its range is held there."""
        across = np.zeros(guesses.nodes[:, :1].shape)
        across[-1] = self.are_held(guesses.nodes[:, :1])
        return self.close(newton, guesses, across)

    def close_exactly(self, points: np.ndarray, periods: np.ndarray, hold: bool = True) -> Orbits:
        """Nodes that are all accurate, however unstable the orbit through each point."""
        close = self.close_in_range if hold else self.close
        orbits = close(self.exactly, self.trace(self.rough, points, periods, self.fine_nodes))
        lost = np.isnan(orbits.periods) & (not self.space.step)
        if lost.any():
            guesses = self.trace_back(points[:, lost], periods[lost], self.fine_nodes)
            orbits.nodes[:, :, lost], orbits.periods[lost] = close(self.exactly, guesses)
        return orbits

    def trace_back(self, points: np.ndarray, periods: np.ndarray, count: int) -> Orbits:
        """As `trace`, for a flow's orbit that repels too strongly to be followed forwards."""
        nodes = self.trace(self.rough.using(direction=-1), points, periods, count).nodes
        return Orbits(np.roll(nodes[:, ::-1], 1, axis=1), periods.copy())

    def filled_in(self, orbits: Orbits) -> Orbits:
        """Rough orbits with enough nodes that no turn of an orbit fits between two."""
        if self.space.step:
            return orbits
        size, count, each = orbits.nodes.shape
        gaps = np.tile(orbits.periods / count, count)
        between = self.trace(self.rough, orbits.nodes.reshape(size, -1), gaps, _FILL).nodes
        nodes = between.reshape(size, _FILL, count, each).swapaxes(1, 2)
        return Orbits(nodes.reshape(size, count * _FILL, each), orbits.periods)

    def meet_the_box(self, nodes: np.ndarray, margin: float | np.ndarray = 0.0) -> np.ndarray:
        """Whether each orbit does. A flow's may pass through it between two nodes."""
        if not self.space.step:
            margin = margin + np.abs(self.space.difference(nodes, np.roll(nodes, 1, axis=1))) / 2
        return np.asarray(self.space.holds(nodes, margin).any(axis=0))

    def jacobians(self, orbits: Orbits) -> np.ndarray:
        """(orbit, segment, row, column), of segments too short to lose a small multiplier."""
        if self.space.step and not self.system.discrete:
            return self._driven_jacobians(orbits)
        short = segment_jacobians(self.exactly.shooter, *orbits)
        if self.space.step:
            return short
        return functools.reduce(np.matmul, (short[:, i::_FILL] for i in range(_FILL)[::-1]))

    def _driven_jacobians(self, orbits: Orbits) -> np.ndarray:
        """Of short parts of each forcing period: across a whole one, differences lose digits."""
        parts = math.ceil(self.space.step / self.rough.controls.first_step / _STEPS_A_SEGMENT)
        space, nodes, found = self.space._replace(step=self.space.step / parts), orbits.nodes, []
        for part in range(parts):
            fine = self.fine.using(start_time=part * space.step)
            shooter = self.exactly.shooter._replace(advance=fine.bound_advance(), space=space)
            found.append(segment_jacobians(shooter, nodes, orbits.periods / parts))
            nodes = fine.advance(nodes, space.step)
        count, segments, *shape = found[0].shape
        return np.stack(found, axis=2).reshape(count, segments * parts, *shape)

    def multipliers(self, jacobians: np.ndarray) -> np.ndarray:
        """(orbit, k), largest first. Varied parameters have none."""
        return floquet.multipliers(jacobians[..., : self.system.size, : self.system.size].copy())

    def residuals(self, points: np.ndarray, periods: np.ndarray) -> np.ndarray:
        """How far from each point its trajectory is, one period later."""
        gaps = self.space.difference(self.fine.advance(points, periods), points)
        return np.asarray(np.linalg.norm(gaps * self.space.scales[:, None], axis=0))

"""A system made ready to run: compiled, with its varied parameters as further rows of a point."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ptmpi.apps.orbits.arguments import checked_ranges
from ptmpi.apps.orbits.space import Space
from ptmpi.apps.orbits.system import System, spread_over
from ptmpi.engine.settings import positive_number
from ptmpi.errors import InputError
from ptmpi.kernels.integrator import Integrator
from ptmpi.kernels.verification import verify_rhs

MOST_COORDINATES = 50
_TOLERANCES = (1e-14, 1e-2)
_PILOTS = 64
_MOST_STEPS = 20_000  # in the longest trajectory; Lorenz takes 17 for each unit of time
_LOOKS, _TURNS_TO_COUNT = 256, 3
_ESCAPED = 3.0  # box widths


class Dynamics:
    def __init__(self, system: System, vary: Mapping[str, Any] | None, tolerance: float) -> None:
        if system.size > MOST_COORDINATES:
            raise InputError(
                f"the system has {system.size} coordinates, past the limit of {MOST_COORDINATES}."
            )
        self.tolerance = positive_number("tolerance", tolerance)
        if not _TOLERANCES[0] <= self.tolerance <= _TOLERANCES[1]:
            raise InputError(
                "--tolerance must lie between {:g} and {:g}, not {:g}.".format(
                    *_TOLERANCES, tolerance
                )
            )
        self.system, self.varied = system, checked_ranges(vary or {})
        system.require_parameters(self.varied)
        self.names = [*system.names, *self.varied]
        if len(set(self.names)) < len(self.names):
            raise InputError("a varied parameter has the name of a coordinate. Rename one.")
        self.box = np.vstack([system.box, *self.varied.values()])
        wraps = np.append(system.wraps, np.zeros(len(self.varied)))
        self.space = Space(self.box[:, 0].copy(), np.ptp(self.box, axis=1), wraps, system.step)
        self.integrator = Integrator(
            system.rhs,
            list(system.params.values()),
            system.scales,
            self.tolerance,
            [list(system.params).index(name) for name in self.varied],
            system.discrete,
        )
        self.pilots = self.draw(_PILOTS)

    def draw(self, count: int, on_section: bool = True) -> np.ndarray:
        """Points (row, count) spread over the box, always the same."""
        points = spread_over(self.box, count).T
        if self.system.section and on_section:
            points[self.system.section[0]] = self.system.section[1]
        return points

    def fitted(self, duration: float, option: str, pilots: Any = None) -> Integrator:
        """The integrator for trajectories of up to this length, which `option` sets."""
        integrator = self.integrator.fitted(self.pilots if pilots is None else pilots, duration)
        if duration > _MOST_STEPS * integrator.controls.first_step:
            cause = "" if self.system.discrete else ", as a stiff system's would"
            raise InputError(
                f"a trajectory of {option} {duration:g} takes over {_MOST_STEPS:,} steps{cause}. "
                "Lower it, or check the parameters."
            )
        return integrator

    def verify_rhs(self, time: float, point: np.ndarray, duration: float) -> None:
        """Raise `CompiledMismatchError` unless the compiled system agrees with Python at `point`."""
        length = 1.0 if self.system.discrete else duration
        verify_rhs(self.integrator, self.system.rhs, time, point, length)

    def losses(self, integrator: Integrator, duration: float) -> tuple[float, float]:
        """The shares of trajectories from the box that blow up, and that run out of steps."""
        ends, steps = integrator.solve(self.pilots, duration)
        lost, slow = np.isnan(ends[-1, 0]), steps >= integrator.controls.most_steps
        return float((lost & ~slow).mean()), float((lost & slow).mean())

    @functools.cached_property
    def turn(self) -> float:
        """About the time that a trajectory takes to go round once."""
        if self.space.step:
            return self.space.step
        speeds = np.abs(self.integrator.velocity(self.pilots) / self.space.scales[:, None]).max(
            axis=0
        )
        speeds = speeds[np.isfinite(speeds) & (speeds > 0)]
        crossing = 1 / float(np.median(speeds)) if len(speeds) else 1.0
        watcher = self.integrator.using(stops=np.linspace(0.5, 1, _LOOKS), most_steps=_MOST_STEPS)
        for duration in 10 * crossing * 3.0 ** np.arange(7):
            paths = watcher.solve(self.pilots, duration)[0].swapaxes(0, 1)
            rises = np.diff(self.space.height(paths), axis=0)
            # A trajectory at rest has peaks of rounding error.
            peaks = ((rises[:-1] > 100 * self.tolerance) & (rises[1:] <= 0)).sum(axis=0)
            # One that has escaped may spin far faster than any that stays.
            peaks *= self.space.holds(paths, _ESCAPED).all(axis=0)
            if peaks.any() and (typical := np.median(peaks[peaks > 0])) >= _TURNS_TO_COUNT:
                return float(duration / 2 / typical)
        return 3 * crossing


def rounded_up(value: float) -> float:
    """To two digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.ceil(value / unit) * unit:.2g}")

"""A search's energy as a kernel: of a point, or along the trajectory from it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ptmpi.apps.orbits.arguments import tried
from ptmpi.apps.orbits.dynamics import Dynamics
from ptmpi.apps.orbits.space import Space
from ptmpi.apps.orbits.system import in_a_tuple, spread_over
from ptmpi.apps.search.problem import OVER, Search
from ptmpi.errors import InputError
from ptmpi.kernels.compiler import inline, kernel
from ptmpi.kernels.functions import why_not_compiled
from ptmpi.kernels.integrator import bind_field, compile_field, first_controls
from ptmpi.kernels.lanes import PACK, like, load, select, store
from ptmpi.kernels.linking import invoke
from ptmpi.kernels.metropolis import bind_energy
from ptmpi.kernels.ode import Controls
from ptmpi.kernels.steps import BATCH_DOUBLES, pack_step

_MIN, _MAX, _MEAN, _END = range(len(OVER))
_PROBES = 8
LARGEST = 1e280  # energies stay within it, or are +inf, so that a tiny beta gives them no weight


class Trajectories(NamedTuple):
    advance: tuple[int, Any]
    score: tuple[int, Controls]
    origin: np.ndarray  # a starting point, with the rows that a state does not hold
    axes: np.ndarray  # the point's row for each row of a state
    space: Space
    duration: float
    over: int


@inline
def _bounded(value: Any) -> Any:
    return select(value <= LARGEST, max(value, -LARGEST), np.inf)


@pack_step
def _fill_points(pack: int, points: Any, proposal: Any) -> None:
    for row in range(len(points)):
        store(points, (row, pack * PACK), load(proposal, (pack, row), PACK))


@pack_step
def _store_scores(pack: int, values: Any, energies: Any) -> None:
    store(energies, pack, _bounded(load(values, (0, pack * PACK), PACK)))


@kernel
def point_energy(score: Any, proposal: Any, log_ratio: Any, energies: Any) -> None:
    points, values = np.empty((proposal.shape[1], energies.size)), np.empty((1, energies.size))
    _fill_points(points, proposal)
    invoke(score, (points, values))
    _store_scores(values, energies)


@pack_step
def _fill_starts(
    pack: int, paths: Trajectories, proposal: Any, log_ratio: Any, starts: Any, durations: Any
) -> None:
    ratio = load(log_ratio, pack, PACK)
    store(durations, pack * PACK, select(ratio > -np.inf, paths.duration, np.nan))
    for row in range(len(starts)):
        store(starts, (row, pack * PACK), like(ratio, paths.origin[row]))
    for row in range(len(paths.axes)):
        store(starts, (paths.axes[row], pack * PACK), load(proposal, (pack, row), PACK))


@pack_step
def _wrap_angles(pack: int, space: Space, energies: Any, ends: Any) -> None:
    for row in range(len(space.wraps)):
        wrap = space.wraps[row]
        for look in range(len(ends) if wrap else 0):
            angle = load(ends, (look, row, pack * PACK), PACK)
            turns = np.floor((angle - space.low[row]) / wrap)
            store(ends, (look, row, pack * PACK), angle - wrap * turns)


@pack_step
def _combine_scores(pack: int, over: int, energies: Any, ends: Any, values: Any) -> None:
    """The mean over the looks is by the trapezoid rule."""
    last, combined = len(ends) - 1, like(load(energies, pack, PACK), 0.0)
    for look in range(last + 1):
        alive = load(ends, (look, 0, pack * PACK), PACK)
        value = select(alive == alive, _bounded(load(values, (look, 0, pack * PACK), PACK)), np.inf)
        if over == _MEAN:
            value *= (0.5 if look == 0 or look == last else 1.0) / last
        if look > 0 and over != _END:
            extreme = min(value, combined) if over == _MIN else max(value, combined)
            value = value + combined if over == _MEAN else extreme
        combined = _bounded(value)
    store(energies, pack, combined)


@kernel
def trajectory_energy(paths: Trajectories, proposal: Any, log_ratio: Any, energies: Any) -> None:
    """Trajectories are scored in batches, which a CPU then still has in its cache."""
    rows, looks, (address, c) = len(paths.origin), len(paths.advance[1].stops), paths.score
    packs = max(BATCH_DOUBLES // (rows * looks * PACK), 1)
    for first in range(0, len(proposal), packs):
        end = min(first + packs, len(proposal))
        count = (end - first) * PACK
        starts, times = np.empty((rows, count)), np.empty((2, count))
        ends, values = np.empty((looks, rows, count)), np.empty((looks, 1, count))
        _fill_starts(paths, proposal[first:end], log_ratio[first:end], starts, times[0])
        invoke(paths.advance, (starts, times[0], ends, times[1]))
        _wrap_angles(paths.space, energies[first:end], ends)
        for look in range(looks):
            time = paths.duration * (look / (looks - 1))
            controls = Controls(c.params, c.varied, c.stops, c.floors, 0.0, 0.0, 0.0, time, 1.0)
            invoke((address, controls), (ends[look], values[look]))
        _combine_scores(paths.over, energies[first:end], ends, values)


def _starts(origin: np.ndarray, axes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The trajectories' starts (row, point) for `points` (point, row) of the box."""
    starts = np.repeat(origin[:, None], len(points), axis=1)
    starts[axes] = points.T
    return starts


def clamp_energy(value: float) -> float:
    return max(value, -LARGEST) if value <= LARGEST else np.inf


class Energy:
    """`function(context, ...)` is an energy in the sense of `kernels.metropolis`.

    `bound` is the same for kernels, or None where `python_reason` says why it cannot be compiled.
    """

    function: Callable[..., None]
    context: Any
    python_reason: str | None = None

    def __init__(self, search: Search, tolerance: float | None = None) -> None:
        self.search = search
        self.probes = spread_over(search.box, _PROBES)
        if search.system:
            self.function, self.context = trajectory_energy, self._trajectories(tolerance)
        else:
            self._of_points()
        self.bound = None if self.python_reason else bind_energy(self.function, self.context)

    def at(self, points: np.ndarray) -> np.ndarray:
        """The energies of `points` (point, row)."""
        lanes = np.arange(len(points) + -len(points) % PACK) % len(points)
        proposal = points[lanes].reshape(-1, PACK, points.shape[1]).swapaxes(1, 2).copy()
        energies = np.zeros((len(proposal), PACK))
        self.function(self.context, proposal, energies.copy(), energies)
        return energies.ravel()[: len(points)]

    def run_in_python(self, reason: str) -> None:
        self.function, self.context, self.bound = self._in_python, None, None
        self.python_reason = reason

    def trace(self, points: np.ndarray) -> np.ndarray:
        """The trajectories from `points` (point, row), as (look, row, point)."""
        starts = _starts(self.context.origin, self.context.axes, points)
        return self._integrator.solve(starts, self.search.duration)[0]

    def blows_up(self, points: np.ndarray) -> np.ndarray:
        """Whether the trajectory from each of `points` (point, row) is lost."""
        return np.asarray(np.isnan(self.trace(points)[-1, 0]))

    def compute_score(self, time: float, point: np.ndarray) -> float:
        """The compiled `energy(t, u, p)` at one point of a trajectory."""
        values, controls = np.empty((1, PACK)), self._integrator.using(start_time=time).controls
        self._score(controls, np.repeat(point[:, None], PACK, axis=1), values)
        return clamp_energy(values[0, 0])

    def _call(self, form: str, *arguments: Any) -> float:
        value = tried(f"the energy, called as energy({form}),", self.search.energy, *arguments)
        if np.ndim(value) or np.asarray(value).dtype.kind not in "fiub":
            raise InputError(f"the energy must return one number, not {value!r}.")
        return float(value)

    def _in_python(self, context: None, proposal: Any, log_ratio: Any, energies: Any) -> None:
        energies[:] = np.inf
        for pack, lane in np.argwhere(log_ratio > -np.inf):
            value = self._call("x", proposal[pack, :, lane].copy())
            energies[pack, lane] = clamp_energy(value)

    def _of_points(self) -> None:
        energy = self.search.energy

        def scored(t: Any, u: Any, p: Any) -> Any:
            return (energy(u),)

        scored.__name__ = getattr(energy, "__name__", "function")
        self.function, self.context = self._in_python, None
        expected = self.at(self.probes)

        def compile_and_compare() -> bool:
            controls = first_controls([], np.ones(len(self.search.box)), 0.0)
            apply = compile_field(scored, "the energy", controls, 1)[1]
            self.function, self.context = point_energy, bind_field(apply, controls)
            return np.allclose(self.at(self.probes), expected, rtol=1e-7, atol=0)

        self.python_reason = why_not_compiled([energy], compile_and_compare)
        if self.python_reason:
            self.run_in_python(self.python_reason)

    def _trajectories(self, tolerance: float | None) -> Trajectories:
        search, system = self.search, self.search.system
        assert system is not None
        ranges = dict(zip(search.names, search.box, strict=True))
        varied = {name: ranges[name] for name in ranges if name not in system.names}
        self.dynamics = dynamics = Dynamics(system, varied, tolerance or search.tolerance)
        origin = np.array([search.start.get(name, 0.0) for name in dynamics.names])
        axes = np.array([dynamics.names.index(name) for name in search.names])
        pilots = _starts(origin, axes, self.probes)
        self._call("t, u, p", 0.0, pilots[: system.size, 0], np.array(list(system.params.values())))
        integrator = dynamics.fitted(search.duration, "duration", pilots)
        self._integrator = integrator = integrator.using(
            stops=np.arange(search.looks + 1) / search.looks,
            most_steps=integrator.controls.most_steps + search.looks,
        )
        self._score = compile_field(
            in_a_tuple(search.energy), "the energy", integrator.controls, 1
        )[1]
        score = bind_field(self._score, integrator.controls)
        return Trajectories(
            integrator.bound_advance(),
            score,
            origin,
            axes,
            dynamics.space,
            search.duration,
            OVER.index(search.over),
        )

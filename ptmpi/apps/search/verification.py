"""Comparing a search's compiled energy with the Python function, at points that the run visits."""

import functools

import numpy as np

from ptmpi.apps.search.scores import Energy, clamp_energy
from ptmpi.errors import InputError
from ptmpi.kernels.verification import (
    REWRITE_REMEDY,
    CompiledMismatchError,
    compute_objective_tolerance,
    verify_value,
)

_LOOKS_CHECKED = 3  # on each trajectory


def verify_energy(energy: Energy, rows: np.ndarray, energies: np.ndarray, step: int) -> None:
    """Raise `CompiledMismatchError` on a difference at one of `rows`: an energy, then its point.

    The spread of `energies`, those of all replicas, sets the tolerance. `step` picks the looks.
    """
    finite = energies[np.isfinite(energies)]
    tolerance = functools.partial(
        compute_objective_tolerance, variation=float(np.ptp(finite)) if len(finite) else 0.0
    )
    if energy.search.system and len(rows):
        _verify_trajectories(energy, rows[:, 1:], tolerance, step)
        return
    for compiled, point in zip(rows[:, 0], rows[:, 1:], strict=True):
        in_python = functools.partial(_call_energy, energy)
        try:
            verify_value("the energy", f"x={point.tolist()}", compiled, in_python, point, tolerance)
        except CompiledMismatchError:
            if not energy.python_reason:
                raise
            raise InputError(
                f"at x={point.tolist()} the energy was {compiled} in the run, and differs now. Make "
                "it deterministic, and the same on every rank: seed whatever the script draws."
            ) from None


def _call_energy(energy: Energy, *arguments: object) -> float:
    return clamp_energy(float(energy.search.energy(*arguments)))


def _verify_trajectories(
    energy: Energy, points: np.ndarray, tolerance: functools.partial[np.ndarray], step: int
) -> None:
    dynamics, search = energy.dynamics, energy.search
    paths = energy.trace(points)
    generator = np.random.default_rng(step)
    for path in paths.transpose(2, 0, 1):
        for look in generator.integers(len(path), size=_LOOKS_CHECKED):
            time, point = search.duration * (look / search.looks), path[look]
            if not np.isfinite(point).all():
                continue
            dynamics.verify_rhs(time, point, search.duration)
            point = dynamics.space.wrapped(point)
            u, p = point[: dynamics.system.size], dynamics.integrator.controls.params.copy()
            p[dynamics.integrator.controls.varied] = point[dynamics.system.size :]
            verify_value(
                "the energy",
                f"t={time}, u={u.tolist()}, p={p.tolist()}",
                energy.compute_score(time, point),
                lambda shifted, time=time, p=p: _call_energy(energy, time, shifted, p),  # type: ignore[misc]
                u,
                tolerance,
                REWRITE_REMEDY,
            )

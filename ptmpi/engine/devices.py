"""Models that run on a GPU, and the comparison with the CPU that begins each job there."""

import copy
import dataclasses

import numpy as np

from ptmpi.backends import CPU, Backend, create_backend
from ptmpi.engine.block import new_replicas
from ptmpi.engine.model import Arrays, Model
from ptmpi.engine.replicas import Replicas, by_replica
from ptmpi.engine.settings import Settings
from ptmpi.errors import InputError, PtmpiError
from ptmpi.kernels.streams import REPLICAS

_PROBE_COUNT = 128
_PERTURBATION = 1e-12  # relative; some thousand times the rounding in which two processors differ
_ENERGY_TOLERANCE = 1e-5  # relative to 1 + |energy|
_MAX_MISMATCH_FRACTION = 0.03  # rounding can tip an acceptance, or a step over a discontinuity


class DeviceModel(Model):
    """A model whose `evaluate` and `explore` call kernels only through `replicas.backend.run`.

    Its other hooks get device arrays, which NumPy copies on use; `start` gets host arrays.
    """

    def require_device_support(self) -> None:
        """Raise InputError if this instance cannot run on a GPU."""


def select_backend(model: Model, settings: Settings, memory: Arrays, rank: int) -> Backend:
    """The back end of `settings.device`, once it has been seen to agree with the CPU on `model`."""
    if settings.device == "cpu":
        return CPU
    if not isinstance(model, DeviceModel):
        raise InputError(
            "this model does not run on a GPU; lorenz, orbits, bifurcation, search, ising, maxcut "
            "and qubo do. Pass --device cpu."
        )
    model.require_device_support()
    backend = create_backend(settings.device, rank)
    compare_with_cpu(copy.copy(model), settings, memory, backend)  # exploring may set its flags
    return backend


def compare_with_cpu(model: Model, settings: Settings, memory: Arrays, backend: Backend) -> None:
    """Raise PtmpiError unless both back ends give the same energies, and take the same step."""
    rungs = np.arange(_PROBE_COUNT) * min(len(settings.betas), settings.rungs) // _PROBE_COUNT
    expected = new_replicas(model, (settings.seed, REPLICAS), 0, rungs, memory)
    expected.beta[:] = np.array(settings.betas)[expected.rung]
    model.start(expected)
    is_stable = _find_stable_replicas(model, expected)

    def require_close(
        what: str, actual: np.ndarray, reference: np.ndarray, allowance: float
    ) -> None:
        mismatches = ~_is_close(by_replica(actual), by_replica(reference)) & is_stable
        if mismatches.mean() > allowance:
            raise PtmpiError(
                f"the GPU and the CPU disagree on {what} of {mismatches.sum()} of {_PROBE_COUNT} test "
                "replicas, so nothing was sampled. Pass --device cpu, and report this model."
            )

    actual = expected.copy_to(backend)
    actual.energy[:] = np.nan
    model.evaluate(actual)
    require_close("the energy", actual.energy, expected.energy, _MAX_MISMATCH_FRACTION)

    # With teams the GPU draws other random numbers, so only the energy of its result is known.
    actual = expected.copy_to(backend)
    model.explore(actual, 1)
    recomputed = actual.copy_to(CPU)
    model.evaluate(recomputed)
    allowance = _MAX_MISMATCH_FRACTION + 1 - is_stable.mean()
    require_close("the energy after a step", actual.energy, recomputed.energy, allowance)

    actual = dataclasses.replace(expected.copy_to(backend), allows_teams=False)
    model.explore(actual, 1)
    model.explore(expected, 1)
    require_close("the state after a step", actual.state, expected.state, allowance)


def _find_stable_replicas(model: Model, replicas: Replicas) -> np.ndarray:
    """Those whose energy does not amplify rounding, as that of a long chaotic trajectory does."""
    if replicas.state.dtype.kind != "f":
        return np.ones(_PROBE_COUNT, bool)
    perturbed = replicas.copy_to(CPU)
    perturbed.state *= 1 + _PERTURBATION
    model.evaluate(perturbed)
    return _is_close(by_replica(perturbed.energy), by_replica(replicas.energy))


def _is_close(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """For each replica, whether all its values are."""
    is_close = np.isclose(actual, expected, _ENERGY_TOLERANCE, _ENERGY_TOLERANCE, equal_nan=True)
    return np.asarray(is_close.reshape(len(is_close), -1).all(axis=1))

"""Checking that all ranks have built the same model."""

from typing import Any

import numpy as np

from ptmpi.engine.block import new_replicas
from ptmpi.engine.model import Model
from ptmpi.engine.replicas import Replicas
from ptmpi.engine.settings import Settings
from ptmpi.errors import InputError
from ptmpi.kernels.compiler import processor
from ptmpi.kernels.fingerprint import lasting_fingerprint
from ptmpi.kernels.streams import REPLICAS
from ptmpi.parallel.world import World

_PROBE_COUNT = 4
_PROBE_STEPS = 8
_RELATIVE_TOLERANCE = 1e-11  # between different processors; equal ones must agree bitwise


def require_same_model_on_all_ranks(world: World, model: Model, settings: Settings) -> None:
    """Compare each rank's model with the coordinator's, by fingerprint and at probe states.

    Probes cover what no fingerprint reads: the data of a `Model` subclass, or inside an object.
    """
    if world.size == 1:
        return
    structure, identity = world.together(
        lambda: (_describe_structure(model), _identify_model(model))
    )
    expected_structure, expected_identity = world.broadcast((structure, identity))
    world.together(_require_match, world, structure == expected_structure, "size or arguments")
    has_same_identity = not world.any_rank(identity != expected_identity)
    # Python code may read values that differ by rank and have no effect, such as the name of a
    # scratch directory. Such models are compared by taking steps.
    if not has_same_identity and not model.plan.slow:
        world.together(_require_match, world, identity == expected_identity, "code or data")

    # Every rank starts probes, since `start` may set up what `evaluate` needs.
    probes = world.broadcast(world.together(_create_probes, model, settings))
    values = world.together(_evaluate_probes, model, settings, probes, not has_same_identity)
    expected_values, expected_processor = world.broadcast((values, processor()))
    tolerance = 0.0 if processor() == expected_processor else _RELATIVE_TOLERANCE
    matches = np.allclose(values, expected_values, rtol=tolerance, atol=tolerance, equal_nan=True)
    world.together(_require_match, world, matches, "values at the same states")


def require_same_values_on_all_ranks(world: World, *values: Any) -> None:
    """For work that is shared among ranks outside a run."""
    if world.size > 1:
        digest = lasting_fingerprint(*values)
        world.together(
            _require_match, world, digest == world.broadcast(digest), "data or arguments"
        )


def _identify_model(model: Model) -> tuple[str | None, str]:
    return model.identity(), lasting_fingerprint(model.get_user_functions())


def _describe_structure(model: Model) -> tuple[Any, ...]:
    # Strings are omitted, because the path of one file may differ between hosts.
    arguments = {key: value for key, value in model.recipe.items() if not isinstance(value, str)}
    sizes = (model.state_size, np.dtype(model.state_dtype), model.lanes, model.tallies())
    return type(model).__qualname__, sizes, lasting_fingerprint(arguments)


def _allocate_probes(model: Model, settings: Settings) -> Replicas:
    rungs = np.zeros(1 if model.plan.slow else _PROBE_COUNT, int)
    probes = new_replicas(model, (settings.seed, REPLICAS), 0, rungs, model.first_memory(settings))
    probes.beta[:] = settings.betas[0]
    return probes


def _create_probes(model: Model, settings: Settings) -> dict[str, np.ndarray]:
    probes = _allocate_probes(model, settings)
    model.start(probes)
    if model.identity() is None:  # a fixed start, such as zeros, may not depend on the data
        model.explore(probes, _PROBE_STEPS)
    return probes.saved()


def _evaluate_probes(
    model: Model, settings: Settings, arrays: dict[str, np.ndarray], take_steps: bool
) -> np.ndarray:
    probes = _allocate_probes(model, settings)
    for name, array in probes.saved().items():
        np.copyto(array, arrays[name])
    model.evaluate(probes)
    values = [probes.state.copy(), probes.energy.copy()]
    if take_steps:
        model.explore(probes, _PROBE_STEPS)
        values += [probes.state, probes.energy]
    return np.concatenate([array.ravel() for array in values])


def _require_match(world: World, matches: bool, difference: str) -> None:
    if not matches:
        raise InputError(
            f"rank {world.rank} has built a different model from rank 0: its {difference} differ. "
            "Every rank runs the whole script, so seed whatever it draws at random, as in "
            "np.random.default_rng(1), or create the data on rank 0 and broadcast them. A "
            "compiled function must not read the rank either. To run "
            "another model on each rank, pass comm=MPI.COMM_SELF."
        )

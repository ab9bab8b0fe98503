"""ptmpi as a dimod sampler. It needs the extra [dimod]."""

import inspect
import secrets
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import dimod
import numpy as np

from ptmpi.api import bayes
from ptmpi.apps.spins.annealing import Annealer
from ptmpi.apps.spins.beta_schedule import SCHEDULE_TYPES, Schedule
from ptmpi.apps.spins.ground_states import Qubo
from ptmpi.apps.spins.terms import USABLE, Terms, is_usable
from ptmpi.engine.consistency import require_same_values_on_all_ranks
from ptmpi.engine.model import Arrays, Round
from ptmpi.engine.resources import usable_cores
from ptmpi.engine.settings import Options
from ptmpi.errors import InputError, RunWarning
from ptmpi.parallel.world import World, open_world


class _QuboWithReads(Qubo):
    def result(self, memory: Arrays, now: Round) -> dict[str, Any]:
        states = memory["best_states"]
        reads = self.descend_from(states)[0].astype(np.int8) if len(states) else states
        return super().result(memory, now) | {"reads": reads}


class ParallelTemperingSampler(dimod.Sampler, dimod.Initialized):
    """A replacement for `dwave.samplers.SimulatedAnnealingSampler`; see docs/spins.md."""

    @property
    def parameters(self) -> dict[str, list[str]]:
        names = list(inspect.signature(self.sample).parameters)[1:-1]
        return {name: [] for name in names} | {"beta_schedule_type": ["beta_schedule_options"]}

    @property
    def properties(self) -> dict[str, Any]:
        return {"beta_schedule_options": SCHEDULE_TYPES}

    def sample(
        self,
        bqm: Any,
        beta_range: Sequence[float] | None = None,
        num_reads: int | None = None,
        num_sweeps: int | None = None,
        num_sweeps_per_beta: int = 1,
        beta_schedule_type: str = "geometric",
        seed: int | None = None,
        interrupt_function: Callable[[], bool] | None = None,
        beta_schedule: Sequence[float] | None = None,
        initial_states: Any = None,
        initial_states_generator: Any = "random",
        randomize_order: bool = False,
        proposal_acceptance_criteria: str = "Metropolis",
        *,
        threads: int | None = None,
        target: float | None = None,
        max_time: float | None = None,
        rungs: int | None = None,
        betas: Sequence[float] | None = None,
        comm: Any = None,
        **unknown: Any,
    ) -> Any:
        """Return `num_reads` samples of `bqm`. Under a launcher, call this on every rank of `comm`.

        The positional arguments are those of dwave-samplers, and each read is annealed. With any
        of `target` (an energy at which to stop), `max_time`, `rungs` and `betas`, each read is
        instead the best state of one ladder of the search that `ptmpi.qubo` runs.
        """
        start_ns = time.perf_counter_ns()
        self.remove_unknown_kwargs(**unknown)  # warns, as dimod requires
        if randomize_order:
            raise InputError(
                "randomize_order=True is not supported: sweeps have a fixed order. Drop it."
            )
        if interrupt_function is not None and not callable(interrupt_function):
            raise InputError(f"interrupt_function must be callable, not {interrupt_function!r}.")
        schedule = Schedule(
            beta_range, num_sweeps, num_sweeps_per_beta, beta_schedule_type, beta_schedule
        )
        options = Options.checked({"seed": seed, "threads": threads})
        seed = secrets.randbits(31) if options.seed is None else options.seed
        with open_world(comm) as world:
            seed = int(world.broadcast(seed))
        labels = list(bqm.variables)
        reads = self._build_initial_reads(
            bqm, num_reads, initial_states, initial_states_generator, seed
        )
        search_options = {"target": target, "max_time": max_time, "rungs": rungs, "betas": betas}
        is_search = any(value is not None for value in search_options.values())
        if is_search:
            _refuse_annealing_arguments(
                beta_range=beta_range is not None,
                beta_schedule_type=beta_schedule_type != "geometric",
                num_sweeps_per_beta=num_sweeps_per_beta != 1,
                initial_states=initial_states is not None,
                interrupt_function=interrupt_function is not None,
                proposal_acceptance_criteria=_uses_heat_bath(proposal_acceptance_criteria),
            )
        info = {"seed": seed, "beta_schedule_type": beta_schedule_type, "beta_range": beta_range}
        info["num_sweeps"] = schedule.sweep_count
        sampling_ns = time.perf_counter_ns()
        if labels and schedule.sweep_count:
            terms, offset = _convert_to_terms(bqm)
            if is_search:
                model = _QuboWithReads(terms, None if target is None else target - offset)
                reads, info["num_sweeps"] = _search_ladders(
                    model,
                    len(reads),
                    comm,
                    steps=num_sweeps,
                    seed=seed,
                    threads=threads,
                    max_time=max_time,
                    rungs=rungs,
                    betas=betas,
                )
            else:
                annealer = Annealer(
                    Qubo(terms), schedule, _uses_heat_bath(proposal_acceptance_criteria), seed
                )
                with open_world(comm) as world:
                    problem = list(map(repr, labels)), vars(terms), reads, annealer.betas
                    require_same_values_on_all_ranks(world, *problem, num_sweeps_per_beta)
                    reads = _anneal_on_all_ranks(
                        world, annealer, reads, options.threads, interrupt_function
                    )
                info["beta_range"] = annealer.betas[[0, -1]].tolist()
        postprocessing_ns = time.perf_counter_ns()
        samples = 2 * reads - 1 if bqm.vartype is dimod.SPIN else reads
        result = dimod.SampleSet.from_samples_bqm((samples, labels), bqm, info=info)
        result.info["timing"] = {
            "preprocessing_ns": sampling_ns - start_ns,
            "sampling_ns": postprocessing_ns - sampling_ns,
            "postprocessing_ns": time.perf_counter_ns() - postprocessing_ns,
        }
        return result

    def _build_initial_reads(
        self, bqm: Any, num_reads: int | None, initial_states: Any, generator: Any, seed: int
    ) -> np.ndarray:
        """Return 0 and 1 as (read, variable), with the variables in the order of `bqm`."""
        try:
            states = self.parse_initial_states(
                bqm, initial_states, generator, num_reads, seed % 2**32
            ).initial_states
        except (TypeError, ValueError) as error:
            raise InputError(f"cannot use num_reads and initial_states: {error}.") from None
        columns = [states.variables.index(label) for label in bqm.variables]
        return np.asarray(states.record.sample[:, columns] > 0, np.int8)


def _uses_heat_bath(criteria: Any) -> bool:
    if str(criteria).lower() not in ("metropolis", "gibbs"):
        raise InputError(
            f'proposal_acceptance_criteria must be "Metropolis" or "Gibbs", not {criteria!r}.'
        )
    return str(criteria).lower() == "gibbs"


def _refuse_annealing_arguments(**is_given: bool) -> None:
    for name in is_given:
        if is_given[name]:
            raise InputError(
                f"{name} applies to annealing, but target, max_time, rungs and betas select "
                "the tempering search. Drop one or the other."
            )


def _convert_to_terms(bqm: Any) -> tuple[Terms, float]:
    """Return the terms of `bqm` as a QUBO, and its constant offset."""
    binary = bqm.change_vartype(dimod.BINARY, inplace=False)
    linear, (first, second, quadratic), offset = binary.to_numpy_vectors(list(bqm.variables))
    sites, weights = np.arange(len(linear)), np.append(linear, quadratic).astype(float)
    if not is_usable(weights).all():
        raise InputError(f"a bias is {weights[~is_usable(weights)][0]}. {USABLE}")
    first, second = np.append(sites, first).astype(int), np.append(sites, second).astype(int)
    return Terms(len(sites), first, second, weights), float(offset)


def _anneal_on_all_ranks(
    world: World,
    annealer: Annealer,
    initial_reads: np.ndarray,
    threads: int | None,
    interrupt_function: Callable[[], bool] | None,
) -> np.ndarray:
    """Return the reads, up to the first after which `interrupt_function` returns True."""
    threads = threads or (usable_cores() if world.size == 1 else 1)
    batches = annealer.split_reads(len(initial_reads))
    wave_size = world.broadcast(world.size * threads)
    reads = np.empty_like(initial_reads)

    def anneal_batches(own_batches: list[slice]) -> list[tuple[slice, np.ndarray]]:
        return annealer.anneal_batches(initial_reads, own_batches, threads)

    for first in range(0, len(batches), wave_size):
        wave = batches[first : first + wave_size]
        own_results = world.together(anneal_batches, wave[world.rank :: world.size])
        for results in world.broadcast(world.gather(own_results)):
            for batch, batch_reads in results:
                reads[batch] = batch_reads
        if interrupt_function is not None:
            for index in range(wave[0].start, wave[-1].stop):
                if world.on_coordinator(interrupt_function):
                    return reads[: index + 1]
    return reads


def _search_ladders(
    model: Qubo, read_count: int, comm: Any, **options: Any
) -> tuple[np.ndarray, int]:
    """Return the best state of each of `read_count` ladders, and the number of sweeps taken."""
    with (
        open_world(comm) as world,
        tempfile.TemporaryDirectory(dir="." if world.size > 1 else None) as directory,
        warnings.catch_warnings(action="ignore", category=RunWarning),
    ):
        out = world.broadcast(Path(directory) / "run")
        run = bayes.sample(
            model, out=out, ladders=max(read_count, 2), progress=False, comm=comm, **options
        )
    best_ladders = np.argsort(run.ladder_values, kind="stable")[:read_count]
    return np.array(run.reads, np.int8)[best_ladders], run.run["steps"]

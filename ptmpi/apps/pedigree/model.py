"""A pedigree as a model for the engine."""

import dataclasses
import math
import threading
from typing import Any

import numpy as np

from ptmpi.apps.pedigree import peeling, verdict
from ptmpi.apps.pedigree.blocks import Blocks
from ptmpi.apps.pedigree.elimination import Constraints
from ptmpi.apps.pedigree.files import read_people
from ptmpi.apps.pedigree.genetics import GENOTYPES, checked_frequencies, inheritance
from ptmpi.apps.pedigree.program import ProgramWriter, workspace_shape
from ptmpi.engine.block import new_replicas
from ptmpi.engine.model import Arrays, Model, Round
from ptmpi.engine.replicas import Replicas, by_replica
from ptmpi.engine.resources import require_memory
from ptmpi.engine.settings import Plan, Settings, whole_number
from ptmpi.kernels.fingerprint import lasting_fingerprint
from ptmpi.kernels.lanes import PACK, aligned_zeros
from ptmpi.kernels.streams import REPLICAS

_FULL_SLACK = 0.25  # a forbidden birth is then about as likely as an allowed one
_SHARED_SLACK = 0.5  # over all who are not locked, so that swaps stay easy in any size of pedigree
_COOLING = (0.0, 0.5, 0.8, 0.95)  # the betas of the sweeps that make a start
_TRIALS, _TRIAL_STEPS = 3, 16
_SLOW_SPREAD = 0.17  # one stuck chain in a pack makes 0.24, and independent draws 0.125 at most
_ENTRIES = 4e7  # of tables that a replica fills in a run of the planned length
_STORED = 4e6  # genotypes in such a run


class Pedigree(Model):
    """A state is everyone's genotype, and a step draws every block once."""

    lanes, state_dtype = PACK, np.int8

    def __init__(self, data: Any, frequencies: Any, table_size: int = 216) -> None:
        chances = inheritance(checked_frequencies(frequencies))
        self.recipe = {**self.recipe, "frequencies": {k: float(v) for k, v in frequencies.items()}}
        self.table_size = whole_number("table_size", table_size, 1, 6**6)
        self.people = read_people(data)
        constraints = Constraints(self.people, chances)
        self.domains = constraints.domains()
        self.state_size = len(self.domains)
        self.blocks = Blocks(constraints, self.domains, self.table_size)
        writer = ProgramWriter(self.people, self.domains, chances)
        self._take_up_blocks(writer)
        for trial in range(_TRIALS if self.blocks.tangled else 0):
            slow, frozen = self._find_slow(trial)
            if not slow:
                break
            self.blocks.free(slow, frozen)
            self._take_up_blocks(writer)
        self.plan = self._plan()

    def _take_up_blocks(self, writer: ProgramWriter) -> None:
        self.program = writer.program(self.blocks.whole, self.blocks.partial)
        self._shape, self._threads = workspace_shape(self.program), threading.local()
        require_memory(8 * PACK * self._shape[0], "peeling this pedigree", "Lower --table-size.")
        self.slack = self._slacks()

    def short_chains(self, seed: int, steps: int) -> verdict.Estimates:
        """One pack of them, with no tempering."""
        replicas = new_replicas(self, (seed, REPLICAS), 0, np.zeros(PACK, int), {})
        replicas.beta[:] = 1
        self.start(replicas)
        self.explore(replicas, steps)
        return self._estimates({name: by_replica(rows) for name, rows in replicas.tallies.items()})

    def _find_slow(self, trial: int) -> tuple[list[int], set[int]]:
        """Those about whom a few short chains disagree, and those of them who never changed.

        No rule foresees every trap, but chains from random starts show them.
        """
        shares, _, spreads = self.short_chains(trial, _TRIAL_STEPS)
        slow = spreads > _SLOW_SPREAD
        frozen = slow & (spreads**2 > 0.99 * shares * (1 - shares))
        return np.flatnonzero(slow.any(axis=1)).tolist(), set(np.nonzero(frozen)[0].tolist())

    def _slacks(self) -> np.ndarray:
        """Whole families need none. Locked people need enough to move one at a time."""
        parents, slack = self.program.parents, np.zeros(len(self.people.labels))

        def births_involving(people: list[int]) -> np.ndarray:
            return np.asarray(np.isin(np.c_[np.arange(len(slack)), parents], people).any(axis=1))

        tangled = births_involving(self.blocks.tangled)
        slack[tangled] = min(_SHARED_SLACK / max(tangled.sum(), 1), _FULL_SLACK)
        slack[births_involving(list(self.blocks.locked))] = _FULL_SLACK
        return slack

    def _plan(self) -> Plan:
        program, size = self.program, self.state_size
        if not self.blocks.tangled:  # each step is then an independent draw, and the first exact
            draws = int(np.clip(_STORED / (16 * size), 4, 64))
            return Plan(1, 16, draws, burn_in_share=0.0, exchange_every=4)
        cliques = program.cliques[program.blocks["first"][program.whole_blocks] :]
        entries = (cliques["rows"] * cliques["choices"]).sum() + 20 * len(cliques)
        steps = int(np.clip(_ENTRIES / entries, 100, 4000)) // 20 * 20
        return Plan(
            rungs=8 if self.blocks.locked else 3,
            ladders=16,
            steps=steps,
            burn_in_share=0.2,
            exchange_every=1,
            thin=math.ceil(steps * 3 * 16 * size / _STORED),
            tune_rungs=True,
            until_ess=2500 if len(self.blocks.tangled) <= 2000 else 625,
            round_every=steps // 5,
        )

    def identity(self) -> str:
        return lasting_fingerprint(tuple(self.people), self.table_size)

    def first_betas(self, rungs: int) -> np.ndarray:
        return np.linspace(1, 0, rungs)[::-1]

    def tallies(self) -> dict[str, int]:
        return {"sums": len(GENOTYPES) * len(self.people.labels), "counts": 2}

    def first_memory(self, settings: Settings) -> Arrays:
        settings.require_last_beta_of_1("where Mendel's rules hold in full")
        return {name: np.zeros((0, 0)) for name in self.tallies()}

    def start(self, replicas: Replicas) -> None:
        """Each ladder cools from its own random genotypes, so that being stuck shows as disagreement."""
        genotypes = self.program.genotypes
        replicas.state[:] = genotypes[:, :1]
        for person in self.blocks.tangled:
            choices = replicas.uniform() * self.domains[person].bit_count()
            replicas.state[:, person] = genotypes[person, choices.astype(int)]
        loose = np.where(self.slack > 0, _FULL_SLACK, 0.0)
        for beta in _COOLING if self.blocks.tangled else _COOLING[:1]:
            warm = dataclasses.replace(replicas, beta=np.full_like(replicas.beta, beta))
            self._sweep(warm, loose, 1)
        self._sweep(replicas, self.slack, 2)
        self._clear(replicas)

    def evaluate(self, replicas: Replicas) -> None:
        peeling.count_forbidden(
            self.program, replicas.state, replicas.energy, 0, len(replicas.state)
        )

    def explore(self, replicas: Replicas, steps: int) -> None:
        self._sweep(replicas, self.slack, steps)

    def _sweep(self, replicas: Replicas, slack: np.ndarray, steps: int) -> None:
        if not hasattr(self._threads, "workspace"):
            rows, cliques = self._shape
            self._threads.workspace = peeling.Workspace(
                aligned_zeros((rows, PACK)),
                aligned_zeros((cliques, PACK), np.int64),
                np.arange(PACK),
            )
        notes = replicas.tallies["sums"], replicas.tallies["counts"]
        arrays = replicas.state, replicas.energy, replicas.beta, replicas.streams, *notes
        peeling.sweep(self.program, slack, arrays, self._threads.workspace, steps)

    def log_weight(self, replicas: Replicas, beta: np.ndarray) -> np.ndarray:
        """Finite at beta = 1, though too low ever to swap: tuning ignores infinite ones."""
        return np.asarray(2 * np.log(np.maximum(1 - beta, 1e-150)) * replicas.energy)

    def record(self, replicas: Replicas) -> Arrays:
        return {"genotype": replicas.state[:, :-1]}

    def survey(self, replicas: Replicas, now: Round) -> Arrays:
        tallies = replicas.tallies if now.step > now.settings.burn_in else {}
        return {name: by_replica(rows) for name, rows in tallies.items()}

    def learn(self, memory: Arrays, findings: Arrays, now: Round) -> Arrays:
        return memory | {name: rows[-1].copy() for name, rows in findings.items()}

    def begin_round(self, replicas: Replicas, now: Round) -> None:
        if now.step == now.settings.burn_in:
            self._clear(replicas)

    def _clear(self, replicas: Replicas) -> None:
        for rows in replicas.tallies.values():
            rows[:] = 0

    def _estimates(self, memory: Arrays) -> verdict.Estimates:
        """From the tallies of the last rung, as (ladder, row)."""
        steps = memory["counts"][0, peeling.STEPS]
        return verdict.estimate(memory["sums"], steps, self.domains, self.blocks.tangled)

    def is_done(self, memory: Arrays, now: Round) -> bool:
        found = self._estimates(memory)
        precise = not found.errors.max() > verdict.error_goal(now)
        return precise and not verdict.faults(self.people, self.blocks, found, memory, now)

    def result(self, memory: Arrays, now: Round) -> dict[str, Any]:
        if not len(memory["sums"]):
            return {
                "people": {},
                "people_error": {},
                "warnings": ["The run is still in its burn-in."],
            }
        return verdict.describe(self.people, self.blocks, self._estimates(memory), memory, now)

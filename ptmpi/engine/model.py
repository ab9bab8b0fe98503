"""What the engine asks of a model."""

import abc
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np

from ptmpi.engine.replicas import Replicas
from ptmpi.engine.settings import Options, Plan, Settings
from ptmpi.kernels.compiler import kernel
from ptmpi.tempering.evidence import log_normalisers
from ptmpi.tempering.ladder import respace, rungs_needed
from ptmpi.tempering.swaps import SwapLedger

Arrays = dict[str, np.ndarray]
_MAX_SUMMARY_QUANTITIES = 300
_CLOSE_ENOUGH = 0.12  # a number of rungs within this share of the need is left alone


@dataclass(frozen=True)
class Round:
    """A point at which the model may learn from all replicas."""

    settings: Settings
    step: int
    betas: np.ndarray
    tuning: bool  # only then may a model change how it explores, if it is to sample exactly
    next_betas: np.ndarray  # in `learn`, where tuning is about to put the rungs
    ledger: SwapLedger  # the swaps' statistics; filled in on the coordinator only
    # The last rung's stored draws as (draw, ladder, ...), by key. They are filled in on the
    # coordinator, for `result` and for the call that confirms `is_done`.
    target_draws: Arrays = field(default_factory=dict)

    def log_normalisers(self) -> tuple[np.ndarray, np.ndarray]:
        """On the coordinator: each rung's log(Z / Z of the first rung), and its error."""
        return log_normalisers(self.ledger.stones, self.ledger.overshoots, self.ledger.exchanges[0])


class Model(abc.ABC):
    """A family of distributions, one for each beta, and a way to explore them.

    The same seed gives the same bits on any number of ranks provided that a replica's fate
    depends only on its own entries in `Replicas` and on `Replicas.memory`, and that exploring
    for a + b steps equals exploring for a and then for b.
    """

    state_size: int
    state_dtype: Any = np.float64
    lanes = 1  # replicas in a pack
    plan = Plan()
    # Plain data from which `resume` makes the model again; `kind` says by which command.
    recipe: Mapping[str, Any] = MappingProxyType({"kind": "python"})
    python_reason: str | None = None  # why the user's functions are not compiled

    @property
    def max_summary_quantities(self) -> float:
        """How many recorded numbers get a summary and a mixing check, besides the energy.

        Zero turns both off, and is the default of built-in applications, which have their own.
        """
        is_built_in = any(base.__module__.startswith("ptmpi.apps.") for base in type(self).__mro__)
        return 0 if is_built_in else _MAX_SUMMARY_QUANTITIES

    def prepare(self) -> None:  # noqa: B027
        """Called on every rank at the start of each job, before anything else is asked."""

    def disable_compilation(self, reason: str) -> bool:
        """Run the user's functions as Python until the next `prepare`; return whether that is new."""
        return False

    @abc.abstractmethod
    def start(self, replicas: Replicas) -> None:
        """Fill in the starting states and their energies."""

    @abc.abstractmethod
    def evaluate(self, replicas: Replicas) -> None:
        """Set each energy, and whatever else is derived from the state, from scratch."""

    @abc.abstractmethod
    def explore(self, replicas: Replicas, steps: int) -> bool | None:
        """Move each replica, leaving its rung's distribution unchanged. Threads call this at once.

        Returning True finishes the run at the next exchange.
        """

    def log_weight(self, replicas: Replicas, beta: np.ndarray) -> np.ndarray:
        """Each state's log weight at each of `beta` (k, pack, lane), less any part free of beta."""
        log_weights = np.empty(beta.shape)
        _gibbs_weights(replicas.energy, beta, log_weights)
        return log_weights

    def record(self, replicas: Replicas) -> Arrays:
        """What is stored beside the energy: arrays (pack, lane) or (pack, k, lane), by name."""
        return {"state": replicas.state}

    def tallies(self) -> dict[str, Any]:
        """For each of `Replicas.tallies`, which start at zero: its rows of doubles, or (rows, dtype)."""
        return {}

    def plan_for(self, options: Options) -> Plan:
        """The defaults, where they depend on what the user has set."""
        return self.plan

    def first_betas(self, rungs: int) -> np.ndarray:
        """The ladder before any tuning, rising."""
        return np.linspace(0, 1, rungs) ** 4 if rungs > 1 else np.ones(1)

    def first_memory(self, settings: Settings) -> Arrays:
        """The arrays that all ranks share, before the first round."""
        return {}

    def survey(self, replicas: Replicas, now: Round) -> Arrays:
        """A round's findings, with a first axis over all lanes of `replicas`. Changes nothing."""
        return {}

    def digest(self, findings: Arrays, memory: Arrays) -> Arrays:
        """Heavy work on some replicas' findings, each on its own. Ranks and threads share it evenly.

        It gets those that `survey` marks in "is_selected", and `learn` gets its arrays ungridded.
        """
        return findings

    def tuned_betas(self, memory: Arrays, findings: Arrays, now: Round) -> np.ndarray:
        """In a tuning round, the next ladder: at equal steps of the barrier, and about twice as many."""
        rates, rungs = now.ledger.rejection_rates(), now.settings.rungs
        if now.settings.tune_rungs:
            # Early estimates are low, since the replicas have not yet settled.
            needed = max(rungs_needed(rates), (3 * rungs) // 4)
            rungs = needed if abs(needed - rungs) > _CLOSE_ENOUGH * rungs else rungs
        return respace(now.betas, rates, rungs)

    def learn(self, memory: Arrays, findings: Arrays, now: Round) -> Arrays:
        """The next memory, from all findings as (rung, ladder, ...). Leaves `memory` as it is."""
        return memory

    def begin_round(self, replicas: Replicas, now: Round) -> None:  # noqa: B027
        """Act on the new memory and betas, for instance by clearing tallies."""

    def is_done(self, memory: Arrays, now: Round) -> bool:
        """Whether the run's goal, if it has one, is met. Asked after `learn`."""
        return False

    def steps_needed(self, memory: Arrays) -> int:
        """A total to which the run must grow, if it is shorter. All ranks ask after each round."""
        return 0

    def result(self, memory: Arrays, now: Round) -> dict[str, Any]:
        """The run's result so far as plain data, with any `warnings` as a list of sentences.

        Under `exhibits` it may hold arrays too large for JSON, which become `Run.exhibits`.
        """
        if now.betas[0] > 0 or now.step <= now.settings.burn_in:
            return {}
        values, errors = now.log_normalisers()
        return {"log_evidence": values[-1], "log_evidence_error": errors[-1]}

    def notice(self, settings: Settings) -> str | None:
        """A line that the user should read before sampling begins."""
        return None

    def get_user_functions(self) -> list[Any]:
        """Those of which `identity` holds only some values. Ranks compare their code and data too."""
        return []

    def identity(self) -> str | None:
        """A digest of the user's code and data. A run resumes only if it is unchanged."""
        return None


@kernel
def _gibbs_weights(energy: Any, beta: Any, log_weights: Any) -> None:
    for k in range(len(beta)):
        for pack in range(len(energy)):
            for lane in range(energy.shape[1]):
                cold = beta[k, pack, lane]
                log_weights[k, pack, lane] = -cold * energy[pack, lane] if cold != 0.0 else 0.0

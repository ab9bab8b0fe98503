"""A search as a model for the engine."""

import dataclasses
import functools
from typing import Any

import numpy as np

from ptmpi.apps.model_files import find_model
from ptmpi.apps.search import moves, probability
from ptmpi.apps.search.built_in import SEARCHES
from ptmpi.apps.search.doubts import doubts
from ptmpi.apps.search.levels import level_weights, next_levels, rungs_wanted
from ptmpi.apps.search.problem import Search
from ptmpi.apps.search.scores import Energy
from ptmpi.apps.search.verification import verify_energy
from ptmpi.engine.devices import DeviceModel
from ptmpi.engine.metropolis_model import MetropolisModel, walkers, with_evaluations
from ptmpi.engine.model import Arrays, Round
from ptmpi.engine.replicas import Replicas, by_replica
from ptmpi.engine.settings import Options, Plan, Settings, finite_number
from ptmpi.errors import InputError
from ptmpi.kernels.fingerprint import lasting_fingerprint
from ptmpi.kernels.metropolis import bind_energy, bind_move, bind_observer, metropolis

_TUNING_SHARE = 0.8  # of burn-in; the rest lets every replica get below its level
_NO_WEIGHT = 1e-300  # a beta that is not 0, and at which the energy does not count
_BEST_POINTS, _APART = 10, 0.01  # of the box
_MOST_GUIDES, _GPU_LADDERS = 64, 1024
_CHECK_TOLERANCE = 1e-13


class LevelSearch(MetropolisModel, DeviceModel):
    def __init__(self, search: Search, below: float | None) -> None:
        if not isinstance(search, Search):
            raise InputError(f"{search!r} is not a search. Give a ptmpi.Search or a name.")
        self.search, self.state_size = search, len(search.box)
        self.below = None if below is None else finite_number("below", below)
        self.scored = Energy(search)
        self._is_checked = False
        self.plan = _plan(search, self.below is not None, bool(self.scored.python_reason))

    @property
    def python_reason(self) -> str | None:  # type: ignore[override]
        return self.scored.python_reason

    def disable_compilation(self, reason: str) -> bool:
        if self.search.system or self.python_reason:
            return False
        self.scored.run_in_python(reason)
        self.plan = _plan(self.search, self.below is not None, slow=True)
        return True

    def plan_for(self, options: Options) -> Plan:
        betas = options.betas or self.first_betas(options.rungs or 2)
        if self.below is not None and (len(betas) < 2 or betas[0] > 0 or options.ladders == 1):
            raise InputError(
                "--below needs two ladders and two rungs or more, the first at beta = 0."
            )
        if self.below is not None and options.burn_in == 0:
            raise InputError(
                "--below needs a burn-in, in which to find the levels. Drop --burn-in 0."
            )
        if options.device == "cuda":
            return dataclasses.replace(self.plan, ladders=_GPU_LADDERS)
        return self.plan

    def require_device_support(self) -> None:
        if self.scored.python_reason:
            raise InputError(
                f"--device cuda needs an energy that compiles, and this one does not: "
                f"{self.scored.python_reason}. Rewrite it, or pass --device cpu."
            )

    def notice(self, settings: Settings) -> str | None:
        reason = self.scored.python_reason
        return (
            reason and f"The energy runs as Python, so use mpiexec for speed. The cause: {reason}"
        )

    def get_user_functions(self) -> list[Any]:
        return [self.search.energy, self.search.system and self.search.system.rhs]

    def identity(self) -> str:
        values = [f"{value:.6g}" for value in self.scored.at(self.scored.probes)]
        return lasting_fingerprint(values, self.search.box)

    def tallies(self) -> dict[str, int]:
        return {"metropolis": 2, "walk": moves.KIND + 1, "best": 1 + self.state_size}

    def first_betas(self, rungs: int) -> np.ndarray:
        return np.linspace(0, 1, rungs)

    def first_memory(self, settings: Settings) -> Arrays:
        rungs, size = settings.rungs, self.state_size
        return {
            "levels": np.full(rungs, np.inf),
            "guides": np.zeros((rungs, 1, size)),
            "sizes": np.full((rungs, moves.KIND), -1.0),
            "tuning": np.array([self.below is None or settings.burn_in > 0]),
            "best": np.zeros((0, 1 + size)),
            "evaluations": np.zeros(2),
            # After burn-in: the replicas seen above their level, and the rounds.
            "stragglers": np.zeros(2, np.int64),
            "history": np.zeros((0, 2)),
        }

    def start(self, replicas: Replicas) -> None:
        for row, (low, high) in enumerate(self.search.box):
            replicas.state[:, row] = low + (high - low) * replicas.uniform()
        self.evaluate(replicas)
        self._take_up_memory(replicas)

    def evaluate(self, replicas: Replicas) -> None:
        wanted = np.where(replicas.live, 0.0, -np.inf)
        replicas.backend.run(
            self.scored.function, self.scored.context, replicas.state, wanted, replicas.energy
        )

    def explore(self, replicas: Replicas, steps: int) -> None:
        memory, sizes = replicas.memory, replicas.tallies["walk"]
        self._require_same_energy(memory["best"])
        low, high = self.search.box.T.copy()
        box = moves.Walk(low, high, memory["guides"], replicas.rung, sizes)
        ceiling = moves.Ceiling(self.scored.bound, memory["levels"][replicas.rung], replicas.energy)
        notes = moves.Notes(bool(memory["tuning"][0]), sizes, replicas.tallies["best"])
        beta = np.where(ceiling.level == np.inf, 0.0, _NO_WEIGHT)
        arrays = walkers(dataclasses.replace(replicas, beta=beta))
        if self.scored.bound is None:
            energy = self._capped_in_python, (ceiling, replicas.live)
            metropolis.py_func((moves.walk, box), energy, (moves.note, notes), arrays, steps)
            return
        kernels = zip(self._addresses, (box, ceiling, notes), strict=True)
        replicas.backend.run(metropolis, *kernels, arrays, steps)

    @functools.cached_property
    def _addresses(self) -> list[int]:
        """Of the move, the energy and the observer. Only the types of their contexts matter."""
        vector, packs, rows = (np.zeros((1,) * ndim) for ndim in (1, 2, 3))
        return [
            bind_move(moves.walk, moves.Walk(vector, vector, rows, packs.astype(int), rows))[0],
            bind_energy(moves.capped_energy, moves.Ceiling(self.scored.bound, packs, packs))[0],
            bind_observer(moves.note, moves.Notes(True, rows, rows))[0],
        ]

    def _require_same_energy(self, best: np.ndarray) -> None:
        """Once, on resuming: the probes of `identity` miss a change in a small part of the box."""
        if (
            not self._is_checked
            and len(best)
            and not np.allclose(self.scored.at(best[:, 1:]), best[:, 0], 1e-6, 0)
        ):
            raise InputError(
                "the energy has changed since this run was started. Restore it, or start a new run."
            )
        self._is_checked = True

    def _capped_in_python(self, context: Any, proposal: Any, log_ratio: Any, energies: Any) -> None:
        ceiling, live = context
        log_ratio[~live] = -np.inf
        self.scored.function(None, proposal, log_ratio, energies)
        moves.rule_out(ceiling.level, ceiling.energy, log_ratio, energies)

    def log_weight(self, replicas: Replicas, beta: np.ndarray) -> np.ndarray:
        log_weights = np.empty(beta.shape)
        level_weights(
            replicas.memory["levels"],
            self.below is None,
            replicas.rung,
            replicas.energy,
            log_weights,
        )
        return log_weights

    def record(self, replicas: Replicas) -> Arrays:
        return {name: replicas.state[:, row] for row, name in enumerate(self.search.names)}

    def survey(self, replicas: Replicas, now: Round) -> Arrays:
        arrays = replicas.tallies | replicas.moving()
        return {name: by_replica(values) for name, values in arrays.items()}

    def tuned_betas(self, memory: Arrays, findings: Arrays, now: Round) -> np.ndarray:
        wanted = rungs_wanted(findings["energy"], memory["levels"], self.below)
        return self.first_betas(wanted if now.settings.tune_rungs else len(now.betas))

    def learn(self, memory: Arrays, findings: Arrays, now: Round) -> Arrays:
        best = np.vstack([memory["best"], findings["best"].reshape(-1, 1 + self.state_size)])
        # Once the list is full, only a lower energy can change it.
        best = (
            best[best[:, 0] <= memory["best"][-1, 0]]
            if len(memory["best"]) == _BEST_POINTS
            else best
        )
        memory = with_evaluations(memory, findings, now) | {"best": self._lowest_apart(best)}
        energies, levels = findings["energy"], memory["levels"]
        cell = tuple(np.random.default_rng(now.step).integers(energies.shape))
        checked = np.vstack(
            [np.append(energies[cell], findings["state"][cell]), memory["best"][:1]]
        )
        verify_energy(self.scored, checked, energies, now.step)
        if self.below is None or now.step <= _TUNING_SHARE * now.settings.burn_in:
            next_ones = next_levels(
                energies, levels, now.next_betas, self.below, now.settings.tune_rungs
            )
            # Each rung takes over from the one whose level was nearest above its own.
            heirs = (np.searchsorted(-levels, -next_ones, "right") - 1).clip(0)
            heirs = np.where(
                np.isinf(levels[heirs]) & (len(next_ones) == len(levels)),
                np.arange(len(heirs)),
                heirs,
            )
            return memory | {
                "levels": next_ones,
                "guides": findings["state"][heirs, :_MOST_GUIDES].copy(),
                "sizes": np.median(findings["walk"][..., : moves.KIND], axis=1)[heirs],
            }
        above = (energies >= levels[:, None])[np.isfinite(levels)].sum()
        counts = np.array([above, 1]) * (now.step > now.settings.burn_in)
        memory = probability.with_history(memory, now)
        return memory | {"tuning": np.array([False]), "stragglers": memory["stragglers"] + counts}

    def _lowest_apart(self, rows: np.ndarray) -> np.ndarray:
        kept: list[np.ndarray] = []
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
        rows, reach = rows[rows[:, 0] < np.inf], _APART * np.ptp(self.search.box, axis=1)
        while len(rows) and len(kept) < _BEST_POINTS:
            kept.append(rows[0])
            rows = rows[(np.abs(rows[:, 1:] - rows[0, 1:]) > reach).any(axis=1)]
        return np.array(kept).reshape(-1, rows.shape[1])

    def begin_round(self, replicas: Replicas, now: Round) -> None:
        self._take_up_memory(replicas)

    def _take_up_memory(self, replicas: Replicas) -> None:
        sizes = replicas.memory["sizes"][replicas.rung]
        replicas.tallies["walk"][:, : moves.KIND] = np.moveaxis(sizes, 2, 1)
        replicas.tallies["best"][:, 0] = replicas.energy
        replicas.tallies["best"][:, 1:] = replicas.state

    def is_done(self, memory: Arrays, now: Round) -> bool:
        return memory["levels"][-1] != self.below or probability.is_good_enough(memory, now)

    def result(self, memory: Arrays, now: Round) -> dict[str, Any]:
        best = memory["best"].copy()
        energies = np.append(best[:, 0], self.scored.at(self.scored.probes))
        verify_energy(self.scored, best, energies, now.step)
        if self.search.system and not self.search.system.discrete and len(best):
            best[:, 0] = Energy(self.search, _CHECK_TOLERANCE).at(best[:, 1:])
        best = best[np.argsort(best[:, 0], kind="stable")]
        points = [{"energy": row[0], "point": row[1:]} for row in best]
        result: dict[str, Any] = {
            "best": points[0] if points else None,
            "best_points": points,
            "names": self.search.names,
            "compiled": not self.python_reason,
            "levels": memory["levels"],
            "evaluations": int(memory["evaluations"].sum()),
        }
        if self.below is None:
            return result
        result |= probability.describe(memory, now, self.below, best[:, 0].min(initial=np.inf))
        if (
            self.search.system
            and result["probability"] is not None
            and now.step > now.settings.burn_in
        ):
            result["warnings"] += doubts(self.scored, memory["guides"], self.below)
        return result


def _plan(search: Search, has_level: bool, slow: bool) -> Plan:
    dear = slow or (search.system is not None and not search.system.discrete)
    steps = int(np.clip(2000 * len(search.box), 10_000, 100_000)) // (10 if dear else 1)
    plan = Plan(exchange_every=6, thin=steps // 50, round_every=24 if dear else 48, slow=slow)
    if has_level:
        length: dict[str, Any] = {"steps": steps, "burn_in_share": 0.5 if dear else 0.25}
        return dataclasses.replace(
            plan, rungs=24, ladders=32, **length, tune_rungs=True, open_ended=True
        )
    # No error is wanted, so fewer and longer ladders do better.
    return dataclasses.replace(plan, steps=2 * steps, burn_in_share=0.1, tune_ladder=False)


def named_search(model: str | Search, below: float | None) -> LevelSearch:
    if not isinstance(model, str):
        return LevelSearch(model, below)
    found = find_model(model, SEARCHES, Search)
    search = LevelSearch(found.value, below)
    search.recipe = {"model": found.source}
    return search

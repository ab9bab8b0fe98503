"""The search for periodic orbits: tempering on how nearly a trajectory returns to its start."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ptmpi.apps.orbits import catalogue, families, listing, sightings, splices
from ptmpi.apps.orbits.dynamics import Dynamics, rounded_up
from ptmpi.apps.orbits.outcome import Outcome, limit_reached
from ptmpi.apps.orbits.polisher import Orbits, Polisher
from ptmpi.apps.orbits.returns import Returns, Shots, return_energy
from ptmpi.apps.orbits.settling import attractors, repellers
from ptmpi.apps.orbits.system import System
from ptmpi.engine.devices import DeviceModel
from ptmpi.engine.metropolis_model import MetropolisModel
from ptmpi.engine.model import Arrays, Round
from ptmpi.engine.replicas import Replicas, by_replica
from ptmpi.engine.settings import Options, Plan, Settings, positive_number
from ptmpi.errors import InputError
from ptmpi.kernels.box_walk import BoxWalk, box_walk
from ptmpi.kernels.metropolis import EVALUATED, bind_energy, bind_move

DEFAULT_TOLERANCE = 7e-8
MOST_STEPS_A_PERIOD = 200  # of a map or a driven flow
_SHORTEST = 0.02  # of the longest period; shorter orbits are found by their repeats
_FLOW_FLOOR, _STEP_FLOOR = 3e-4, 1e-3  # added to the miss, so that its logarithm is bounded
_COLDEST = 10.0
_NEAR_STEPS = 4  # of the integrator: Newton's method seldom converges from a wider miss
_NEAR_SHARE = 0.005  # of the longest period, where stiffness makes those steps short
_NEAR = 0.25  # of the scales, where periods are whole steps, and else of the period
# A branch may barely enter a varied range, so this much of it again stands for each of its ends.
_ENDS = 0.15
_CHECKS_A_ROUND, _CHECKS_A_RESULT = 4, 48  # against Python: of the replicas, and of the orbits
_MAX_POLISHED = 16_384  # replicas in a round; Newton's method runs on the CPU
_GPU_PLAN: dict[str, Any] = {
    "ladders": 8192,
    "steps": 1000,
    "round_every": 200,
    "exchange_every": 20,
}
_USUAL_TURNS, _USUAL_ITERATIONS = 4, 8


def _is_eligible(energies: np.ndarray, now: Round) -> np.ndarray:
    """Which replicas this round may polish: all, or in a larger grid about `_MAX_POLISHED`.

    An energy's last bits decide, so the choice does not depend on which rank holds a replica.
    """
    stride = -(-now.settings.rungs * now.settings.ladders // _MAX_POLISHED)
    round_index = now.step // max(now.settings.round_every, 1)
    return np.asarray((energies.view(np.int64) + round_index) % stride == 0)


class OrbitSearch(MetropolisModel, DeviceModel):
    """A state is a starting point and a period. At each round Newton's method polishes the best."""

    plan = Plan(
        rungs=31,
        ladders=32,
        steps=600,
        burn_in_share=0.2,
        exchange_every=10,
        thin=10,
        round_every=40,
        open_ended=True,
    )
    restarts = splices = True  # of the replicas that led to an orbit; of the orbits found

    def __init__(
        self,
        system: System,
        max_period: float | None = None,
        tolerance: float | None = None,
        vary: Mapping[str, Any] | None = None,
        coordinate: str | None = None,
    ) -> None:
        self.dynamics = Dynamics(
            system, vary, DEFAULT_TOLERANCE if tolerance is None else tolerance
        )
        self.system, self.space = system, self.dynamics.space
        for end in (0, 1):
            system.with_params(
                {k: ends[end] for k, ends in self.dynamics.varied.items()}
            ).check_time(self.space.step)
        if "period" in self.dynamics.names:
            raise InputError(
                "a coordinate or a varied parameter cannot be called period. Rename it."
            )
        self.max_period = self._longest(system.max_period if max_period is None else max_period)
        self.origin, self.axes = np.zeros(len(self.space.low)), np.arange(len(self.space.low))
        if system.section:
            self.origin[system.section[0]] = system.section[1]
            self.axes = np.delete(self.axes, system.section[0])
        self.state_size = len(self.axes) + 1
        self.integrator = self.dynamics.fitted(self.max_period, "--max-period")
        self.polisher = Polisher(self.dynamics, self.max_period)
        self.outcome = Outcome(self.dynamics, self.polisher, coordinate)
        self.bind_kernels()

    def plan_for(self, options: Options) -> Plan:
        fills_gpu = options.device == "cuda" and self.restarts  # the classic search keeps its grid
        return dataclasses.replace(self.plan, **_GPU_PLAN) if fills_gpu else self.plan

    def _longest(self, given: float | None) -> float:
        step = self.space.step
        if given is None and not step:
            return rounded_up(_USUAL_TURNS * self.dynamics.turn)
        if given is None:
            return step * (_USUAL_ITERATIONS if self.system.discrete else _USUAL_TURNS)
        given = positive_number("max_period", given)
        if step and not 0.999 * step <= given <= MOST_STEPS_A_PERIOD * step:
            raise InputError(
                f"this system's periods are multiples of {step:.6g}, so --max-period must be from "
                f"{step:.6g} to {MOST_STEPS_A_PERIOD * step:.6g}, not {given:g}."
            )
        return step * math.floor(given / step + 0.001) if step else given

    def bind_kernels(self) -> None:
        step = self.space.step
        periods = (
            (0.501 * step, self.max_period + 0.499 * step)
            if step
            else (_SHORTEST * self.max_period, self.max_period)
        )
        self.move = self.fresh_draw = bind_move(box_walk, self.box_walk(periods))
        shots = Shots(
            self.integrator.bound_advance(), self.origin, self.axes, self.dynamics.box, step
        )
        floor = _STEP_FLOOR if step else _FLOW_FLOOR
        returns = Returns(shots, self.integrator.bound_velocity(), self.space, floor)
        self.energy = bind_energy(return_energy, returns)

    def box_walk(self, periods: tuple[float, float]) -> BoxWalk:
        box = self.dynamics.box.copy()
        box[self.system.size :] += np.outer(self.space.scales[self.system.size :], [-_ENDS, _ENDS])
        low, high = np.vstack([box[self.axes], periods]).T
        return BoxWalk(low.copy(), high.copy(), 0.2, 1e-4 if self.space.step else 1e-3)

    def points(self, states: np.ndarray) -> np.ndarray:
        """The starting points (row, replica) of `states` (replica, row)."""
        points = np.repeat(self.origin[:, None], len(states), axis=1)
        points[self.axes] = states[:, :-1].clip(*self.dynamics.box[self.axes].T).T
        return points

    def periods(self, state: np.ndarray) -> np.ndarray:
        step = self.space.step
        return np.rint(state[:, -1] / step) * step if step else state[:, -1]

    def first_betas(self, rungs: int) -> np.ndarray:
        return np.linspace(0, _COLDEST, rungs) if rungs > 1 else np.array([_COLDEST])

    def get_user_functions(self) -> list[Any]:
        return [self.system.rhs]

    def identity(self) -> str | None:
        # The recipe of `lorenz` is the whole system, and its stores hold no identity.
        return None if self.recipe["kind"] == "lorenz" else self.system.identity()

    def start(self, replicas: Replicas) -> None:
        if not self.start_from(self.fresh_draw, replicas):
            raise InputError(
                "nearly every trajectory from the box blows up, or is too stiff to follow. "
                "Check the parameters, or lower --max-period."
            )

    def record(self, replicas: Replicas) -> Arrays:
        rows = {
            self.dynamics.names[axis]: replicas.state[:, row].clip(*self.dynamics.box[axis])
            for row, axis in enumerate(self.axes)
        }
        return rows | {"period": self.periods(replicas.state)}

    def first_memory(self, settings: Settings) -> Arrays:
        return {
            **catalogue.empty_catalogue(len(self.origin), self.system.size),
            **families.no_families(self.polisher),
            "trajectories": np.zeros(1),
            **splices.no_splices(),
            "spent": np.zeros(0),  # the energies of the replicas that this round led to an orbit
        }

    def worth_polishing(self, replicas: Replicas) -> np.ndarray:
        if self.space.step:
            return replicas.energy < math.log(_NEAR)
        near = _NEAR_STEPS * self.polisher.rough.controls.first_step + _NEAR_SHARE * self.max_period
        return np.asarray(
            np.exp(replicas.energy) < near / np.maximum(replicas.state[:, -1], near / _NEAR)
        )

    def survey(self, replicas: Replicas, now: Round) -> Arrays:
        states, energies = by_replica(replicas.state), by_replica(replicas.energy)
        is_near = (self.worth_polishing(replicas) & replicas.live).ravel()
        return {
            "state": states,
            "energy": energies,
            "is_selected": is_near & _is_eligible(energies, now),
            "trajectories": by_replica(replicas.tallies["metropolis"])[:, EVALUATED],
        }

    def digest(self, findings: Arrays, memory: Arrays) -> Arrays:
        states = findings["state"]
        rough = self.polisher.close_roughly(self.points(states), self.periods(states))
        seen = sightings.sight(self.polisher, memory, rough)
        return seen._asdict() | {"selected_energy": findings["energy"]}

    def learn(self, memory: Arrays, findings: Arrays, now: Round) -> Arrays:
        states = findings["state"].reshape(-1, self.state_size)
        self._verify_system(self.points(states), self.periods(states), _CHECKS_A_ROUND, now.step)
        polisher = self.polisher
        seen = sightings.Sightings(*(findings[name] for name in sightings.Sightings._fields))
        memory = sightings.noted(polisher, memory, seen, now.step)
        if self.splices and not memory["trajectories"][0]:
            for guesses_of in (attractors,) if self.space.step else (attractors, repellers):
                memory = self._with_guesses(memory, guesses_of(self.dynamics, polisher), now)
        if self.splices and splices.are_waiting(polisher, memory) and not limit_reached(memory):
            guesses, made = splices.next_guesses(polisher, memory)
            memory = self._with_guesses(memory, guesses, now) | made
        spent = findings["selected_energy"][np.isfinite(seen.period)]
        return memory | {"trajectories": findings["trajectories"].sum().reshape(1), "spent": spent}

    def _verify_system(
        self, starts: np.ndarray, periods: np.ndarray, count: int, seed: int
    ) -> None:
        """Compare the compiled system with Python at a random time on `count` of these trajectories."""
        generator = np.random.default_rng(seed)
        chosen = generator.choice(len(periods), min(count, len(periods)), replace=False)
        times = periods[chosen] * generator.random(len(chosen))
        times = np.floor(times) if self.system.discrete else times
        points = self.integrator.advance(starts[:, chosen], times)
        for time, point in zip(times, points.T, strict=True):
            self.dynamics.verify_rhs(time, point, self.max_period)

    def _with_guesses(self, memory: Arrays, guesses: Orbits, now: Round) -> Arrays:
        rough = self.polisher.close_in_range(self.polisher.roughly, guesses)
        return sightings.noted(
            self.polisher, memory, sightings.sight(self.polisher, memory, rough), now.step
        )

    def begin_round(self, replicas: Replicas, now: Round) -> None:
        if self.restarts:
            # A beta of NaN rejects every proposal, and one of 0 takes a fresh draw.
            beta = np.where(np.isin(replicas.energy, replicas.memory["spent"]), 0.0, np.nan)
            self.explore(dataclasses.replace(replicas, beta=beta), 1)

    def _is_still_finding(self, memory: Arrays, now: Round, excused: int = 0) -> bool:
        found_at = np.append(memory["found_at"], memory["family_found_at"])
        waiting = self.splices and splices.are_waiting(self.polisher, memory)
        recent = (found_at > now.step / 2).any()
        return bool(waiting or recent or listing.rarely_seen(memory, self.polisher) > excused)

    def is_done(self, memory: Arrays, now: Round) -> bool:
        return bool(limit_reached(memory)) or not self._is_still_finding(memory, now)

    def result(self, memory: Arrays, now: Round) -> dict[str, Any]:
        self._verify_system(
            catalogue.first_landmarks(memory), memory["period"], _CHECKS_A_RESULT, now.step
        )
        # Before the end, the run's status already says that more may come.
        ended = now.step == now.settings.steps
        return self.outcome.describe(
            memory, now.step > 0, ended and self._is_still_finding(memory, now, excused=1)
        )

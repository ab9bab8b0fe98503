"""Accept-reject as a run: one rung, on which each step of a ladder is a block of new draws."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ptmpi.apps.model_files import find_model
from ptmpi.apps.reject.density import WAYS
from ptmpi.apps.reject.envelope import Envelope
from ptmpi.apps.reject.proposal import Proposal, is_distribution
from ptmpi.apps.reject.sampler import MOST_DRAWS, AcceptReject, lane_streams
from ptmpi.engine.model import Arrays, Model, Round
from ptmpi.engine.replicas import Replicas, by_replica
from ptmpi.engine.settings import Options, Plan, Settings, whole_number
from ptmpi.errors import InputError
from ptmpi.kernels.fingerprint import lasting_fingerprint
from ptmpi.kernels.lanes import PACK
from ptmpi.kernels.streams import WORDS

_LADDERS, _LONGEST_BLOCK, _PROPOSALS_A_STEP, _LONGEST_CHUNK = 8, 2**15, 2**19, 2**17
_MOST_SURPRISE, _INTEGRAL_ERROR = 6.0, 1e-3
_LOG_ROOT_2PI = math.log(2 * math.pi) / 2
DISPROOF = 2  # the row of an `Outcome` after its two counts


def _normal(x: float) -> float:
    return -0.5 * x * x - _LOG_ROOT_2PI


_BUILT_IN: dict[str, Callable[[], Any]] = {"normal": lambda: (_normal, "laplace")}


def rejection_model(model: Any, draws: int, proposal: Any, **settings: Any) -> Model:
    """`model` is a density or the pair (density, proposal), or names one."""
    draws, recipe, digest = whole_number("draws", draws, 1, MOST_DRAWS), {}, None
    if isinstance(model, str):
        settings["log"] |= model in _BUILT_IN
        model, recipe["model"], digest = find_model(model, _BUILT_IN, object)
    density, own = model if isinstance(model, tuple) and len(model) == 2 else (model, None)
    if isinstance(proposal, str) and proposal == "given":
        if not is_distribution(own):
            raise InputError(
                "give this run's proposal again: ptmpi.resume(store, (density, proposal))."
            )
        proposal = own
    sampler = AcceptReject(density, own if proposal is None else proposal, **settings)
    result = Rejection(sampler, draws, digest)
    result.recipe = recipe | {"draws": draws} | _as_recipe(proposal, settings)
    return result


def _as_recipe(proposal: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """As text, since JSON has neither distributions nor infinity."""
    recipe: dict[str, Any] = {
        name: [repr(float(value)) for value in np.ravel(settings[name])]
        for name in ("support", "look_at")
        if settings[name] is not None
    }
    if proposal is None:
        return recipe
    given = Proposal.of(proposal)
    return recipe | (
        {"proposal": given.text}
        if given.is_named
        else {"proposal": "given", "model": None, "not_kept": "model"}
    )


class Rejection(Model):
    """A round follows each step, so that no draw is committed under a bound known to be wrong."""

    def __init__(self, sampler: AcceptReject, draws: int, digest: str | None) -> None:
        self.sampler, self.draws, self.digest_of_file = sampler, draws, digest
        block = int(np.clip(_PROPOSALS_A_STEP * sampler.envelope.acceptance, 1, _LONGEST_BLOCK))
        self.state_size = _even_share(-(-draws // _LADDERS), block)
        self.plan = Plan(
            rungs=1,
            ladders=_LADDERS,
            burn_in_share=0,
            exchange_every=1,
            tune_thin=False,
            chunk_draws=_even_share(self._steps(_LADDERS), _LONGEST_CHUNK // self.state_size),
            round_every=1,
            slow=sampler.density.way == "Python",
        )

    def _steps(self, ladders: int) -> int:
        return -(-self.draws // (ladders * self.state_size))

    def plan_for(self, options: Options) -> Plan:
        options.refuse(
            ("steps", "rungs", "betas", "burn_in", "thin", "exchange_every"),
            "accept-reject has no chain, and --draws sets its length.",
        )
        return dataclasses.replace(self.plan, steps=self._steps(options.ladders or _LADDERS))

    def tallies(self) -> dict[str, Any]:
        return {"lanes": (WORDS * PACK, np.uint64), "outcome": 3, "disagrees": 1}

    def first_memory(self, settings: Settings) -> Arrays:
        return _as_arrays(self.sampler.envelope) | {
            "counts": np.zeros(2, np.int64),
            "disproofs": np.zeros(0),
            "way_index": np.array([self.sampler.density.way_index]),
            "steps": np.array([0, self._steps(settings.ladders)]),  # the span that holds the sample
        }

    def start(self, replicas: Replicas) -> None:
        for lanes, words in zip(replicas.tallies["lanes"], replicas.streams, strict=True):
            lanes[:, 0] = lane_streams(words[:, 0].tolist()).ravel()

    def evaluate(self, replicas: Replicas) -> None:
        replicas.energy[:] = 0

    def explore(self, replicas: Replicas, steps: int) -> None:
        envelope, tallies = _as_envelope(replicas.memory), replicas.tallies
        self.sampler.density.fall_back_to(int(replicas.memory["way_index"][0]))
        for cell in list(range(len(replicas.state))) * steps:
            streams = tallies["lanes"][cell].reshape(1, WORDS, PACK)
            outcome = self.sampler.fill(streams, replicas.state[cell, :, 0], envelope)
            tallies["outcome"][cell, :, 0] = outcome.tried, outcome.accepted, outcome.disproof
            tallies["disagrees"][cell] = outcome.disagrees

    def record(self, replicas: Replicas) -> Arrays:
        return {"x": replicas.state}

    def survey(self, replicas: Replicas, now: Round) -> Arrays:
        return {name: by_replica(replicas.tallies[name]) for name in ("outcome", "disagrees")}

    def learn(self, memory: Arrays, findings: Arrays, now: Round) -> Arrays:
        outcomes = findings["outcome"][0]
        points = outcomes[~np.isnan(outcomes[:, DISPROOF]), DISPROOF]
        if not len(points):
            return memory | {
                "counts": memory["counts"] + outcomes[:, :DISPROOF].sum(axis=0).astype(int)
            }
        disproofs = memory["disproofs"]
        self.sampler.density.fall_back_to(int(memory["way_index"][0]))
        if findings["disagrees"].any():
            envelope = self.sampler.search_with_next_way(disproofs)
        else:
            disproofs = np.append(disproofs, points)
            envelope = self.sampler.corrected(_as_envelope(memory), disproofs)
        return _as_arrays(envelope) | {
            "counts": np.zeros(2, np.int64),
            "disproofs": disproofs,
            "way_index": np.array([self.sampler.density.way_index]),
            "steps": np.array([now.step, now.settings.steps + now.step - memory["steps"][0]]),
        }

    def steps_needed(self, memory: Arrays) -> int:
        return int(memory["steps"][1]) if memory["steps"][0] > 0 else 0

    def result(self, memory: Arrays, now: Round) -> dict[str, Any]:
        envelope, (tried, accepted) = _as_envelope(memory), memory["counts"].tolist()
        first, ladders = int(memory["steps"][0]), now.settings.ladders
        stored = (now.step - first) * ladders * self.state_size
        extended = now.step - first > self._steps(ladders)
        rate = accepted / tried if tried else math.nan
        error = (
            math.sqrt(envelope.acceptance * (1 - envelope.acceptance) / tried)
            if tried
            else math.nan
        )
        with np.errstate(over="ignore"):
            bound, mass = np.exp([envelope.log_bound, envelope.log_mass])
        return {
            "bound": bound or None,
            "log_bound": envelope.log_bound,
            "bound_at": envelope.peak,
            "mass": mass or None,
            "acceptance": rate,
            "acceptance_error": error,
            "expected_acceptance": envelope.acceptance,
            "proposals": tried,
            "proposal": self.sampler.proposal.text,
            "scale": self.sampler.proposal.scale,
            "density_runs_as": WAYS[int(memory["way_index"][0])],
            "draws_shape": [stored if extended else min(stored, self.draws)],
            "first_draw": first,
            "exhibits": {"curve": envelope.curve},
            "warnings": _doubts(memory["disproofs"], envelope.acceptance, rate, error),
        }

    def identity(self) -> str:
        sampler = self.sampler
        density = sampler.target.text if sampler.target else sampler.density.function
        shape = np.round([sampler.envelope.log_bound, sampler.envelope.log_mass], 5) + 0
        # Draws by inversion must never extend those of the sampler that it replaced.
        method = ["inversion"] if sampler.proposal.uses_inversion else []
        return lasting_fingerprint(density, self.digest_of_file, shape, self.state_size, *method)


def _even_share(total: int, most: int) -> int:
    """The size of the fewest equal parts, of at most `most`, that hold `total`."""
    return -(-total // -(-total // most))


def _doubts(disproofs: np.ndarray, expected: float, observed: float, error: float) -> list[str]:
    doubts = []
    if len(disproofs):
        doubts.append(
            f"A proposal at x = {disproofs[0]:.9g} disproved the first bound, so it was raised and "
            "the sample drawn afresh. If the density has other narrow peaks, give them to --look-at."
        )
    if abs(observed - expected) > _MOST_SURPRISE * error + _INTEGRAL_ERROR * expected:
        doubts.append(
            f"{observed:.4g} of the proposals were accepted, not {expected:.4g}. The density has "
            "detail that the search missed, or the proposal's draws do not follow its pdf."
        )
    return doubts


def _as_arrays(envelope: Envelope) -> Arrays:
    return {"envelope": np.array([*envelope[:3], *envelope.support]), "curve": envelope.curve}


def _as_envelope(memory: Arrays) -> Envelope:
    log_bound, log_mass, peak, low, high = memory["envelope"].tolist()
    return Envelope(log_bound, log_mass, peak, memory["curve"], (low, high))

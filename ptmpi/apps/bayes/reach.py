"""Whether a Gibbs sampler reaches all of its posterior and, for the evidence, all of its prior."""

import numpy as np

from ptmpi.apps.bayes import summary
from ptmpi.engine.model import Arrays, Round

_MOST_R_HAT, _MOST_EXTREME = 1.1, 0.005
_HOT = "hot_"  # marks the moments of asinh(energy) at beta = 0


def first_memory(ladders: int) -> Arrays:
    return _marked(summary.no_moments(ladders, 1)) | {
        "impossible": np.zeros(1, bool),  # whether draws on a hot rung have had no likelihood
        "extreme": np.zeros(2, np.int64),  # states near the end of the doubles, at beta = 0 and 1
        "looks": np.zeros(1, np.int64),  # at each of those rungs
    }


def learn(memory: Arrays, findings: Arrays, now: Round) -> Arrays:
    extreme, from_prior = findings["extreme"], now.betas[0] == 0
    learnt = {
        "extreme": memory["extreme"] + [from_prior * extreme[0].sum(), extreme[-1].sum()],
        "looks": memory["looks"] + now.settings.ladders,
    }
    if from_prior:
        several = (findings["impossible"][:-1].sum(axis=1) > 1).any()
        learnt["impossible"] = memory["impossible"] | several
        of_energy = findings["moments"][0, :, :-1].reshape(now.settings.ladders, 2, -1)[..., -1]
        kept = now.step - now.settings.burn_in
        learnt |= _marked(summary.with_moments(_hot_moments(memory), of_energy, kept))
    return learnt


def is_cut_off(memory: Arrays, rung: int = -1) -> bool:
    return bool(memory["extreme"][rung] > _MOST_EXTREME * memory["looks"][0])


def is_drifting(memory: Arrays) -> bool:
    moments = _hot_moments(memory)
    return bool(len(moments["counts"]) and summary.statistics(moments)["r_hat"][0] > _MOST_R_HAT)


def evidence_fault(memory: Arrays) -> str | None:
    """The cause and a remedy."""
    if memory["impossible"][0]:
        return (
            "on hot rungs the conditionals drew points of zero likelihood, as when a vague "
            "prior's draws round to 0 or 1. Narrow it"
        )
    if is_cut_off(memory, 0):
        return (
            "the prior is improper, or part of it lies too near its ends for floating-point "
            "numbers. Narrow it"
        )
    if is_drifting(memory):
        return "the hottest rung has not covered the prior. Raise --steps, narrow a vague prior"
    return None


def _marked(moments: Arrays) -> Arrays:
    return {_HOT + name: values for name, values in moments.items()}


def _hot_moments(memory: Arrays) -> Arrays:
    return {name.removeprefix(_HOT): memory[name] for name in memory if name.startswith(_HOT)}

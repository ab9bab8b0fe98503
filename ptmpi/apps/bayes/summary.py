"""A posterior's results, and the verdict on whether they can be trusted."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ptmpi.engine import convergence
from ptmpi.engine.model import Arrays, Round
from ptmpi.engine.settings import Plan
from ptmpi.tempering.diagnostics import summarise

_MOST_BATCHES = 16


def no_moments(ladders: int, quantities: int) -> Arrays:
    return {
        "counts": np.zeros(0, np.int64),
        "running_means": np.zeros((0, ladders, quantities)),
        "variances": np.zeros((ladders, quantities)),
    }


def with_moments(memory: Arrays, moments: np.ndarray, steps: int) -> Arrays:
    """Add the target rung's tally "moments", keeping earlier means at evenly spaced times only."""
    counts, means = memory["counts"], memory["running_means"]
    if len(counts):
        spacing = counts[0] * (2 if len(counts) > _MOST_BATCHES else 1)
        kept = counts % spacing == 0
        counts, means = counts[kept], means[kept]
    mean, squares = np.split(moments, 2, axis=1)
    return {
        "counts": np.append(counts, steps),
        "running_means": np.concatenate([means, mean[None]]),
        "variances": squares / steps,
    }


def statistics(memory: Arrays) -> Arrays:
    """Of each parameter, and last of the energy."""
    with np.errstate(all="ignore"):
        return summarise(memory["counts"], memory["running_means"], memory["variances"])


def evidence(now: Round) -> tuple[float, float]:
    if now.betas[0] > 0:
        return np.nan, np.nan
    values, errors = now.log_normalisers()
    return values[-1], errors[-1]


def describe(
    labels: list[str],
    memory: Arrays,
    now: Round,
    wants_evidence: bool = True,
    model_warnings: Sequence[str] = (),
) -> dict[str, Any]:
    if not len(memory["counts"]):
        return {
            "log_evidence": None,
            "log_evidence_error": None,
            "summary": {},
            "warnings": ["The run is still in its burn-in."],
        }
    found = convergence.add_rank_r_hat(labels, statistics(memory), now.target_draws)
    value, error = evidence(now)
    warnings = [*_mixing_warnings([*labels, "the log-likelihood"], found, now), *model_warnings]
    return {
        "warnings": warnings + (_evidence_warnings(error, now) if wants_evidence else []),
        "log_evidence": value,
        "log_evidence_error": error,
        "summary": convergence.create_summary(labels, found),
    }


def is_good_enough(labels: list[str], memory: Arrays, now: Round, plan: Plan) -> bool:
    found, goal = statistics(memory), now.settings.until_ess or 0
    asked_for_ess = goal != plan.until_ess
    evidence_error = np.inf if asked_for_ess else 0.1 if plan.slow else 0.025
    precise = found["ess"][:-1].min() >= goal and not evidence(now)[1] > evidence_error
    if not precise:
        return False
    found = convergence.add_rank_r_hat(labels, found, now.target_draws)
    return not convergence.find_mixing_faults([*labels, ""], found, now)


def _mixing_warnings(labels: list[str], found: Arrays, now: Round) -> list[str]:
    if faults := convergence.find_mixing_faults(labels, found, now):
        return [convergence.format_mixing_warning(faults, now)]
    goal = now.settings.until_ess
    if goal and found["ess"][:-1].min() < goal:
        remedy = convergence.suggest_more_steps(now)
        return [f"The goal of {goal:.0f} effective samples is not reached. {remedy}."]
    return []


def _evidence_warnings(error: float, now: Round) -> list[str]:
    settings, warnings, longer = now.settings, [], convergence.suggest_more_steps(now)
    if now.betas[0] > 0:
        warnings.append("There is no evidence, since the ladder does not reach down to beta = 0.")
    elif error < 1e-12 and now.ledger.rejection_rates().max() < 1e-12:
        warnings.append(
            "The likelihood was the same wherever it was tried, so this is only the prior. If it has "
            "a peak, narrow the prior round it, or let the likelihood slope towards it."
        )
    elif settings.ladders == 1:
        warnings.append(
            "The evidence has no error, since that comes from comparing ladders. Raise --ladders."
        )
    elif abs(evidence(now)[0]) > 1e15:
        warnings.append("The evidence means nothing: it needs a prior that integrates to 1.")
    elif not (error < 0.2 and now.ledger.rejection_rates().max() < 1 - convergence.MIN_SWAP_RATE):
        warnings.append(
            f"The evidence is rough, and its error may be too small. {longer}, or raise --rungs."
        )
    return warnings

"""Genotype probabilities with their errors, and the verdict on whether they can be trusted."""

from typing import Any, NamedTuple

import numpy as np

from ptmpi.apps.pedigree.blocks import Blocks
from ptmpi.apps.pedigree.genetics import GENOTYPES
from ptmpi.apps.pedigree.peeling import BROKEN_STEPS
from ptmpi.apps.pedigree.people import People
from ptmpi.engine.model import Arrays, Round
from ptmpi.errors import listed
from ptmpi.tempering.diagnostics import standard_error

_MOST_SPREAD = 0.1  # the standard deviation of a probability over ladders that agree


class Estimates(NamedTuple):
    """(person, genotype)."""

    probabilities: np.ndarray
    errors: np.ndarray
    spreads: np.ndarray


def estimate(sums: np.ndarray, steps: int, domains: list[int], tangled: list[int]) -> Estimates:
    """From each ladder's `sums`. Those who have one genotype left are in no block, and have none."""
    possible = np.array(domains[:-1])[:, None] >> np.arange(len(GENOTYPES)) & 1
    sums = sums.reshape(len(sums), *possible.shape)
    visits = sums.sum(axis=2, keepdims=True)
    shares = np.where(visits > 0, sums / np.maximum(visits, 1e-9), possible)
    errors, spreads = np.zeros((2, *possible.shape))
    # The ladders agree about a state so rare that none has met it, but are that much out.
    unseen = possible[tangled] / (steps * len(sums))
    errors[tangled] = np.hypot(standard_error(shares[:, tangled]), unseen)
    spreads[tangled] = shares[:, tangled].std(axis=0)
    return Estimates(shares.mean(axis=0), errors, spreads)


def error_goal(now: Round) -> float:
    """A probability of a half has this error after so many independent draws."""
    return float(0.5 / np.sqrt(now.settings.until_ess)) if now.settings.until_ess else np.inf


def faults(
    people: People, blocks: Blocks, found: Estimates, memory: Arrays, now: Round
) -> list[str]:
    settings, spreads, sentences = now.settings, found.spreads.max(axis=1), []
    if broken := np.count_nonzero(memory["counts"][:, BROKEN_STEPS]):
        sentences.append(
            f"{broken} of {settings.ladders} ladders had not found genotypes that obey Mendel's rules"
        )
    if count := np.count_nonzero(spreads > _MOST_SPREAD):
        names = [people.labels[person] for person in np.argsort(-spreads, kind="stable")[:count]]
        sentences.append(f"the ladders disagree about {listed(names)}")
    if blocks.locked and (trips := now.ledger.round_trips.sum()) < settings.ladders:
        names = [people.labels[person] for person in sorted(blocks.locked)]
        sentences.append(
            f"only tempering can change {listed(names)}, and {settings.ladders} ladders made "
            f"{trips} round trips"
        )
    return sentences


def describe(
    people: People, blocks: Blocks, found: Estimates, memory: Arrays, now: Round
) -> dict[str, Any]:
    settings, warnings, longer = now.settings, [], f"Raise --steps to {4 * now.step} or more"
    if reasons := faults(people, blocks, found, memory, now):
        ladder = "" if settings.tune_rungs else "leave --rungs and --betas to ptmpi, "
        warnings.append(
            f"This run has not mixed, so do not trust it: {'; '.join(reasons)}. "
            f"{longer} in a new run, {ladder}or raise --table-size."
        )
    elif found.errors.max() > 2 * error_goal(now):
        warnings.append(
            f"Errors reach {found.errors.max():.2g}, far above the goal of {error_goal(now):.2g}. {longer}."
        )
    if blocks.tangled and settings.ladders == 1:
        warnings.append("Errors come from comparing ladders, so there are none. Raise --ladders.")

    def by_person(values: np.ndarray) -> dict[str, dict[str, float]]:
        rows = zip(people.labels, values.tolist(), strict=True)
        return {label: dict(zip(GENOTYPES, row, strict=True)) for label, row in rows}

    return {
        "people": by_person(found.probabilities),
        "people_error": by_person(found.errors),
        "blood_types": {k: v or None for k, v in zip(people.labels, people.observed, strict=True)},
        "sampled_people": len(blocks.tangled),
        "warnings": warnings,
    }

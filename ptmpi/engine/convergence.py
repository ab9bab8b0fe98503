"""The summary and the mixing check of any model whose last rung is a target distribution."""

import math
from typing import Any

import numpy as np

from ptmpi.engine.model import Arrays, Round
from ptmpi.store.variables import ENERGY, decode_key, format_labels
from ptmpi.tempering.diagnostics import (
    compute_r_hat_noise_limit,
    compute_rank_r_hat,
    summarise_draws,
)

MAX_R_HAT, MIN_ESS, MIN_SWAP_RATE = 1.01, 400, 0.05
_SUMMARY_COLUMNS = ("mean", "sd", "mcse", "ess", "r_hat")


def stack_quantities(target_draws: Arrays) -> tuple[list[str], np.ndarray]:
    """Return the variables' labels, and draws (draw, ladder, quantity) with the energy last."""
    keys = [key for key in target_draws if key != ENERGY]
    labels = [
        label
        for key in keys
        for label in format_labels(decode_key(key), target_draws[key].shape[2:])
    ]
    grid = target_draws[ENERGY].shape
    columns = [
        values.reshape(*grid, math.prod(values.shape[2:]))
        for values in (target_draws[key] for key in [*keys, ENERGY])
    ]
    # NumPy sums in memory order, which must not depend on how the ranks' parts were joined.
    return labels, np.ascontiguousarray(np.concatenate(columns, axis=2))


def add_rank_r_hat(labels: list[str], statistics: Arrays, target_draws: Arrays) -> Arrays:
    """Return `statistics`, of `labels` and last of the energy, with R-hat from the stored draws.

    The split R-hat of the moments over every step moves to "split_r_hat". It also remains the
    R-hat where so few draws are stored that the rank statistic is indistinguishable from noise.
    """
    if not target_draws:
        return statistics
    stored_labels, draws = stack_quantities(target_draws)
    *parameter_r_hats, energy_r_hat = compute_rank_r_hat(draws)
    by_label = dict(zip(stored_labels, parameter_r_hats, strict=True))
    rank_r_hat = np.array([*(by_label.get(label, np.nan) for label in labels), energy_r_hat])
    noise_limit = compute_r_hat_noise_limit(*draws.shape)
    is_informative = rank_r_hat > (noise_limit if noise_limit > MAX_R_HAT else 0)
    return statistics | {
        "r_hat": np.where(is_informative, rank_r_hat, statistics["r_hat"]),
        "split_r_hat": statistics["r_hat"],
    }


def create_summary(labels: list[str], statistics: Arrays) -> dict[str, dict[str, float]]:
    return {
        label: {column: statistics[column][index] for column in _SUMMARY_COLUMNS}
        for index, label in enumerate(labels)
    }


def find_mixing_faults(
    labels: list[str], statistics: Arrays, now: Round, max_r_hat: float = MAX_R_HAT
) -> list[str]:
    """Return the signs that the run has not mixed. The last of `labels` is the energy's."""
    if not np.isfinite(statistics["mean"][-1]):
        return ["some ladders never reached a point of finite likelihood"]
    r_hat, ess = statistics["r_hat"], statistics["ess"]
    split_r_hat = statistics.get("split_r_hat", r_hat)
    if np.isnan(r_hat + split_r_hat + ess).any():
        return ["it is too short to judge"]
    settings, faults = now.settings, []
    if r_hat.max() > max_r_hat:
        faults.append(f"R-hat is {r_hat.max():.3f} for {labels[r_hat.argmax()]}")
    elif split_r_hat.max() > max_r_hat:
        faults.append(
            f"the split R-hat over all steps is {split_r_hat.max():.3f} for "
            f"{labels[split_r_hat.argmax()]}"
        )
    if ess.min() < min(MIN_ESS, settings.until_ess or MIN_ESS):
        faults.append(f"{labels[ess.argmin()]} has only {ess.min():.0f} effective samples")
    round_trips = now.ledger.round_trips.sum()
    if settings.rungs > 1 and round_trips < settings.ladders:
        faults.append(
            f"{settings.ladders} ladders made only {round_trips} round trips, so modes may be missing"
        )
    return faults


def suggest_more_steps(now: Round) -> str:
    return f"Raise --steps to {4 * now.step} or more"


def format_mixing_warning(faults: list[str], now: Round) -> str:
    settings = now.settings
    remedy = f"{suggest_more_steps(now)}, in a new run so that tuning is longer too"
    has_fixed_rungs = settings.rungs > 1 and not settings.tune_rungs
    if has_fixed_rungs and not now.ledger.swap_rates().min() > MIN_SWAP_RATE:
        remedy = "Some rungs hardly ever swap: raise --rungs, or leave --rungs and --betas to ptmpi"
    return f"This run has not mixed, so do not trust it: {'; '.join(faults)}. {remedy}."


def add_default_summary(result: dict[str, Any], now: Round) -> dict[str, Any]:
    """Return a model's `result` with a summary and any mixing warning, unless it has a summary."""
    if "summary" in result or not now.target_draws:
        return result
    labels, draws = stack_quantities(now.target_draws)
    labels.append("the energy" if ENERGY in labels else ENERGY)
    statistics = summarise_draws(draws)
    # A model may record NaN for a quantity that some states lack.
    is_checked = np.append(np.isfinite(statistics["mean"][:-1]), True)
    faults = find_mixing_faults(
        [label for label, checked in zip(labels, is_checked, strict=True) if checked],
        {name: values[is_checked] for name, values in statistics.items()},
        now,
        max(MAX_R_HAT, compute_r_hat_noise_limit(*draws.shape)),
    )
    warnings = [format_mixing_warning(faults, now)] if faults else []
    return result | {
        "summary": create_summary(labels, statistics),
        "warnings": [*warnings, *result.get("warnings", [])],
    }

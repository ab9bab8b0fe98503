"""The share of the box below the last level, and whether it can be trusted."""

import math
import sys
from typing import Any

import numpy as np

from ptmpi.apps.search.levels import PENALTY
from ptmpi.engine.model import Arrays, Round

_GOAL, _ROUGH = 0.04, 0.25  # relative errors
_TRIPS_A_LADDER = 0.25
_MOST_DRIFT = 3.5  # errors
_NOTE_EVERY = 1.2  # the factor between the lengths at which estimates are kept


def _shares(now: Round) -> np.ndarray:
    """Each rung's log share, and its error; NaN from the first level that no state has passed."""
    values, errors = now.log_normalisers()
    return np.where(
        (values > -PENALTY / 2) & (now.step > now.settings.burn_in), [values, errors], np.nan
    )


def _estimate(now: Round) -> np.ndarray:
    return np.asarray(_shares(now)[:, -1])


def with_history(memory: Arrays, now: Round) -> Arrays:
    """Rows of the steps since burn-in, and the estimate after them."""
    history, row = memory["history"], [now.step - now.settings.burn_in, _estimate(now)[0]]
    if math.isnan(row[1]) or (len(history) and row[0] < _NOTE_EVERY * history[-1, 0]):
        return memory
    return memory | {"history": np.vstack([history, row])}


def _drifts(history: np.ndarray, now: Round) -> bool:
    """As while a narrow well slowly fills. All ladders then lag alike, so their spread is no sign."""
    (estimate, error), length = _estimate(now), now.step - now.settings.burn_in
    steps, earlier = history[(length / 8 <= history[:, 0]) & (history[:, 0] <= length / 2)].T
    return bool(
        (np.abs(estimate - earlier) > _MOST_DRIFT * error * np.sqrt(length / steps - 1)).any()
    )


def _fault(memory: Arrays, now: Round) -> str | None:
    (stragglers, rounds), ladders = memory["stragglers"], now.settings.ladders
    error, trips = _estimate(now)[1], now.ledger.round_trips.sum()
    # Each replica above its level takes its share of a rung off the estimate.
    if not error < _ROUGH or stragglers > error / 2 * rounds * ladders:
        return "The replicas have not mixed, so the error may be too small."
    if _drifts(memory["history"], now):
        return "The estimate was still drifting, as it does while a narrow well fills, so do not trust it."
    if trips < _TRIPS_A_LADDER * ladders:
        return f"{ladders} ladders made only {trips} round trips, so a narrow well may be missing."
    return None


def is_good_enough(memory: Arrays, now: Round) -> bool:
    return _estimate(now)[1] <= _GOAL and not _fault(memory, now)


def describe(memory: Arrays, now: Round, below: float, lowest: float) -> dict[str, Any]:
    """`lowest` is the best energy, scored again as exactly as can be."""
    (shares, errors), longer = _shares(now), f"Start a new run with --steps {4 * now.step}."
    log_share, error = shares[-1], errors[-1]
    share, warning = math.exp(log_share), _fault(memory, now)
    found: dict[str, Any] = {
        "probability": share,
        "probability_error": share * error,
        "log_probability": log_share,
    }
    if now.step <= now.settings.burn_in:
        warning = "The run is still in its burn-in."
    elif memory["levels"][-1] != below:
        least = max(np.nanmin(shares), math.log(sys.float_info.min))
        bound = f", so the probability is under about {math.exp(least):.1g}" if least < 0 else ""
        found = dict.fromkeys(found)
        warning = (
            f"Burn-in found no energy below {below:g}; the levels stopped at "
            f"{memory['levels'][-1]:.6g}{bound}. To look deeper, start a new run with "
            f"--steps {4 * now.step}."
        )
    elif not lowest < below:
        warning = (
            "Integrated more exactly, no point is below that energy. Lower the Search's tolerance."
        )
    elif warning:
        warning += f" {longer}"
    return {"below": below, "log_shares": shares, **found, "warnings": [warning] if warning else []}

"""Each rung's proposals, from the states and acceptance rates of the last tuning round."""

import math

import numpy as np

from ptmpi.apps.bayes import moves
from ptmpi.apps.bayes.coordinates import KNOTS, PriorTables
from ptmpi.apps.bayes.mixture_fit import Fit, fit_mixture
from ptmpi.apps.bayes.stretches import Stretch, find_stretches, stacked_stretches
from ptmpi.engine.model import Arrays, Round
from ptmpi.tempering.ladder import nearest_rungs

_JUMP_SHARES = (0.1, 0.85)


def first_betas(rungs: int) -> np.ndarray:
    return np.append(0, np.geomspace(1, 1e-5, rungs - 1)[::-1]) if rungs > 1 else np.ones(1)


def first_proposals(prior: PriorTables, rungs: int) -> Arrays:
    low, middle, high = prior.quantiles[:, np.searchsorted(KNOTS, [-1.01, -0.01, 0.99])].T
    fit = Fit(np.ones(1), middle[None], np.diag(high - low)[None] / 2)
    sizes = np.full((rungs, 2), first_step_size(len(middle)))
    return (
        stacked([fit] * rungs)
        | stacked_stretches([[]] * rungs, len(middle))
        | {"jump_share": np.full(rungs, 0.2), "step_sizes": sizes}
    )


def stacked(fits: list[Fit]) -> Arrays:
    """The arrays of `moves.Mixtures` but for the share of jumps, padded to the most components."""
    counts = np.array([len(fit.weights) for fit in fits])
    columns = {
        "weights": [fit.weights for fit in fits],
        "log_peaks": [fit.log_peaks() for fit in fits],
        "means": [fit.means for fit in fits],
        "factors": [fit.factors for fit in fits],
        "whiteners": [fit.whiteners() for fit in fits],
    }
    arrays = {"components": counts}
    for name, column in columns.items():
        arrays[name] = np.zeros((len(fits), counts.max(), *column[0].shape[1:]))
        for rung, values in enumerate(column):
            arrays[name][rung, : len(values)] = values
    spreads = [
        f.weights @ ((f.factors**2).sum(axis=2) + (f.means - f.weights @ f.means) ** 2)
        for f in fits
    ]
    return arrays | {"spreads": np.sqrt(spreads)}


def jump_shares(tallies: np.ndarray) -> np.ndarray:
    """From the tally "moves" as (rung, ladder, row): jump the more, the more jumps succeed."""
    totals = tallies.sum(axis=1)
    rates = totals[:, moves.JUMPS_TAKEN] / np.maximum(totals[:, moves.JUMPS_TRIED], 1)
    return np.asarray(np.clip(3 * rates, *_JUMP_SHARES))


def _step_sizes(tallies: np.ndarray) -> np.ndarray:
    return np.asarray(np.median(tallies[:, :, [moves.GLIDE_SIZE, moves.WALK_SIZE]], axis=1))


def final_settings(tallies: np.ndarray) -> Arrays:
    """At the end of burn-in: how to use the last mixtures, now that they have been tried."""
    return {"jump_share": jump_shares(tallies), "step_sizes": _step_sizes(tallies)}


def tuned_proposals(memory: Arrays, findings: Arrays, now: Round) -> Arrays:
    """Proposals for `now.next_betas`. The findings hold "snapshots" as (rung, ladder, time, row)."""
    sources = nearest_rungs(now.betas, now.next_betas)
    # Short rounds are too far from equilibrium to show more than a scale.
    settled = now.step > now.settings.burn_in / 12
    fits, stretches = [], []
    for source, beta in zip(sources, now.next_betas, strict=True):
        found = _fit_rung(
            findings["snapshots"][source], now.betas[source], beta, settled and beta > 0
        )
        count = memory["components"][source]
        fits.append(found[0] or Fit(*(memory[name][source, :count] for name in Fit._fields)))
        stretches.append(found[1])
    settings = {name: values[sources] for name, values in final_settings(findings["moves"]).items()}
    return stacked(fits) | stacked_stretches(stretches, memory["means"].shape[2]) | settings


def _fit_rung(
    snapshots: np.ndarray, sampled_at: float, beta: float, in_detail: bool
) -> tuple[Fit | None, list[Stretch]]:
    ladders, times, rows = snapshots.shape
    points, energies = snapshots.reshape(-1, rows)[:, :-1].T, snapshots[..., -1].ravel()
    usable = np.isfinite(energies) | (beta == 0)
    held_out = np.arange(len(energies)) >= len(energies) - (
        ladders // 4 * times or len(energies) // 4
    )
    distinct = (
        (ladders + (np.diff(snapshots[..., 0], axis=1) != 0).sum())
        * usable.sum()
        / max(len(usable), 1)
    )
    if min((usable & held_out).sum(), (usable & ~held_out).sum()) < 2 or distinct < rows + 2:
        return None, []
    points = np.ascontiguousarray(points[:, usable])
    weights = _reweighting(energies[usable], beta - sampled_at)
    fit = fit_mixture(points, weights, held_out[usable], distinct * in_detail)
    return fit, find_stretches(points) if in_detail else []


def first_step_size(size: int) -> float:
    return -math.log(size) / 2


def _reweighting(energies: np.ndarray, shift: float) -> np.ndarray:
    """Weights that carry states towards a beta higher by `shift`, as far as keeps half of them."""
    finite = np.isfinite(energies)
    offsets = (
        np.where(finite, energies - np.median(energies[finite]), 0)
        if finite.any()
        else np.zeros(len(energies))
    )
    for _ in range(30):
        logs = -shift * offsets
        weights = np.exp(np.maximum(logs - logs.max(), -50))
        if weights.sum() ** 2 > 0.5 * len(weights) * (weights**2).sum():
            return np.asarray(weights / weights.mean())
        shift /= 2
    return np.ones(len(energies))

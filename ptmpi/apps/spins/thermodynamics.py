"""Averages over every sweep, and the thermodynamic quantities that follow from them."""

import math
from typing import Any

import numpy as np

from ptmpi.engine.model import Round
from ptmpi.kernels.compiler import helper
from ptmpi.kernels.lanes import add, convert, like, load, select, store, swap_pairs
from ptmpi.kernels.steps import get_member_index, get_team_size, sum_over_team
from ptmpi.kernels.sweeps import SPINS
from ptmpi.tempering.diagnostics import jackknife, standard_error

# Rows of the tally. Energies are summed as offsets from the first, so that no digits are lost.
ROWS = 13
SWEEPS, FIRST_E, LAST_M, E, E2, TREND, M, ABS_M, M2, M4, ABS_Q, Q2, Q4 = range(ROWS)
_BYTE_SUM = 127  # spins that a byte can sum
_MOST_DRIFT, _HOPELESS_REJECTION = 4.5, 0.97
_MOST_BETWEEN, _SLIGHT = 0.1, 0.01  # an R-hat of 1.05; a difference in log weight


@helper
def measure(sums: Any, state: Any, energy: Any, pack: int) -> None:
    """Neighbouring lanes are pairs of ladders on one rung, if the number of ladders is even."""
    size, stride = state.shape[1], get_team_size()
    m = q = like(energy, 0.0)
    for first in range(get_member_index(), size, _BYTE_SUM * stride):
        spins = agreements = like(load(state, pack, SPINS), 0)
        for site in range(first, min(first + _BYTE_SUM * stride, size), stride):
            s = load(state, (pack, site), SPINS)
            spins = like(s, spins + s)
            agreements = like(s, agreements + ((s ^ swap_pairs(s)) | 1))
        m, q = m + convert(spins, np.float64), q + convert(agreements, np.float64)
    m, q = sum_over_team(m) / size, sum_over_team(q) / size
    if get_member_index() > 0:
        return
    sweeps = load(sums, (pack, SWEEPS), SPINS)
    origin = select(sweeps == 0.0, energy, load(sums, (pack, FIRST_E), SPINS))
    store(sums, (pack, FIRST_E), origin)
    store(sums, (pack, LAST_M), m)
    store(sums, (pack, SWEEPS), sweeps + 1.0)
    e = energy - origin
    terms = (e, e * e, e * sweeps, m, abs(m), m * m, m**4, abs(q), q * q, q**4)
    for row in range(E, ROWS):
        add(sums, (pack, row), terms[row - E])


def describe(sums: np.ndarray, size: int, now: Round) -> dict[str, Any]:
    """Each rung's quantities, per spin, from the tally as (rung, ladder, row)."""
    sweeps, beta = sums[0, 0, SWEEPS], now.betas
    means = (sums / sweeps).transpose(1, 2, 0)  # (ladder, row, rung)
    origins = sums[:, :, FIRST_E].T
    centre, shift = origins[0], origins - origins[0]
    trend = 12 * (means[:, TREND] - means[:, E] * (sweeps - 1) / 2) / sweeps
    within = (means[:, E2] - means[:, E] ** 2).mean(axis=0)
    means[:, E2] += shift * (2 * means[:, E] + shift)
    means[:, E] += shift

    def thermal(mean: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "energy": (mean[E] + centre) / size,
            "magnetization": mean[M],
            "abs_magnetization": mean[ABS_M],
            "specific_heat": beta**2 * (mean[E2] - mean[E] ** 2) / size,
            "susceptibility": beta * size * (mean[M2] - mean[M] ** 2),
            "abs_susceptibility": beta * size * (mean[M2] - mean[ABS_M] ** 2),
            "binder": 1 - mean[M4] / (3 * mean[M2] ** 2),
        }

    def overlaps(mean: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "overlap": mean[ABS_Q],
            "overlap_squared": mean[Q2],
            "overlap_binder": 1 - mean[Q4] / (3 * mean[Q2] ** 2),
        }

    paired = len(means) % 2 == 0
    columns = jackknife(thermal, means) | jackknife(
        overlaps, means[::2] if paired else means * np.nan
    )
    columns["free_energy"] = _free_energy(size, now)
    rungs = [
        {"beta": beta[rung]}
        | {
            name + suffix: pair[k][rung]
            for name, pair in columns.items()
            for k, suffix in enumerate(("", "_error"))
        }
        for rung in range(len(beta))
    ]
    warnings = _mixing_warning(trend, means[:, E].var(axis=0), within, now)
    if beta[0] == 0 and np.isnan(columns["free_energy"][0][1:]).any():
        warnings.append(
            "Where rungs are too far apart to swap there is no free energy. Raise --rungs."
        )
    if not paired:
        warnings.append("Overlaps are between pairs of ladders, so they need an even --ladders.")
    return {"rungs": rungs, "spins": size, "warnings": warnings}


def _free_energy(size: int, now: Round) -> tuple[np.ndarray, np.ndarray]:
    values, errors = now.log_normalisers()
    bridged = np.append(
        True, np.logical_and.accumulate(now.ledger.rejection_rates() < _HOPELESS_REJECTION)
    )
    scale = size * np.where(bridged & (now.betas > 0) & (now.betas[0] == 0), now.betas, np.nan)
    return -(values + size * math.log(2)) / scale, errors / scale


def _mixing_warning(
    trend: np.ndarray, between: np.ndarray, within: np.ndarray, now: Round
) -> list[str]:
    """Ladders that are all still cooling agree with each other, but their energies have a slope.

    `between` and `within` are each rung's variances of the energy, between ladders and within them.
    """
    with np.errstate(all="ignore"):
        drifting = np.abs(trend.mean(axis=0)) > _MOST_DRIFT * standard_error(trend)
    apart = (between > _MOST_BETWEEN * within) & (now.betas * np.sqrt(between) > _SLIGHT)
    for fault, rungs in {
        "the energy still drifts": drifting,
        "the ladders disagree": apart,
    }.items():
        if rungs.any():
            return [
                f"This run has not mixed: {fault} on {rungs.sum()} of {len(rungs)} rungs, the first "
                f"at beta = {now.betas[rungs][0]:.3g}. Raise --steps to {10 * now.step} or more in a new run."
            ]
    return []

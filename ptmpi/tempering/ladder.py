"""Placing the rungs, and choosing how many."""

import math
from statistics import NormalDist

import numpy as np

MOST_TUNED_RUNGS = 200
_EVEN_SHARE = 0.02  # of the spacing that stays as it was, so that rungs never coincide
_FEWEST_RUNGS = 3


def _barriers(rejection_rates: np.ndarray) -> np.ndarray:
    """The barrier across each pair. A rate levels off at 1; this undoes that for normal energies."""
    quantile = NormalDist().inv_cdf
    return np.array(
        [math.sqrt(2 / math.pi) * quantile((1 + min(r, 0.995)) / 2) for r in rejection_rates]
    )


def rungs_needed(rejection_rates: np.ndarray) -> int:
    """Twice the barrier, which gives the most round trips for the work."""
    return int(
        np.clip(
            math.ceil(2 * _barriers(rejection_rates).sum()) + 1, _FEWEST_RUNGS, MOST_TUNED_RUNGS
        )
    )


def respace(betas: np.ndarray, rejection_rates: np.ndarray, rungs: int) -> np.ndarray:
    """`rungs` betas between the same ends, at equal steps of the barrier.

    The barrier is the running sum of the pairs' rejection rates (Syed, Bouchard-Cote,
    Deligiannidis and Doucet, 2022).
    """
    rises = _barriers(rejection_rates)
    barrier = np.append(0.0, np.cumsum(rises + _EVEN_SHARE * rises.mean() + 1e-12))
    # Interpolate in log beta, but linearly below a knee. The knee sinks fast where the step up
    # from beta = 0 is too steep, since a sharp likelihood can need betas many decades lower.
    knee = betas[0] or betas[1] * np.clip((2 * (1 - rejection_rates[0])) ** 3, 1e-4, 1)
    warped = np.interp(np.linspace(0, barrier[-1], rungs), barrier, np.arcsinh(betas / knee))
    spaced = knee * np.sinh(warped)
    spaced[0], spaced[-1] = betas[0], betas[-1]
    return np.asarray(spaced)


def nearest_rungs(betas: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each of `wanted`, the rung of `betas` whose states suit it best."""
    knee = betas[betas > 0][0] if betas[-1] > 0 else 1.0
    places = np.interp(np.arcsinh(wanted / knee), np.arcsinh(betas / knee), np.arange(len(betas)))
    # A state from beta = 0 may have zero weight anywhere else.
    return np.maximum(np.rint(places).astype(int), (wanted > 0) & (betas[0] == 0))

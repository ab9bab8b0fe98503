"""Tests that a proposal's draws follow its pdf, which accept-reject takes for granted."""

from typing import Any

import numpy as np

_BLOCK_COUNTS = (1, 8, 64)
_MAX_Z_SCORE = 6.5  # a valid sampler exceeds it in any block with a probability under 1e-7
_MAX_SPACING_MASS = 20.0  # in units of 1 / the number of draws; limits the effect of a pole
_LEVELS, _LEVEL_STEP = (np.arange(32) + 0.37) / 32, 1e-5
_SLOPE_TOLERANCE, _MAX_FAILED_FRACTION = 0.05, 0.1  # a jump or a gap fails at isolated levels
_MIN_ULPS = 100  # in a spacing that can be measured


def draws_follow_density(draws: np.ndarray, frozen: Any, loc: float) -> bool:
    """Test the pdf's mass between neighbouring draws, which is exponential with mean 1 / count.

    It needs no cdf, which SciPy may have to integrate slowly and inexactly.
    """
    x = np.sort(draws)
    if np.isnan(x).any():
        return False
    masses = np.minimum(
        _compute_relative_masses(x[:-1], x[1:], 1 / len(x), frozen, loc), _MAX_SPACING_MASS
    )
    return all(
        abs(block.mean() - 1) * np.sqrt(len(block)) < _MAX_Z_SCORE
        for block_count in _BLOCK_COUNTS
        for block in np.array_split(masses, block_count)
    )


def quantiles_follow_density(frozen: Any, loc: float) -> bool:
    """Test that the slope of the ppf is 1 / pdf, and that no mass lies beyond the ppf's range."""
    with np.errstate(all="ignore"):
        low, high = frozen.ppf([_LEVELS, _LEVELS + _LEVEL_STEP])
        total_mass = frozen.cdf(min(2 * high[-1] - low[0], np.nextafter(frozen.support()[1], 0)))
    masses = _compute_relative_masses(low, high, _LEVEL_STEP, frozen, loc)
    failed_fraction = np.mean(np.abs(masses - 1) > _SLOPE_TOLERANCE)
    return bool(failed_fraction <= _MAX_FAILED_FRACTION and not total_mass > 1.01)


def _compute_relative_masses(
    low: np.ndarray, high: np.ndarray, expected_mass: float, frozen: Any, loc: float
) -> np.ndarray:
    """Return the pdf's mass from `low` to `high` over `expected_mass`; 1 where rounding hides it."""
    with np.errstate(all="ignore"):
        middle = low / 2 + high / 2
        density = frozen.pdf(middle)
        resolution = _MIN_ULPS * np.spacing(np.maximum(np.abs(middle), abs(loc)))
        is_measurable = (density * resolution < expected_mass) & (np.abs(middle - loc) > resolution)
        return np.where(is_measurable, density * (high - low) / expected_mass, 1.0)

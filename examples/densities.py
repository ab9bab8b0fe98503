"""Densities for `ptmpi reject examples/densities.py:NAME`. None needs to be normalised."""

import math

from scipy import stats


def wavy(x):
    return math.exp(-x * x / 2) * (math.sin(6 * x) ** 2 + 0.2)


def planck(x):
    """The energy of black-body radiation by frequency, in units of kT / h."""
    return x**3 / math.expm1(x) if x > 0 else 0.0


# A pair brings its own proposal.
planck_from_gamma = planck, stats.gamma(2, scale=2)

"""When did the rate of events change? Gibbs draws for the two rates, Metropolis steps for the year.

python examples/change_point.py
"""

import math

import numpy as np
from scipy import stats

import ptmpi

COUNTS = np.array([4, 5, 4, 1, 0, 4, 3, 4, 0, 6, 3, 3, 1, 1, 0, 0, 1, 2, 0, 1, 3, 2, 0, 1.0])
YEARS = len(COUNTS)


def draw_rates(x, rng, beta, counts):
    """Each rate is Exponential(1) a priori, and so a gamma given the year."""
    year = int(x[2])
    return (
        rng.gamma(1 + beta * counts[:year].sum(), 1 / (1 + beta * year)),
        rng.gamma(1 + beta * counts[year:].sum(), 1 / (1 + beta * (YEARS - year))),
    )


def log_prior(x, counts):
    return -x[0] - x[1] if 1 <= x[2] < YEARS else -math.inf


def log_likelihood(x, counts):
    total = 0.0
    for year in range(YEARS):
        rate = x[0] if year < x[2] else x[1]
        total += counts[year] * math.log(rate) - rate - math.lgamma(counts[year] + 1)
    return total


model = ptmpi.Gibbs(
    {("early", "late"): draw_rates},
    start={"early": stats.expon(), "late": stats.expon(), "year": stats.randint(1, YEARS)},
    data=COUNTS,
    log_prior=log_prior,
    log_likelihood=log_likelihood,
)

if __name__ == "__main__":
    print(ptmpi.sample(model, seed=1))

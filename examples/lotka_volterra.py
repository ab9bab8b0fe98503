"""Predator and prey: the Lotka-Volterra equations fitted to a CSV of yearly counts.

python examples/lotka_volterra.py               # fits counts that it simulates
python examples/lotka_volterra.py counts.csv    # columns: year, prey, predator
ptmpi sample examples/lotka_volterra.py:model
"""

import csv
import sys

import numpy as np
import pandas as pd
from scipy import integrate, stats

import ptmpi

TRUE_RATES = {"a": 0.55, "b": 0.028, "c": 0.8, "d": 0.024}


def rhs(t, u, p):
    prey, predator = u
    a, b, c, d = p
    return (a - b * predator) * prey, (-c + d * prey) * predator


def log_likelihood(x, solution, log_counts):
    """Counts are log-normal round the solution, with a scale for each species."""
    total = 0.0
    for species in range(2):
        scale, squares = x[6 + species], 0.0
        for year in range(len(solution)):
            if solution[year, species] <= 0:
                return -np.inf
            observed = log_counts[year, species]
            squares += (observed - np.log(solution[year, species])) ** 2
            total -= observed
        total -= squares / (2 * scale**2) + len(solution) * np.log(scale * np.sqrt(2 * np.pi))
    return total


def positive_normal(mean, sd):
    return stats.truncnorm(-mean / sd, np.inf, mean, sd)


PRIOR = {
    "a": positive_normal(1, 0.5),
    "b": positive_normal(0.05, 0.05),
    "c": positive_normal(1, 0.5),
    "d": positive_normal(0.05, 0.05),
    "u0": stats.lognorm(1, scale=10),
    "v0": stats.lognorm(1, scale=10),
    "s1": stats.lognorm(1, scale=np.exp(-1)),
    "s2": stats.lognorm(1, scale=np.exp(-1)),
}


def simulate(seed=0):
    years = np.arange(1900, 1921)
    exact = integrate.odeint(rhs, [34, 6], years, (tuple(TRUE_RATES.values()),), tfirst=True)
    return years, exact * np.random.default_rng(seed).lognormal(0, 0.25, exact.shape)


def read_counts(path):
    """Columns are taken by name: year, prey (or hare) and predator (or lynx)."""
    try:
        table = pd.read_csv(path, sep=None, engine="python", comment="#", encoding="utf-8-sig")
    except (OSError, ValueError, csv.Error) as error:
        raise ptmpi.InputError(f"cannot read {path} as a table: {error}") from None
    table = table.rename(columns=lambda name: name.strip().lower()).dropna(how="all")
    table = table.rename(columns={"hare": "prey", "lynx": "predator"})
    if not {"year", "prey", "predator"} <= set(table):
        raise ptmpi.InputError(
            f"the first line of {path} must name the columns year, prey and predator."
        )
    values = (
        table[["year", "prey", "predator"]]
        .apply(pd.to_numeric, errors="coerce")
        .sort_values("year")
        .to_numpy(float)
    )
    if not (np.isfinite(values).all() and (values[:, 1:] > 0).all()):
        raise ptmpi.InputError(
            f"every count in {path} must be a positive number, written like 12.5."
        )
    return values[:, 0], values[:, 1:]


def model(path=None):
    years, counts = read_counts(path) if path else simulate()
    flow = ptmpi.Flow(rhs, box=[(0, 100), (0, 100)], params=dict.fromkeys("abcd", 1.0))
    solution = ptmpi.Solution(flow, times=years, start=["u0", "v0"])
    return ptmpi.Posterior(log_likelihood, PRIOR, data=np.log(counts), solution=solution)


if __name__ == "__main__":
    try:
        print(ptmpi.sample(model(*sys.argv[1:])))
    except ptmpi.InputError as error:
        sys.exit(f"error: {error}")

"""Lorenz catalogues on one core: against the reference tables, close returns, and beta = 0.

ptmpi's default run decides for itself when to stop; the time until it had them all is that of a run
with the same seed that ends at the last discovery, listing and store included. The baseline follows
long trajectories and polishes their close returns, by Newton's method and with no symbols. It is
compiled, adds mirror images, uses the best of three radii, and is told when it has them all.
"""

import csv
import statistics
import time

import ptmpi
from benchmarks.close_returns import close_returns
from benchmarks.tools import one_core, show, timed, until_last_discovery
from ptmpi.apps.orbits.lorenz import lorenz_flow
from ptmpi.apps.orbits.search import OrbitSearch

QUIET = {"threads": 1, "progress": False}


class Unspliced(OrbitSearch):
    splices = False


def reference_periods(folder, r, max_period):
    with open(folder / f"lorenz_r{r}.csv") as file:
        periods = {row["word"]: float(row["period"]) for row in csv.DictReader(file)}
    return {word: period for word, period in periods.items() if period <= max_period}


def compare(folder, r, max_period, seeds):
    periods = reference_periods(folder, r, max_period)
    complete, worst, seconds, until_all = 0, 0.0, [], []
    for seed in range(1, seeds + 1):
        took, run = timed(ptmpi.lorenz, r=r, max_period=max_period, seed=seed, **QUIET)
        seconds.append(took)
        until_all.append(until_last_discovery(run, ptmpi.lorenz, r=r, max_period=max_period))
        complete += sorted(orbit["word"] for orbit in run.orbits) == sorted(periods)
        worst = max(worst, *(abs(orbit["period"] - periods[orbit["word"]]) for orbit in run.orbits))
    ours, baseline = statistics.median(until_all), ["-", "-"]
    if r == 28 and max_period > 6:
        theirs, found = 60.0, 0
        for radius in (0.3, 0.15, 0.6):
            began = time.perf_counter()
            found = max(
                found,
                close_returns(list(periods.values()), float(max_period), radius, began + theirs),
            )
            theirs = min(theirs, time.perf_counter() - began)
        more = "" if found == len(periods) else "over "
        baseline = [
            f"{more}{theirs:.1f}" + f" ({found})" * bool(more),
            f"{more}{theirs / ours:.1f}",
        ]
    return [
        f"r = {r}, T <= {max_period}",
        len(periods),
        f"{complete} of {seeds}",
        f"{worst:.0e}",
        f"{statistics.median(seconds):.2f}",
        f"{ours:.2f}",
        *baseline,
    ]


def found_with(kind, r, max_period, **ladder):
    search = kind(lorenz_flow(r), max_period)
    runs = [ptmpi.sample(search, seed=seed, steps=1000, **ladder, **QUIET) for seed in (1, 2, 3)]
    return statistics.median(len(run.orbits) for run in runs)


def run(reference):
    with one_core():
        if reference:
            ptmpi.lorenz(steps=100, **QUIET)
            close_returns([0.0], 3.0, 1.0, time.perf_counter() + 1)
            rows = [
                compare(reference, *case)
                for case in [(28, 6, 5), (20, 8, 5), (28, 8, 5), (28, 10, 3)]
            ]
            show(
                [
                    "system",
                    "orbits",
                    "exactly those",
                    "period error",
                    "whole run",
                    "until all",
                    "baseline's",
                    "ratio",
                ],
                rows,
            )
        hot = {"betas": [0], "ladders": 31 * 32}
        rows = [
            [
                f"r = {r}, T <= {limit}",
                *(
                    found_with(kind, r, limit, **ladder)
                    for kind in (Unspliced, OrbitSearch)
                    for ladder in ({}, hot)
                ),
            ]
            for r, limit in ((28, 8), (20, 8))
        ]
        show(
            [
                "orbits found in 1,000 steps",
                "tempering",
                "beta = 0",
                "tempering and splices",
                "beta = 0 and splices",
            ],
            rows,
        )

"""Accuracy with default settings, and how often 1.96 reported errors cover the truth.

PTMPI_BENCH_SEEDS sets the number of seeds, and PTMPI_BENCH_ONLY picks problems (a,b,c).
"""

import os
import shutil

import numpy as np

import ptmpi
from benchmarks.bayes_problems import problems
from benchmarks.tools import show

SEEDS = range(int(os.environ.get("PTMPI_BENCH_SEEDS", 100)))


def measure(problem):
    misses, errors, warned = [], [], 0
    for seed in SEEDS:
        run = ptmpi.sample(problem.posterior(), seed=seed, threads=1, thin=500, progress=False)
        shutil.rmtree(run.path)
        rows = run.summary.values()
        misses.append(
            [
                run.log_evidence - problem.log_evidence,
                *([row["mean"] for row in rows] - problem.means),
            ]
        )
        errors.append([run.log_evidence_error, *(row["mcse"] for row in rows)])
        warned += bool(run.warnings)
    misses = np.array(misses)
    covered = np.abs(misses) < 1.96 * np.array(errors)
    return [
        f"{misses[:, 0].mean():+.3f}",
        f"{np.abs(misses[:, 0]).max():.3f}",
        f"{covered[:, 0].mean():.0%}",
        f"{covered[:, 1:].mean():.0%}",
        f"{np.abs(misses[:, 1:].mean(axis=0) / np.where(problem.means, problem.means, np.inf)).max():.2%}",
        warned,
    ]


def run(reference):
    found = problems(reference)
    names = os.environ.get("PTMPI_BENCH_ONLY", ",".join(found)).split(",")
    headings = [
        "target",
        "evidence bias",
        "worst",
        "evidence covered",
        "means covered",
        "worst mean bias",
        "warned",
    ]
    show(headings, [[name, *measure(found[name])] for name in names])

"""Effective samples a second on one core, and for each evaluation, against ptemcee, Eryn and dynesty.

Effective samples are the posterior variance over the mean squared error of the means, averaged
over parameters and seeds; times include tuning and burn-in. The truth for lynx and hare is a run
of ptmpi twenty times as long, since the published means are too rough to judge by.
PTMPI_BENCH_SEEDS sets the number of seeds, and PTMPI_BENCH_ONLY picks a problem.
"""

import contextlib
import io
import logging
import os
import shutil
import sys
import warnings

import numpy as np

np.trapz = getattr(np, "trapz", np.trapezoid)  # ptemcee and Eryn predate NumPy 2.4
np.float, np.in1d = float, np.isin

import dynesty  # noqa: E402
import ptemcee  # noqa: E402
from eryn import ensemble, prior  # noqa: E402

import ptmpi  # noqa: E402
from benchmarks.bayes_problems import problems  # noqa: E402
from benchmarks.tools import one_core, show, timed  # noqa: E402

SEEDS = range(int(os.environ.get("PTMPI_BENCH_SEEDS", 12)))
# Temperatures, walkers and steps of the ensemble samplers, of which the first third is burn-in.
ENSEMBLES = {
    "mixture": (10, 40, 3000),
    "eggbox": (8, 40, 1500),
    "correlated": (2, 128, 12_000),
    "lynx and hare": (5, 32, 4500),
}


class Counted:
    def __init__(self, function):
        self.function, self.calls = function, 0

    def __call__(self, x):
        self.calls += len(x) if x.ndim == 2 else 1
        return self.function(x)


def ours(problem, seed, compile=True, **options):
    model = problem.posterior()
    model.compile = compile
    run = ptmpi.sample(model, seed=seed, threads=1, progress=False, **options)
    shutil.rmtree(run.path)
    return np.array(
        [[row[key] for row in run.summary.values()] for key in ("mean", "sd")]
    ), run.evaluations


def starts(problem, seed, temperatures, walkers):
    np.random.seed(seed)
    return problem.quantiles(np.random.random((temperatures, walkers, problem.size)))


def with_ptemcee(problem, seed, shape):
    (temperatures, walkers, steps), counted = shape, Counted(problem.log_likelihoods)
    sampler = ptemcee.Sampler(
        walkers,
        problem.size,
        None,
        None,
        ntemps=temperatures,
        Tmax=np.inf if temperatures > 2 else None,
        random=np.random.RandomState(seed),
    )

    def evaluate(points):  # its own loop calls the likelihood point by point
        points = points.reshape(-1, problem.size)
        log_prior, log_likelihood = problem.log_prior(points), np.zeros(len(points))
        log_likelihood[log_prior > -np.inf] = counted(points[log_prior > -np.inf])
        return log_likelihood.reshape(temperatures, -1), log_prior.reshape(temperatures, -1)

    sampler._evaluate = evaluate
    sampler.run_mcmc(starts(problem, seed, temperatures, walkers), steps, adapt=True, thin=5)
    return sampler.chain[0, :, steps // 15 :].mean(axis=(0, 1)), counted.calls


def with_eryn(problem, seed, shape):
    (temperatures, walkers, steps), counted = shape, Counted(problem.log_likelihoods)
    priors = prior.ProbDistContainer({i: prior.uniform_dist(0, 1) for i in range(problem.size)})
    priors.logpdf = lambda x, **_: problem.log_prior(x)
    tempering = {"ntemps": temperatures, "Tmax": np.inf if temperatures > 2 else None}
    sampler = ensemble.EnsembleSampler(
        walkers, problem.size, counted, priors, tempering_kwargs=tempering, vectorize=True
    )
    sampler.run_mcmc(
        starts(problem, seed, temperatures, walkers), steps * 2 // 15, burn=steps // 15, thin_by=5
    )
    return sampler.get_chain()["model_0"][:, 0].mean(axis=(0, 1, 2)), counted.calls


def with_dynesty(problem, seed, shape):
    counted = Counted(problem.log_likelihood)
    # Its default for eight parameters, uniform draws in ellipsoids, is far slower on lynx and hare.
    method = "rwalk" if problem.size == 8 else "auto"
    sampler = dynesty.NestedSampler(
        counted, problem.quantiles, problem.size, sample=method, rstate=np.random.default_rng(seed)
    )
    sampler.run_nested(print_progress=False)
    return sampler.results.importance_weights() @ sampler.results.samples, counted.calls


def efficiency(sampler, truth, seeds):
    """Effective samples a second, and for each evaluation."""
    with contextlib.redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
        seconds, results = timed(lambda: [sampler(seed) for seed in seeds])
    means, calls = zip(*results, strict=True)
    effective = len(seeds) / np.mean((np.array(means) - truth[0]) ** 2 / truth[1])
    return effective / seconds, effective / sum(calls)


def compare(name, problem):
    truth = problem.means, problem.variances
    if problem.variances is None:
        (means, sds), _ = ours(problem, 1000, steps=100_000, burn_in=3000, thin=1000)
        truth = means, sds**2
    ours(problem, 0, steps=50)
    shape = ENSEMBLES[name]

    def means_of(result):
        return result[0][0], result[1]

    # With many parameters each seed gives many errors, and takes the peers minutes.
    seeds = SEEDS[: max(len(SEEDS) // 12, 1)] if problem.size > 20 else SEEDS
    figures = {
        "ptmpi": efficiency(lambda seed: means_of(ours(problem, seed)), truth, seeds),
        "ptmpi, uncompiled": efficiency(
            lambda seed: means_of(ours(problem, seed, False)), truth, seeds
        ),
    }
    peers = {"ptemcee": with_ptemcee, "Eryn": with_eryn, "dynesty": with_dynesty}
    for label, peer in peers.items():
        print(f"running {label}", file=sys.stderr, flush=True)
        figures[label] = efficiency(
            lambda seed, peer=peer: peer(problem, seed, shape), truth, seeds
        )
    best = np.max([figures[label] for label in peers], axis=0)
    rows = [
        [
            label,
            f"{speed:,.1f}",
            f"{speed / best[0]:.3g}",
            f"{thrift:.1e}",
            f"{thrift / best[1]:.3g}",
        ]
        for label, (speed, thrift) in figures.items()
    ]
    show([name, "a second", "x best peer", "an evaluation", "x best peer"], rows)


def run(reference):
    warnings.simplefilter("ignore")
    logging.getLogger("ptmpi").setLevel(logging.ERROR)
    with one_core():
        for name, problem in problems(reference).items():
            if name in ENSEMBLES and os.environ.get("PTMPI_BENCH_ONLY", name) == name:
                compare(name, problem.for_peers())

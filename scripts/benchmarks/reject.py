"""Standard normals a second on one core: accept-reject from a Laplace, against NumPy and SciPy.

"Draws alone" leaves out each sampler's set-up. ptmpi's whole call also finds the bound, writes the
store, syncs it to disk and reads the array back; one peer saves and syncs its array too.
"""

import contextlib
import math
import os
import tempfile

import numpy as np
from scipy import stats
from scipy.stats import sampling

import ptmpi
from benchmarks.tools import one_core, show, timed
from ptmpi.apps.reject.sampler import AcceptReject

DRAWS, BATCH, REPEATS = 10**7, 2**15, 5


def log_density(x):
    return -0.5 * x * x


class Normal:
    def pdf(self, x):
        return math.exp(-0.5 * x * x)

    def dpdf(self, x):
        return -x * math.exp(-0.5 * x * x)

    def cdf(self, x):
        return math.erfc(-x / math.sqrt(2)) / 2


def in_numpy(draws, batch=BATCH, simplified=False):
    """In batches that stay in the cache. Simplified, it uses algebra that holds for this pair only."""
    generator, out, filled = np.random.default_rng(1), np.empty(draws), 0
    while filled < draws:
        if simplified:
            x = generator.standard_exponential(batch)
            x = x[generator.standard_exponential(batch) >= 0.5 * (x - 1) ** 2]
            x = np.copysign(x, generator.random(len(x)) - 0.5)
        else:
            x = generator.laplace(size=batch)
            x = x[generator.random(batch) <= np.exp(log_density(x) + np.abs(x) - 0.5)]
        x = x[: draws - filled]
        out[filled : filled + len(x)] = x
        filled += len(x)
    return out


def saved_from_numpy(draws):
    values = in_numpy(draws)
    with open("normals.npy", "wb") as file:
        np.save(file, values)
        file.flush()
        os.fsync(file.fileno())
    return values


def from_scipy(method):
    return lambda: method(Normal(), random_state=np.random.default_rng(1)).rvs


def whole_call(draws):
    return ptmpi.reject("normal", draws, seed=1, threads=1, progress=False).draws


def best_seconds(draw, draws, repeats):
    """Neither side is charged for deleting what it saved before."""
    times = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory(dir=os.getcwd()) as folder, contextlib.chdir(folder):
            times.append(timed(draw, draws)[0])
    return min(times)


SAMPLERS = {
    "ptmpi, in memory": lambda: AcceptReject(log_density, "laplace", log=True).rvs,
    "ptmpi, whole call with its store": lambda: whole_call,
    "NumPy, same method": lambda: in_numpy,
    "NumPy, same method, saved to disk": lambda: saved_from_numpy,
    "NumPy, simplified for the normal": lambda: lambda n: in_numpy(n, simplified=True),
    "SciPy NumericalInversePolynomial": from_scipy(sampling.NumericalInversePolynomial),
    "SciPy NumericalInverseHermite": from_scipy(sampling.NumericalInverseHermite),
    "SciPy TransformedDensityRejection": from_scipy(sampling.TransformedDensityRejection),
}


def run(reference):
    rows, ours = [], None
    with one_core():
        for name, make in SAMPLERS.items():
            make()(1000)
            set_up, draw = timed(make)
            seconds = best_seconds(draw, DRAWS, REPEATS)
            ours = ours or seconds
            distance = stats.kstest(draw(10**6), "norm").statistic
            figures = f"{set_up * 1e3:.1f}", f"{seconds / DRAWS * 1e9:.1f}", f"{seconds / ours:.1f}"
            rows.append([name, *figures, f"{distance:.4f}"])
        larger = [best_seconds(make(), 10 * DRAWS, 3) for make in list(SAMPLERS.values())[:4]]
    show(
        ["sampler", "set-up, ms", "ns a draw", "times ptmpi in memory", "KS distance at 10^6"], rows
    )
    print("10^8 draws, the first four: {:.2f}, {:.2f}, {:.2f} and {:.2f} s".format(*larger))

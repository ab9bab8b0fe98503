"""Posteriors with known means, in the forms that ptmpi and its peers take."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numba
import numpy as np
from scipy import special, stats

import ptmpi
from ptmpi.apps.bayes.targets import TARGETS

EXAMPLE = Path(__file__).parents[2] / "examples" / "lotka_volterra.py"
_CORRELATIONS = 0.9 ** np.abs(np.subtract.outer(np.arange(50), np.arange(50)))
_COVARIANCE = np.linalg.inv(np.linalg.inv(_CORRELATIONS) + np.eye(50) / 9)


@dataclass
class Problem:
    posterior: Callable[[], ptmpi.Posterior]
    log_evidence: float
    means: np.ndarray
    variances: np.ndarray | None = None
    # For the peers: the prior's log density of points (n, size), and its quantile function.
    log_prior: Callable | None = None
    quantiles: Callable | None = None
    log_likelihood: Callable | None = None  # compiled, of one point

    def __post_init__(self):
        self.means = np.atleast_1d(self.means)
        self.size = len(self.means)

    def for_peers(self):
        """Peers get the likelihood compiled as well, and vectorised where they can use that."""
        one = self.log_likelihood = self.log_likelihood or numba.njit(
            self.posterior().log_likelihood
        )

        @numba.njit
        def many(points):
            return np.array([one(point) for point in points])

        many(self.quantiles(np.full((2, self.size), 0.5)))
        self.log_likelihoods = many
        return self


def _uniform(low, high):
    return {
        "log_prior": lambda x: np.where(((x > low) & (x < high)).all(axis=-1), 0.0, -np.inf),
        "quantiles": lambda u: low + (high - low) * u,
    }


def _egg_box_variance():
    x = (np.arange(4000) + 0.5) * 10 * np.pi / 4000
    weights = special.softmax((2 + np.outer(np.cos(x / 2), np.cos(x / 2))) ** 5).sum(axis=0)
    return weights @ (x - 5 * np.pi) ** 2


def _lynx_hare(path):
    example = runpy.run_path(str(EXAMPLE))
    log_counts = np.log(example["read_counts"](path)[1])
    rhs, given_solution = numba.njit(example["rhs"]), numba.njit(example["log_likelihood"])

    @numba.njit
    def log_likelihood(x):
        """By ten RK4 steps a year, which is cheaper than a controlled error would be."""
        solution, p, h = np.empty((21, 2)), (x[0], x[1], x[2], x[3]), 0.1
        u, v = x[4], x[5]
        for year in range(21):
            solution[year, 0], solution[year, 1] = u, v
            for _ in range(10):
                a = rhs(0, (u, v), p)
                b = rhs(0, (u + h / 2 * a[0], v + h / 2 * a[1]), p)
                c = rhs(0, (u + h / 2 * b[0], v + h / 2 * b[1]), p)
                d = rhs(0, (u + h * c[0], v + h * c[1]), p)
                u += h / 6 * (a[0] + 2 * b[0] + 2 * c[0] + d[0])
                v += h / 6 * (a[1] + 2 * b[1] + 2 * c[1] + d[1])
        value = given_solution(x, solution, log_counts)
        return value if value > -1e100 else -1e100

    centre = np.array([1, 0.05, 1, 0.05, np.log(10), np.log(10), -1, -1])
    width = np.array([0.5, 0.05, 0.5, 0.05, 1, 1, 1, 1])
    cut = np.append(special.ndtr(-centre / width)[:4], np.zeros(4))

    def quantiles(u):
        x = centre + width * special.ndtri(cut + (1 - cut) * u)
        x[..., 4:] = np.exp(x[..., 4:])
        return x

    def log_prior(x):
        y = np.concatenate([x[..., :4], np.log(np.abs(x[..., 4:]))], axis=-1)
        density = -(((y - centre) / width) ** 2).sum(axis=-1) / 2 - y[..., 4:].sum(axis=-1)
        return np.where((x > 0).all(axis=-1), density, -np.inf)

    published = np.array([0.5469, 0.02775, 0.8001, 0.02409, 34.04, 5.936, 0.2481, 0.2510])
    return Problem(
        lambda: example["model"](path),
        -146.683,
        published,
        None,
        log_prior,
        quantiles,
        log_likelihood,
    )


def problems(reference):
    correlated = {
        "log_prior": lambda x: -(x * x).sum(axis=-1) / 18,
        "quantiles": lambda u: 3 * special.ndtri(u),
    }
    found = {
        "mixture": Problem(
            TARGETS["mixture"], -29.95732, np.full(10, 1.6), 1 + 64 * 0.21, **_uniform(-10, 10)
        ),
        "eggbox": Problem(
            TARGETS["eggbox"],
            235.85594,
            np.full(2, 5 * np.pi),
            _egg_box_variance(),
            **_uniform(0, 10 * np.pi),
        ),
        "normal": Problem(TARGETS["normal"], -2.26551, 1.0),
        "poisson": Problem(TARGETS["poisson"], -2.07944, 2.5),
        "step": Problem(TARGETS["step"], -0.69315, 0.25),
        "funnel": Problem(TARGETS["funnel"], 0.0, np.zeros(10)),
        "correlated": Problem(
            TARGETS["correlated"],
            stats.multivariate_normal(np.zeros(50), _CORRELATIONS + 9 * np.eye(50)).logpdf(
                np.ones(50)
            ),
            _COVARIANCE @ np.linalg.solve(_CORRELATIONS, np.ones(50)),
            np.diag(_COVARIANCE),
            **correlated,
        ),
    }
    if reference:
        found["lynx and hare"] = _lynx_hare(reference / "lynx_hare.csv")
    return found

"""Frozen SciPy distributions, turned into the tables that the kernels read."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy import special, stats

from ptmpi.apps.bayes import coordinates
from ptmpi.apps.bayes.coordinates import KNOTS, TERMS, TINY, PriorTables
from ptmpi.apps.bayes.data import require_unmasked
from ptmpi.apps.bayes.names import Places, labels_of
from ptmpi.apps.distributions import adapt_distribution
from ptmpi.engine.replicas import by_pack, by_replica
from ptmpi.errors import InputError
from ptmpi.kernels.lanes import PACK

MOST_PARAMETERS = 300
_HEAVY_TAILS = 12  # the outermost quantiles' span, in units of a normal's with the same middle

_MOST_LOST, _FURTHEST = 1e-3, 1e150  # a share of a prior; the largest y that can be squared
_KNOWN_FROM_U = {"beta", "chi2", "gamma", "invgamma", "lognorm", "powerlaw"}
_MULTIVARIATE_TYPES = {"multivariate_normal_frozen", "multivariate_t_frozen", "dirichlet_frozen"}

_NORMAL, _CAUCHY = {"y2": -0.5}, {"log_1_plus": -1.0, "times_y2": 1.0}
_FAMILIES: dict[str, Callable[..., dict[str, float]]] = {
    "uniform": dict,
    "norm": lambda: _NORMAL,
    "halfnorm": lambda: _NORMAL,
    "truncnorm": lambda a, b: _NORMAL,
    "lognorm": lambda s: {"log_y": -1, "log2_y": -0.5 / s**2},
    "loguniform": lambda a, b: {"log_y": -1},
    "reciprocal": lambda a, b: {"log_y": -1},
    "expon": lambda: {"y": -1},
    "truncexpon": lambda b: {"y": -1},
    "gamma": lambda a: {"log_y": a - 1, "y": -1},
    "chi2": lambda df: {"log_y": df / 2 - 1, "y": -0.5},
    "invgamma": lambda a: {"log_y": -a - 1, "over_y": -1},
    "beta": lambda a, b: {"log_y": a - 1, "log_1_minus_y": b - 1},
    "powerlaw": lambda a: {"log_y": a - 1},
    "pareto": lambda b: {"log_y": -b - 1},
    "rayleigh": lambda: {"log_y": 1, "y2": -0.5},
    "laplace": lambda: {"abs_y": -1},
    "cauchy": lambda: _CAUCHY,
    "halfcauchy": lambda: _CAUCHY,
    "t": lambda df: {"log_1_plus": -(df + 1) / 2, "times_y2": 1 / df},
    "randint": lambda low, high: {},
    "bernoulli": lambda p: {"y": special.logit(p)},
    "geom": lambda p: {"y": np.log1p(-p)},
    "poisson": lambda mu: {"y": np.log(mu), "log_factorial": -1, "offset": 1},
    "binom": lambda n, p: {
        "y": special.logit(p),
        "log_factorial": -1,
        "lgamma": -1,
        "offset": n + 1,
        "slope": -1,
    },
    "nbinom": lambda n, p: {
        "y": np.log1p(-p),
        "log_factorial": -1,
        "lgamma": 1,
        "offset": n,
        "slope": 1,
    },
}


class Prior:
    def __init__(self, distributions: Mapping[str, Any]) -> None:
        if not isinstance(distributions, Mapping) or not distributions:
            raise InputError('the prior must be a dict such as {"mu": scipy.stats.norm(0, 1)}.')
        self.places: Places = {}
        # The densities that are left to SciPy.
        self.foreign: list[tuple[slice, Callable[[np.ndarray], Any]]] = []
        self._rows: list[tuple[np.ndarray, np.ndarray]] = []
        self._joint: list[tuple[int, np.ndarray, np.ndarray, bool]] = []
        self.joint_ranges: list[tuple[int, int]] = []  # of the rows of each multivariate prior
        self._fresh_share = 1.0
        for name, distribution in distributions.items():
            first = len(self._rows)
            try:
                with np.errstate(all="ignore"):
                    shape = self._add(str(name), adapt_distribution(distribution))
            except InputError:
                raise
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"SciPy cannot give the quantiles of the prior of {name} ({error}). "
                    "Check its arguments, or choose another family."
                ) from error
            self.places[str(name)] = slice(first, len(self._rows)), shape
            if type(distribution).__name__ in _MULTIVARIATE_TYPES:
                self.joint_ranges.append((first, len(self._rows)))
        self.size = len(self._rows)
        self.labels = labels_of(self.places)
        self.tables = self._tables()

    def _add(self, name: str, distribution: Any) -> tuple[int, ...]:
        kind, first = type(distribution).__name__, len(self._rows)
        if isinstance(getattr(distribution, "dist", None), stats.rv_continuous | stats.rv_discrete):
            return self._add_independent(name, distribution)
        if kind in ("rv_histogram", "rv_sample"):  # these need no freezing
            return self._add_independent(name, distribution())
        if (
            kind == "multivariate_normal_frozen"
            and np.linalg.matrix_rank(distribution.cov) == distribution.dim
        ):
            self._joint.append(
                (first, np.linalg.cholesky(distribution.cov), distribution.mean, False)
            )
            return self._add_independent(name, stats.norm(np.zeros(distribution.dim)))
        if kind == "dirichlet_frozen":
            size = len(distribution.alpha)
            self._joint.append((first, np.eye(size), np.zeros(size), True))
            return self._add_independent(name, stats.gamma(distribution.alpha))
        if kind == "multivariate_t_frozen":
            margins = stats.t(
                distribution.df, distribution.loc, np.sqrt(np.diag(distribution.shape))
            )
            self.foreign.append((slice(first, first + distribution.dim), distribution.logpdf))
            self._fresh_share = 0.5  # the table knows the margins alone
            return self._add_independent(name, margins, with_density=False)
        raise InputError(
            f"the prior of {name} is {distribution!r}, not a proper distribution that ptmpi can use. "
            "Give a frozen SciPy one: any of one variable, such as stats.norm(0, 1) or "
            "stats.Normal(), or multivariate_normal, multivariate_t or dirichlet."
        )

    def _add_independent(
        self, name: str, frozen: Any, with_density: bool = True
    ) -> tuple[int, ...]:
        if frozen.dist.name == "vonmises":  # SciPy repeats its density along the whole line
            frozen = stats.vonmises_line(*frozen.args, **frozen.kwds)
        family, first = frozen.dist, len(self._rows)
        shapes, loc, scale = family._parse_args(*frozen.args, **frozen.kwds)
        require_unmasked(f"the prior of {name}", (frozen.args, tuple(frozen.kwds.values())))
        arrays = np.broadcast_arrays(*(np.asarray(value, float) for value in (*shapes, loc, scale)))
        if not 0 < arrays[0].size <= MOST_PARAMETERS - first:
            raise InputError(
                f"a prior may have 1 to {MOST_PARAMETERS} parameters, and with {name} it has "
                f"{first + arrays[0].size}."
            )
        known: dict[tuple[float, ...], Any] = {}
        elements = list(zip(*(array.ravel() for array in arrays), strict=True))
        compiled = with_density and all(
            terms is not None for terms in _family_terms(family, elements)
        )
        for element in elements:
            known[element] = known.get(element) or _coordinate(name, family, element, compiled)
        for element, terms in zip(elements, _family_terms(family, elements), strict=True):
            row, quantiles = known[element]
            self._rows.append((row := row.copy(), quantiles))
            for term, value in terms.items() if compiled and terms else ():
                row[term] = value
        if with_density and not compiled:
            density = frozen.logpmf if isinstance(family, stats.rv_discrete) else frozen.logpdf

            def log_density(x: np.ndarray) -> Any:
                return density(x.reshape(-1, *arrays[0].shape)).reshape(len(x), -1).sum(axis=1)

            self.foreign.append((slice(first, len(self._rows)), log_density))
        return tuple(arrays[0].shape)

    def _tables(self) -> PriorTables:
        terms, quantiles = (np.array(column) for column in zip(*self._rows, strict=True))
        mixing = np.zeros((self.size, self.size + 1))
        joint = np.zeros((len(self._joint), 3), np.int64)
        for block, (first, matrix, shift, normalise) in enumerate(self._joint):
            rows = slice(first, first + len(shift))
            mixing[rows, rows] = matrix
            mixing[rows, -1] = shift
            joint[block] = (first, rows.stop, normalise)
        return PriorTables(
            terms,
            quantiles,
            np.log(np.diff(quantiles)),
            joint,
            mixing,
            not self.foreign,
            self._fresh_share,
        )

    def lookup_quantiles(self, normal_scores: np.ndarray) -> np.ndarray:
        """Return the u of each parameter at the first knot from `normal_scores` (..., parameter)."""
        knots = np.searchsorted(KNOTS, normal_scores)
        return np.asarray(self.tables.quantiles[np.arange(self.size), knots])

    def derive_state(self, state: np.ndarray) -> None:
        """Fill in x and the log density of `state` (pack, row, lane) from its u."""
        coordinates.derive(self.tables, state)
        state[:, -1] += self.foreign_log_density(state)

    def create_states(self, points: np.ndarray) -> np.ndarray:
        """Return the states (point, row) whose u are `points` (point, parameter)."""
        states = np.zeros((len(points), 2 * self.size + 1))
        states[:, self.size : -1] = points
        packed = by_pack(states, PACK)
        self.derive_state(packed)
        return by_replica(packed)[: len(points)]

    def foreign_log_density(self, state: np.ndarray) -> np.ndarray:
        """The part of the log density, (pack, lane), that the kernels leave out."""
        total = np.zeros((len(state), state.shape[-1]))
        for rows, log_density in self.foreign:
            x = np.moveaxis(state[:, rows], 1, -1).reshape(total.size, -1)
            with np.errstate(all="ignore"):
                total += np.reshape(log_density(x), total.shape)
        return np.where(total < np.inf, total, -np.inf)


def _family_terms(
    family: Any, elements: list[tuple[float, ...]]
) -> Iterator[dict[str, float] | None]:
    """Each element's terms, or None where the kernels do not know its density."""
    genuine = family.name in _FAMILIES and type(family) is type(getattr(stats, family.name))
    for element in elements:
        terms = _FAMILIES[family.name](*element[:-2]) if genuine else None
        yield terms if terms is not None and all(map(math.isfinite, terms.values())) else None


def _coordinate(
    name: str, family: Any, element: tuple[float, ...], compiled: bool
) -> tuple[np.ndarray, np.ndarray]:
    """One coordinate's map to u, with no density yet, and its quantiles in u."""
    *shapes, loc, scale = element
    discrete = isinstance(family, stats.rv_discrete)
    arguments = (*shapes, loc) if discrete else element
    levels = special.ndtr(KNOTS)
    x, (low, high) = family.ppf(levels, *arguments), family.support(*arguments)
    middle = len(KNOTS) // 2
    if not (np.isfinite([loc, scale, x[middle]]).all() and low <= high):
        raise InputError(
            f"the prior of {name} is improper: {family.name} has no distribution with the arguments "
            f"{tuple(map(float, arguments))}. Give it finite, valid ones."
        )
    row = np.zeros((), TERMS)
    row["low"], row["high"], row["loc"], row["scale"] = low, high, loc, scale
    if discrete:
        if loc % 1 or np.any(x % 1):
            raise InputError(
                f"the prior of {name} is discrete, so its values must be whole numbers."
            )
        # u is spread evenly over the unit interval round x.
        row["map"], row["low"], row["high"] = coordinates.ROUNDED, low - 0.5, high + 0.5
        x = x + 0.5 - (family.cdf(x, *arguments) - levels) / family.pmf(x, *arguments)
    elif np.isfinite([low, high]).any():
        row["map"] = np.isfinite(low) * coordinates.ABOVE + np.isfinite(high) * coordinates.BELOW
    elif x[-1] - x[0] > _HEAVY_TAILS * middle * (x[middle + 1] - x[middle - 1]):
        row["map"] = coordinates.SINH
    quantiles = _rising(name, coordinates.unbounded(row, x))
    row["least"], row["most"] = -np.inf, np.inf
    squarable = np.abs(x - x[middle]) < _FURTHEST * scale
    reachable = (low < x) & (x < high) & (squarable | (high - low < np.inf))
    lost = np.gradient(levels)[~reachable].sum()
    if compiled and family.name in _KNOWN_FROM_U:
        least, most = np.nextafter([low, high], [high, low])
        row["least"] = least if low else min(TINY * max(scale, 1), scale * 1e-100)
        row["most"] = most if high < np.inf else max(min(scale, 1) / TINY, scale * 1e100)
    elif not discrete and lost > _MOST_LOST:
        raise InputError(
            f"{lost:.1%} of the prior of {name} lies too near its ends for floating-point numbers. "
            "Narrow it, or sample a shifted parameter or its logarithm."
        )
    return row, quantiles


def _rising(name: str, quantiles: np.ndarray) -> np.ndarray:
    """With the knots that rounding has spoilt filled in from the others."""
    finite = np.isfinite(quantiles)
    good = finite & (
        np.diff(np.maximum.accumulate(np.where(finite, quantiles, -1e308)), prepend=-1e308) > 0
    )
    if good.sum() < 2:
        raise InputError(
            f"the prior of {name} has no width. Put a fixed value in the likelihood instead."
        )
    z, u = KNOTS[good], quantiles[good]
    filled, reach = np.interp(KNOTS, z, u), min(len(z) - 1, 4)
    # Tails that outlast the doubles are powers of x, so u is linear in the log of their mass.
    for side, (end, inner) in {1: (0, reach), -1: (-1, -1 - reach)}.items():
        at_end, further_in = special.log_ndtr(side * z[[end, inner]])
        beyond = np.minimum(special.log_ndtr(side * KNOTS) - at_end, 0)
        filled += beyond * (u[inner] - u[end]) / (further_in - at_end)
    return np.asarray(filled)

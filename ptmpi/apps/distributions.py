"""SciPy's new distributions (`stats.Normal`, `stats.truncate`, ...) as frozen distributions."""

from typing import Any

import numpy as np
from scipy import stats

# SciPy exports no base class of the new distributions.
_REQUIRED_METHODS = ("icdf", "iccdf", "ccdf", "logpdf", "sample", "support")


def adapt_distribution(distribution: Any) -> Any:
    """Return a new-style distribution as a frozen one, and any other value unchanged.

    The result's `dist` is an `rv_continuous` or an `rv_discrete`. It is SciPy's own family where
    one is equivalent, because the kernels compile those. Otherwise it wraps `distribution`, and
    array parameters become one shape parameter: the flat index of each element.
    """
    if isinstance(distribution, type) or not all(
        hasattr(distribution, name) for name in _REQUIRED_METHODS
    ):
        return distribution
    equivalent = _find_equivalent(distribution)
    if equivalent is not None:
        return equivalent
    is_discrete = _has_base_class(distribution, "DiscreteDistribution")
    family = (_DiscreteAdapter if is_discrete else _ContinuousAdapter)(distribution=distribution)
    shape = np.shape(distribution.support()[0])
    return family(np.arange(np.prod(shape, dtype=int)).reshape(shape))


def _has_base_class(distribution: Any, name: str) -> bool:
    return any(base.__name__ == name for base in type(distribution).__mro__)


def _is_normal(distribution: Any) -> bool:
    return type(distribution) in (stats.Normal, type(stats.Normal()))


def _find_equivalent(distribution: Any) -> Any:
    """Return the same distribution from one of SciPy's frozen families, or None."""
    if _is_normal(distribution):
        return stats.norm(distribution.mu, distribution.sigma)
    if type(distribution) is stats.Uniform:
        return stats.uniform(distribution.a, distribution.b - distribution.a)
    if type(distribution) is stats.Logistic:
        return stats.logistic()
    if type(distribution) is stats.Binomial:
        return stats.binom(distribution.n, distribution.p)
    base: Any = getattr(distribution, "_dist", None)
    if _has_base_class(distribution, "TruncatedDistribution") and _is_normal(base):
        low, high = ((end - base.mu) / base.sigma for end in distribution.support())
        return stats.truncnorm(low, high, base.mu, base.sigma)
    return None


class _Adapter:
    """The methods that the continuous and the discrete family have in common."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        return object.__new__(cls)  # `rv_discrete.__new__` rejects the keyword `distribution`

    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution
        name = " ".join(str(distribution).split())
        super().__init__(name=name, shapes="index")  # type: ignore[call-arg]

    def _updated_ctor_param(self) -> dict[str, Any]:
        """Return the arguments with which freezing copies the family."""
        return {"distribution": self.distribution}

    def _evaluate(self, method: str, values: Any, index: Any) -> np.ndarray:
        """Apply `method` of element `index[i]` of the distribution to `values[i]`, for every i."""
        function = getattr(self.distribution, method)
        values, index = np.broadcast_arrays(values, index)
        shape = np.shape(self.distribution.support()[0])
        if not shape or not values.size:
            return np.asarray(function(values) if values.size else values, float)
        # SciPy evaluates all elements at once, so each element's values go in its own column.
        columns = index.ravel().astype(int)
        counts = np.bincount(columns, minlength=np.prod(shape))
        order = np.argsort(columns, kind="stable")
        rows = np.empty_like(columns)
        rows[order] = np.arange(len(columns)) - (np.cumsum(counts) - counts)[columns[order]]
        table = np.full((counts.max(), len(counts)), np.nan)
        table[rows, columns] = values.ravel()
        results = np.reshape(function(table.reshape(-1, *shape)), table.shape)
        return results[rows, columns].reshape(values.shape)

    def _get_support(self, index: Any) -> tuple[Any, Any]:
        low, high = (np.ravel(end)[np.asarray(index, int)] for end in self.distribution.support())
        return low, high

    def _argcheck(self, index: Any) -> Any:
        return ~np.isnan(self._get_support(index)[0])  # invalid parameters give a NaN support

    def _cdf(self, x: Any, index: Any) -> np.ndarray:
        return self._evaluate("cdf", x, index)

    def _sf(self, x: Any, index: Any) -> np.ndarray:
        return self._evaluate("ccdf", x, index)

    def _ppf(self, probability: Any, index: Any) -> np.ndarray:
        return self._evaluate("icdf", probability, index)

    def _isf(self, probability: Any, index: Any) -> np.ndarray:
        return self._evaluate("iccdf", probability, index)

    def _rvs(self, index: Any, size: Any = None, random_state: Any = None) -> np.ndarray:
        if np.ndim(self.distribution.support()[0]):
            return self._ppf(random_state.uniform(size=size), index)
        return np.asarray(self.distribution.sample(size, rng=random_state))


class _ContinuousAdapter(_Adapter, stats.rv_continuous):
    def _pdf(self, x: Any, index: Any) -> np.ndarray:
        return self._evaluate("pdf", x, index)

    def _logpdf(self, x: Any, index: Any) -> np.ndarray:
        return self._evaluate("logpdf", x, index)


class _DiscreteAdapter(_Adapter, stats.rv_discrete):
    def _pmf(self, k: Any, index: Any) -> np.ndarray:
        return self._evaluate("pmf", k, index)

    def _logpmf(self, k: Any, index: Any) -> np.ndarray:
        return self._evaluate("logpmf", k, index)

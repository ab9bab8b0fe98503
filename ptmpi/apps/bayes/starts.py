"""The parameters of a Gibbs sampler, and where they start."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ptmpi.apps.bayes.data import require_unmasked
from ptmpi.apps.bayes.names import Places, labels_of
from ptmpi.apps.distributions import adapt_distribution
from ptmpi.errors import InputError, suggestion

MOST_PARAMETERS = 10_000


class Starts:
    """Each parameter starts at a number or an array, or at a draw from a SciPy distribution."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        if not isinstance(given, Mapping) or not given:
            raise InputError('start must be a dict such as {"mu": 0.0, "sd": scipy.stats.expon()}.')
        self.places: Places = {}
        self._given = {str(name): adapt_distribution(value) for name, value in given.items()}
        self.size = 0
        for name, value in self._given.items():
            shape = _middle(name, value).shape
            self.places[name] = slice(self.size, self.size + math.prod(shape)), shape
            self.size += math.prod(shape)
        if self.size > MOST_PARAMETERS:
            raise InputError(
                f"a Gibbs sampler may have {MOST_PARAMETERS:,} parameters, not {self.size:,}. "
                "Sum some out, or draw them inside the conditional that needs them."
            )
        self.labels = labels_of(self.places)
        self.whole, self.looks_whole = np.zeros((2, self.size), bool)
        for name, value in self._given.items():
            self.whole[self.places[name][0]] = hasattr(value, "pmf")
            self.looks_whole[self.places[name][0]] = np.asarray(value).dtype.kind in "iu"

    def rows(self, key: Any) -> np.ndarray:
        """Of one parameter, or of a tuple of them."""
        names = list(map(str, key if isinstance(key, tuple) and key else [key]))
        for name in set(names) - self.places.keys():
            raise InputError(
                f"there is a conditional for {name!r}, but no start. {suggestion(name, self.places)}"
            )
        return np.concatenate([np.arange(self.size)[self.places[name][0]] for name in names])

    def draw(self, uniform: Callable[[], np.ndarray], count: int) -> np.ndarray:
        """(point, row), from `count` uniform numbers at a time."""
        points = np.empty((count, self.size))
        for name, value in self._given.items():
            rows, shape = self.places[name]
            if hasattr(value, "ppf"):
                levels = np.column_stack([uniform() for _ in range(math.prod(shape))])
                points[:, rows] = value.ppf(levels.reshape(count, *shape)).reshape(count, -1)
            else:
                points[:, rows] = np.ravel(value)
        return points


def _middle(name: str, value: Any) -> np.ndarray:
    is_frozen = hasattr(value, "kwds")
    require_unmasked(
        f"the start of {name}", (*value.args, *value.kwds.values()) if is_frozen else value
    )
    try:
        middle = np.asarray(value.ppf(0.5) if hasattr(value, "ppf") else value, float)
    except (TypeError, ValueError):
        middle = np.array(np.nan)
    if not (middle.size and np.isfinite(middle).all()):
        raise InputError(
            f"the start of {name} is {value!r}. Give a finite number, an array of them, or a "
            "frozen SciPy distribution of one variable, such as stats.norm(0, 1)."
        )
    return middle

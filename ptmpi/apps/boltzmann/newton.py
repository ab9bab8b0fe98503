"""Newton's method for the log-likelihood of an exponential family, with proof that it has a maximum.

With features in [0, 1], a Newton step s turns the weight p(x) of each state into
p(x) (1 - s . (features - their means)), which has the data's moments exactly. If the entries of s
sum in size to less than 1, these weights are all positive, and so a finite maximum exists. If none
exists the steps therefore never shrink, although the gain from them vanishes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ptmpi.apps.boltzmann.data import Data
from ptmpi.apps.boltzmann.enumeration import feature_moments
from ptmpi.apps.boltzmann.machine import as_form, independent_form
from ptmpi.errors import PtmpiError

_SETTLED = 1e-6  # the error after such a step is about its square
_NO_GAIN, _FLAT, _RIDGE, _ROUNDING = 1e-11, 1e-11, 1e-13, 1e-13
_LONGEST_MOVE, _MOST_ITERATIONS, _MOST_HALVINGS = 4.0, 300, 60

# The value, the gradient, and the Hessian with its sign changed.
Objective = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]


class Climb(NamedTuple):
    point: np.ndarray
    step: np.ndarray  # the last; where there is no maximum, the way in which the point escapes
    has_maximum: bool


def climb(objective: Objective, point: np.ndarray, penalised: bool = False) -> Climb:
    value, gradient, curvature = objective(point)
    for _ in range(_MOST_ITERATIONS):
        step, flattest = _solved(curvature, gradient)
        length, gain = np.abs(step).sum(), gradient @ step
        if length < _SETTLED or gain < _NO_GAIN**2 or (penalised and gain < _NO_GAIN * 1e-8):
            return Climb(point + step, step, penalised or flattest > _FLAT)
        if gain < _NO_GAIN and length > 0.5 and not penalised:
            return Climb(point, step, False)
        step *= min(1, _LONGEST_MOVE / np.abs(step).max())
        for _ in range(_MOST_HALVINGS):
            trial = objective(point + step)
            if trial[0] >= value + (gradient @ step) / 10 - _ROUNDING * max(-value, 1):
                break
            step /= 2
        point, (value, gradient, curvature) = point + step, trial
    raise PtmpiError("Newton's method did not settle on these data. Give --l2, or a larger one.")


def _solved(curvature: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, float]:
    """The step, and the least pivot. A ridge makes up for a curvature that rounding has spoilt."""
    for ridge in (0, *_RIDGE * 10.0 ** np.arange(15)):
        factor, step, failed = lapack.dposv(curvature + ridge * np.eye(len(gradient)), gradient)
        if not failed:
            break
    return step, 0.0 if ridge else float(factor.diagonal().min() ** 2)


def fit_exactly(data: Data, l2: float = 0.0) -> Climb:
    """The point and the step are forms."""
    upper = np.triu_indices(data.size)
    wanted, penalty = data.moments[upper], l2 * np.eye(len(upper[0]))

    def objective(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        surprise, products = feature_moments(as_form(point, data.size), point @ wanted)
        means = products.diagonal()
        with np.errstate(invalid="ignore"):
            curvature = products - np.outer(means, means) + penalty
        return -surprise - l2 * (point @ point) / 2, means - wanted - l2 * point, curvature

    point, step, has_maximum = climb(objective, independent_form(data)[upper], l2 > 0)
    return Climb(as_form(point, data.size), as_form(step, data.size), has_maximum)

"""Built-in posteriors with exact answers, and finding the model that a name stands for."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from ptmpi.apps.bayes.gibbs import Gibbs
from ptmpi.apps.bayes.posterior import Posterior
from ptmpi.apps.model_files import find_model
from ptmpi.engine.model import Model

_LOG_ROOT_2PI = math.log(2 * math.pi) / 2
_CORRELATION = 0.9
_FUNNEL_WIDTH = 10.0


def _mixture(x: Any) -> float:
    left = right = 0.0
    for value in x:
        left, right = left + (value + 4) ** 2, right + (value - 4) ** 2
    return float(
        np.logaddexp(math.log(0.3) - left / 2, math.log(0.7) - right / 2) - len(x) * _LOG_ROOT_2PI
    )


def _egg_box(x: Any) -> float:
    return (2 + math.cos(x[0] / 2) * math.cos(x[1] / 2)) ** 5


def _normal(x: Any) -> float:
    return float(-((2 - x[0]) ** 2) / 2 - _LOG_ROOT_2PI)


def _poisson(x: Any) -> float:
    return float(3 * math.log(x[0]) - x[0] - math.log(6))


def _step(x: Any) -> float:
    return 0.0 if x[0] < 0.5 else -math.inf


def _funnel(x: Any) -> float:
    """The funnel's density over its Cauchy prior's, so that the evidence is 1."""
    total, precision = 0.0, math.exp(-x[0])
    for value in x[1:]:
        total += (
            math.log(math.pi * (_FUNNEL_WIDTH + value**2 / _FUNNEL_WIDTH))
            - precision * value**2 / 2
        )
    return float(total - (len(x) - 1) * (x[0] / 2 + _LOG_ROOT_2PI))


def _correlated(x: Any) -> float:
    """A normal about 1 with unit variances and correlations 0.9^|i - j|."""
    squares = (x[0] - 1) ** 2
    for i in range(1, len(x)):
        squares += (x[i] - 1 - _CORRELATION * (x[i - 1] - 1)) ** 2 / (1 - _CORRELATION**2)
    return float(
        -squares / 2 - len(x) * _LOG_ROOT_2PI - (len(x) - 1) * math.log(1 - _CORRELATION**2) / 2
    )


def _coupled_exponentials() -> Gibbs:
    """exp(-x - xy - y) as two unit exponentials times exp(-xy), so the evidence is its integral."""
    return Gibbs(
        {
            "x": lambda x, rng, beta: rng.exponential(1 / (1 + beta * x[1])),
            "y": lambda x, rng, beta: rng.exponential(1 / (1 + beta * x[0])),
        },
        start={"x": stats.expon(), "y": stats.expon()},
        log_likelihood=lambda x: -x[0] * x[1],
    )


TARGETS: dict[str, Callable[[], Model]] = {
    "mixture": lambda: Posterior(_mixture, {"x": stats.uniform(np.full(10, -10), 20)}),
    "eggbox": lambda: Posterior(_egg_box, {name: stats.uniform(0, 10 * np.pi) for name in "xy"}),
    "normal": lambda: Posterior(_normal, {"mu": stats.norm(0, 1)}),
    "poisson": lambda: Posterior(_poisson, {"rate": stats.gamma(2)}),
    "step": lambda: Posterior(_step, {"x": stats.uniform(0, 1)}),
    "funnel": lambda: Posterior(
        _funnel, {"v": stats.norm(0, 3), "x": stats.cauchy(np.zeros(9), _FUNNEL_WIDTH)}
    ),
    "correlated": lambda: Posterior(_correlated, {"x": stats.norm(np.zeros(50), 3)}),
    "coupled-exponentials": _coupled_exponentials,
}


def named_model(model: str, digest: str | None = None) -> Model:
    """`digest` is the file's when the run began; the engine compares it through `identity`."""
    found = find_model(model, TARGETS, Model)
    found.value.recipe = {"model": found.source, "digest": found.digest}
    result: Model = found.value
    return result

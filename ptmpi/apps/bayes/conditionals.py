"""The user's conditionals and densities as a sweep, compiled or in Python."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ptmpi.apps.bayes import gibbs_sweep
from ptmpi.apps.bayes.names import describe_point
from ptmpi.apps.bayes.starts import Starts
from ptmpi.errors import InputError
from ptmpi.kernels.borrowing import borrowed
from ptmpi.kernels.compiler import helper, inline, kernel
from ptmpi.kernels.functions import compile_function, require_arguments, uncompiled
from ptmpi.kernels.generator import generator_at

_MOST_SHOWN = 12  # parameters in a message


class Conditional(NamedTuple):
    title: str
    function: Callable[..., Any]
    rows: np.ndarray
    takes_beta: bool


def _flat(x: Any, data: Any = None) -> float:
    return 0.0


def _parameters(function: Any) -> list[str]:
    try:
        return list(inspect.signature(uncompiled(function)).parameters)
    except (TypeError, ValueError):
        return []


class Functions:
    """All the code of a Gibbs sampler. A density that is not given counts as flat."""

    def __init__(
        self,
        conditionals: Mapping[Any, Any],
        log_prior: Any,
        log_likelihood: Any,
        starts: Starts,
        has_data: bool,
    ) -> None:
        if not isinstance(conditionals, Mapping):
            raise InputError('the conditionals must be a dict such as {"mu": draw_mu}.')
        self.labels, data = starts.labels, ["data"] * has_data
        self.conditionals = []
        for key, function in conditionals.items():
            title, takes_beta = f"the conditional of {key}", _parameters(function)[2:3] == ["beta"]
            hint = "" if takes_beta else f", or of ({', '.join(['x', 'rng', 'beta', *data])})"
            require_arguments(title, function, ["x", "rng", *["beta"] * takes_beta, *data], hint)
            self.conditionals.append(Conditional(title, function, starts.rows(key), takes_beta))
        self.densities = {
            "log_prior": log_prior or _flat,
            "log_likelihood": log_likelihood or _flat,
        }
        for title, function in self.densities.items():
            require_arguments(title, function, ["x", *data])
        self.rows = tuple(conditional.rows for conditional in self.conditionals)

    def plain(self) -> list[Any]:
        return [*(c.function for c in self.conditionals), *self.densities.values()]

    def compiled_sweep(self) -> Callable[..., None]:
        draws = [
            gibbs_sweep.one_draw(
                compile_function(c.function, forceinline=True), place, c.takes_beta
            )
            for place, c in enumerate(self.conditionals)
        ]
        draw = gibbs_sweep.in_turn(draws)
        densities = list(map(compile_function, self.densities.values()))
        weigh, lenient = (
            helper(gibbs_sweep.densities(check, *densities))
            for check in (gibbs_sweep.checked, gibbs_sweep.forgiven)
        )
        walk = inline(gibbs_sweep.metropolis_steps(weigh, lenient))
        sweep = inline(gibbs_sweep.sweeps(draw, weigh, walk))

        def gibbs(addresses: Any, *arguments: Any) -> None:
            sweep(generator_at(addresses), *borrowed(arguments))

        return kernel(gibbs)

    def python_sweep(self) -> Callable[..., None]:
        """The same, but with errors that say where and why."""
        weigh, lenient = (
            gibbs_sweep.densities(float, *(partial(density, title) for title in self.densities))
            for density in (self._density, self.density_or_zero)
        )
        sweep = gibbs_sweep.sweeps(self._draw, weigh, gibbs_sweep.metropolis_steps(weigh, lenient))
        return np.errstate(all="ignore")(sweep)

    def density_or_zero(self, title: str, x: np.ndarray, *data: Any) -> float:
        """For points so far out that the user's function may fail there."""
        try:
            return self._density(title, x, *data)
        except InputError:
            return -np.inf

    def _draw(self, x: np.ndarray, rng: Any, beta: float, data: Any, rows: Any) -> None:
        for title, function, own_rows, takes_beta in self.conditionals:
            try:
                gibbs_sweep.put(x, own_rows, function(x, rng, *[beta] * takes_beta, *data))
            except Exception as error:
                raise self._explained(title, x, error) from error

    def _density(self, title: str, x: np.ndarray, *data: Any) -> float:
        try:
            value = self.densities[title](x, *data)
            if not isinstance(value, float) and (np.ndim(value) or value is None):
                raise gibbs_sweep.BadValue(f"returned {value!r:.60}. Return one number")
            return gibbs_sweep.checked(float(value))
        except Exception as error:
            raise self._explained(title, x, error) from error

    def describe_state(self, x: np.ndarray) -> str:
        return describe_point(self.labels[:_MOST_SHOWN], x) + ", ..." * (len(x) > _MOST_SHOWN)

    def _explained(self, title: str, x: np.ndarray, error: Exception) -> InputError:
        point = self.describe_state(x)
        if isinstance(error, gibbs_sweep.BadValue):
            return InputError(f"at {point} {title} {error}.")
        return InputError(
            f"at {point} {title} raised {type(error).__name__}: {error}. Fix it, or the start."
        )

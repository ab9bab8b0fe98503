"""From the options of `boltzmann` to its model."""

from typing import Any

from ptmpi.apps.boltzmann.classic import ClassicExperiment
from ptmpi.apps.boltzmann.data import read_data
from ptmpi.apps.boltzmann.exact import ExactFit
from ptmpi.apps.boltzmann.existence import require_maximum
from ptmpi.apps.boltzmann.machine import CHEAP_TO_ENUMERATE
from ptmpi.apps.boltzmann.sampled import SampledFit
from ptmpi.engine.model import Model
from ptmpi.engine.settings import finite_number, whole_number
from ptmpi.errors import InputError, suggestion

_METHODS = ("exact", "cd", "pcd", "tempered")
_LEAST_L2, _MOST_L2, _MOST_K, _MOST_DRAWS = 1e-10, 1e6, 10**6, 10**9


def boltzmann_model(preset: str | None, **fit: Any) -> Model:
    if preset is None:
        return _fit(**fit)
    if preset != "classic":
        raise InputError(f"there is no preset {preset!r}. There is: classic.")
    for name in (name for name, value in fit.items() if value is not None):
        given = "a file" if name == "data" else f"--{name}"
        raise InputError(
            f"--preset classic makes its own data and fits, so it cannot take {given}."
        )
    return ClassicExperiment()


def _fit(
    data: Any,
    method: str | None,
    columns: list[str] | None,
    drop: list[str] | None,
    l2: float | None,
    k: int | None,
    draws: int | None,
) -> Model:
    if data is None:
        raise InputError("give a FILE of binary data, or --preset classic.")
    if method not in (None, *_METHODS):
        raise InputError(f"there is no method {method!r}. {suggestion(str(method), _METHODS)}")
    if k is not None and method != "cd":
        raise InputError("--k counts the updates of CD-k. Drop it, or add --method cd.")
    penalty = 0.0 if l2 is None else finite_number("l2", l2)
    if penalty and not _LEAST_L2 <= penalty <= _MOST_L2:
        raise InputError(f"--l2 must be 0, or from {_LEAST_L2:g} to {_MOST_L2:g}, not {l2!r}.")
    draws = None if draws is None else whole_number("draws", draws, 1, _MOST_DRAWS)
    table = read_data(data, columns, drop)
    updates = table.size if k is None else whole_number("k", k, 1, _MOST_K)
    method = method or ("exact" if table.size <= CHEAP_TO_ENUMERATE else "tempered")
    if method == "exact":
        return ExactFit(table, penalty, draws)
    if not penalty:
        require_maximum(table)
    return SampledFit(table, method, penalty, draws, updates)

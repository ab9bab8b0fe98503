"""Checking the boxes, names, numbers and functions that a user gives for a system or a search."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ptmpi.errors import InputError

Ranges = dict[str, tuple[float, float]]


def tried(what: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, with a failure put in words."""
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except Exception as error:
        raise InputError(f"{what} fails: {type(error).__name__}: {error}") from None


def by_name(what: str, given: Any) -> dict[str, Any]:
    if given is not None and not (
        isinstance(given, Mapping) and all(isinstance(k, str) for k in given)
    ):
        raise InputError(f"{what} must be a dict by name, not {given!r}.")
    return dict(given or {})


def checked_box(box: Any) -> np.ndarray:
    try:
        ranges = np.array(box, float)
    except (TypeError, ValueError):
        ranges = np.empty(0)
    if ranges.ndim != 2 or ranges.shape[1] != 2 or not len(ranges):
        raise InputError(f"the box must be a list of (low, high) pairs, not {box!r}.")
    for axis, (low, high) in enumerate(ranges):
        if not -np.inf < low < high < np.inf:
            raise InputError(
                f"the box is empty or unbounded: range {axis + 1} is ({low}, {high}). Give finite low < high."
            )
    return ranges


def checked_names(names: Sequence[str] | None, size: int) -> list[str]:
    usual = "xyz"[:size] if size <= 3 else [f"u{i}" for i in range(size)]
    listed = [str(name) for name in (usual if names is None else names)]
    if len(set(listed)) != size or len(listed) != size:
        raise InputError(f"names must give {size} different names, one for each range of the box.")
    return listed


def number(name: str, value: Any) -> float:
    """Also from text, as the command line gives it."""
    try:
        if np.isfinite(result := float(value)):
            return result
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name} must be a finite number, not {value!r}.")


def checked_ranges(given: Mapping[str, Any]) -> Ranges:
    """From pairs, or from text such as "3:4"."""
    ranges = {}
    for name, value in given.items():
        ends = value.split(":") if isinstance(value, str) else np.ravel(value).tolist()
        if len(ends) != 2 or not number(name, ends[0]) < number(name, ends[1]):
            raise InputError(
                f"the range of {name} must be LOW:HIGH with LOW < HIGH, not {value!r}."
            )
        ranges[name] = float(ends[0]), float(ends[1])
    return ranges

"""Boltzmann machines."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ptmpi.api.runs import from_anywhere, start

if TYPE_CHECKING:
    from ptmpi.display.run import Run


def boltzmann(
    data: Any = None,
    method: str | None = None,
    columns: str | Iterable[Any] | None = None,
    drop: str | Iterable[Any] | None = None,
    l2: float | None = None,
    k: int | None = None,
    draws: int | None = None,
    preset: str | None = None,
    **options: Any,
) -> Run:
    """Fit a Boltzmann machine to a file, an array or a data frame of binary rows.

    `run.theta` and `run.W` are the fit for 0 and 1, `run.h` and `run.J` the same for spins, and
    `run.draws` rows drawn from it. `preset="classic"` runs the CD-1 and CD-3 experiment instead.
    """
    table = {"data": from_anywhere(data), "columns": _names(columns), "drop": _names(drop)}
    fit = {"method": method, "l2": l2, "k": k, "draws": draws}
    return start("boltzmann", options, **table, **fit, preset=preset)


def _names(given: Any) -> list[str] | None:
    if given is None:
        return None
    names = given.split(",") if isinstance(given, str) else given
    return [str(name).strip() for name in (names if isinstance(names, Iterable) else [names])]

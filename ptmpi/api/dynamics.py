"""Dynamical systems."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ptmpi.api.runs import start

if TYPE_CHECKING:
    from collections.abc import Mapping

    from ptmpi.apps.orbits.flow import Flow
    from ptmpi.apps.orbits.maps import Map
    from ptmpi.apps.search.problem import Search
    from ptmpi.display.run import Run


def lorenz(
    r: float = 28.0,
    sigma: float = 10.0,
    b: float = 8 / 3,
    max_period: float = 6.0,
    preset: str = "default",
    tolerance: float | None = None,
    **options: Any,
) -> Run:
    """Find the periodic orbits of the Lorenz system; `run.orbits` lists them."""
    system = {"r": r, "sigma": sigma, "b": b}
    return start(
        "lorenz", options, **system, max_period=max_period, preset=preset, tolerance=tolerance
    )


def orbits(
    model: Flow | Map | str,
    max_period: float | None = None,
    param: Mapping[str, float] | None = None,
    vary: Mapping[str, tuple[float, float]] | None = None,
    tolerance: float | None = None,
    **options: Any,
) -> Run:
    """Find the periodic orbits of a `Flow`, a `Map`, a built-in name or "FILE.py:NAME"."""
    system = {"model": model, "param": param, "vary": vary}
    return start("orbits", options, **system, max_period=max_period, tolerance=tolerance)


def bifurcation(
    model: Flow | Map | str,
    vary: Mapping[str, tuple[float, float]] | None = None,
    max_period: float | None = None,
    param: Mapping[str, float] | None = None,
    coordinate: str | None = None,
    tolerance: float | None = None,
    **options: Any,
) -> Run:
    """Find the attractors and the branches of orbits as one parameter varies; `plot` draws them."""
    system = {"model": model, "param": param, "vary": vary, "coordinate": coordinate}
    return start("bifurcation", options, **system, max_period=max_period, tolerance=tolerance)


def search(model: Search | str, below: float | None = None, **options: Any) -> Run:
    """Find the lowest energies of a `Search` and, with `below`, the share of its box that is lower."""
    return start("search", options, model=model, below=below)

"""Spin systems."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ptmpi.api.runs import from_anywhere, start

if TYPE_CHECKING:
    from ptmpi.display.run import Run


def ising(
    lattice: Any = None,
    graph: Any = None,
    coupling: float = 1.0,
    field: float = 0.0,
    glass: str | None = None,
    disorder_seed: int = 0,
    **options: Any,
) -> Run:
    """The thermodynamics of a periodic lattice ("32x32") or of a graph; see `run.rungs`."""
    system = {
        "lattice": lattice,
        "graph": from_anywhere(graph),
        "coupling": coupling,
        "field": field,
    }
    return start("ising", options, **system, glass=glass, disorder_seed=disorder_seed)


def maxcut(graph: Any, target: float | None = None, **options: Any) -> Run:
    """The largest cut found of a graph: a file, a dict of edges or an adjacency matrix."""
    return start("maxcut", options, graph=from_anywhere(graph), target=target)


def qubo(matrix: Any, target: float | None = None, **options: Any) -> Run:
    """The lowest x'Qx found over x in {0, 1}, for a file, a dict or a matrix."""
    return start("qubo", options, matrix=from_anywhere(matrix), target=target)

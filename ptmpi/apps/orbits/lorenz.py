"""The Lorenz system, and the two searches of it."""

import math
from typing import Any

from ptmpi.apps.orbits.classic import ClassicSearch
from ptmpi.apps.orbits.flow import Flow
from ptmpi.apps.orbits.search import OrbitSearch
from ptmpi.engine.settings import positive_number
from ptmpi.errors import InputError

_CLASSIC_WIDTH = 20.0


def lorenz_rhs(t: Any, u: Any, p: Any) -> Any:
    x, y, z = u
    sigma, r, b = p
    return sigma * (y - x), (r - z) * x - y, x * y - b * z


def lorenz_flow(
    r: float = 28.0, sigma: float = 10.0, b: float = 8 / 3, width: float | None = None
) -> Flow:
    """The flow, with a box that every periodic orbit or its mirror image rises through at z = r - 1.

    There z' > 0 means xy > 0. On any bounded orbit y^2 + (z - r)^2 stays within the radius below,
    |x| within the largest |y| and, where b < 2 sigma, x^2 within 2 sigma z.
    """
    given = {"sigma": sigma, "r": r, "b": b}
    params = {name: positive_number(name, value) for name, value in given.items()}
    radius = r * b / (2 * math.sqrt(b - 1)) if b > 2 else r
    reach = min(radius, math.sqrt(2 * sigma * (r - 1))) if r > 1 and b < 2 * sigma else radius
    return Flow(
        lorenz_rhs,
        box=[(0, width or reach), (0, width or radius), (0, r + radius)],
        params=params,
        symmetry=lambda u: (-u[0], -u[1], u[2]),
        section=("z", r - 1),
        symbol=lambda u: "L" if u[0] < 0 else "R",
    )


def lorenz_search(
    r: float, sigma: float, b: float, max_period: float, preset: str, tolerance: float | None
) -> OrbitSearch:
    if preset == "default":
        return OrbitSearch(lorenz_flow(r, sigma, b), max_period, tolerance)
    if preset == "classic":
        return ClassicSearch(lorenz_flow(r, sigma, b, _CLASSIC_WIDTH), max_period, tolerance)
    raise InputError(f"--preset must be default or classic, not {preset!r}.")

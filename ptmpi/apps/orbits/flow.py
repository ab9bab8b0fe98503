"""A system of ordinary differential equations, as the user states it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ptmpi.apps.orbits.arguments import number, tried
from ptmpi.apps.orbits.system import System, alike
from ptmpi.errors import InputError

_SOME_TIMES = (0.0, 0.37, 2.9, 41.3)


class Flow(System):
    """u' = rhs(t, u, p), with `p` the values of `params` in order.

    `box` gives a range for each coordinate, from which searches start. Optional:
    `names` for the coordinates; `wrap`, those that are angles; `symmetry(u)`, a map that takes
    orbits to orbits; `forcing_period`, a number or a function of `p`, where `rhs` depends on t;
    `section=(name, level)`, a plane that every orbit rises through, to start from; and with it
    `symbol(u)`, a letter for each crossing.
    """

    def __init__(
        self,
        rhs: Callable[..., Any],
        box: Sequence[tuple[float, float]],
        params: Mapping[str, float] | None = None,
        *,
        names: Sequence[str] | None = None,
        wrap: Any = None,
        symmetry: Callable[[np.ndarray], Any] | None = None,
        forcing_period: float | Callable[[np.ndarray], float] | None = None,
        section: tuple[str, float] | None = None,
        symbol: Callable[[np.ndarray], str] | None = None,
    ) -> None:
        super().__init__(rhs, box, params, names, wrap, symmetry)
        self.forcing_period, self.symbol = forcing_period, symbol
        if section is not None and not (isinstance(section, tuple | list) and len(section) == 2):
            raise InputError(
                f'a section is a name and a level, such as ("z", 27), not {section!r}.'
            )
        if section and self.step:
            raise InputError("a driven flow is seen once a forcing period. Drop its section.")
        if section:
            self.section = self.axis(section[0], "the section"), number("section", section[1])

    @property
    def step(self) -> float:
        period = self.forcing_period
        if period is None:
            return 0.0
        if callable(period):
            period = tried("forcing_period(p)", period, np.array(list(self.params.values())))
        if number("forcing_period", period) <= 0:
            raise InputError(f"forcing_period must be positive, not {period!r}.")
        return float(period)

    def check_time(self, step: float) -> None:
        if self.step != step:
            raise InputError(
                "the forcing period may not follow a varied parameter. Measure time in forcing periods."
            )
        for time in _SOME_TIMES:
            if alike(
                self.values(time, self.probes), self.values(step and time + step, self.probes)
            ):
                continue
            if not step:
                raise InputError(
                    "the right-hand side depends on t. Give the Flow its forcing_period."
                )
            raise InputError(
                f"the right-hand side does not repeat after the forcing_period {step:.10g}. "
                "Give it in full; if it follows a parameter, as a function of p."
            )

"""What to search, as the user states it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ptmpi.apps.orbits.arguments import by_name, checked_box, checked_names, number
from ptmpi.apps.orbits.system import System
from ptmpi.errors import InputError, suggestion

OVER = ("min", "max", "mean", "end")
MOST_COORDINATES, _MOST_LOOKS = 300, 100_000


class Search:
    """`energy(x)` for points x of `box`: a list of (low, high), or a dict of them by name.

    With a `system`, the box names some of its coordinates and parameters, and `start` gives the
    other coordinates. Then `energy(t, u, p)` is read at `looks` equal intervals along the
    trajectory of `duration` (for a map, at each step), and `over` says how the readings combine:
    "min", "max", "mean" or "end". An energy of NaN, or a trajectory that blows up, counts as +inf.
    """

    def __init__(
        self,
        energy: Callable[..., Any],
        box: Sequence[tuple[float, float]] | Mapping[str, tuple[float, float]],
        *,
        system: System | None = None,
        duration: float | None = None,
        start: Mapping[str, float] | None = None,
        over: str = "min",
        looks: int = 100,
        tolerance: float = 1e-9,
    ) -> None:
        named = isinstance(box, Mapping)
        self.box = checked_box(list(box.values()) if isinstance(box, Mapping) else box)
        if len(self.box) > MOST_COORDINATES:
            raise InputError(
                f"the box has {len(self.box)} ranges, past the limit of {MOST_COORDINATES}."
            )
        unnamed = system.names[: len(self.box)] if system else None
        self.names = checked_names(list(map(str, box)) if named else unnamed, len(self.box))
        self.energy, self.system, self.over, self.tolerance = energy, system, over, tolerance
        if system is None:
            if duration is not None or start:
                raise InputError("duration and start need a system to follow. Give system=.")
            return
        if not isinstance(system, System):
            raise InputError(f"system must be a ptmpi.Flow or a ptmpi.Map, not {system!r}.")
        if over not in OVER:
            raise InputError(f"over cannot be {over!r}. {suggestion(str(over), OVER)}")
        self.duration = number("duration", duration)
        self.looks = (
            1 if over == "end" else self.duration if system.discrete else number("looks", looks)
        )
        if (
            not (self.duration > 0 and 1 <= self.looks <= _MOST_LOOKS)
            or self.looks % 1
            or (system.discrete and self.duration % 1)
        ):
            raise InputError(
                "duration must be positive, and looks (for a map, duration) a whole number "
                f"up to {_MOST_LOOKS:,}."
            )
        self.start = {name: number(name, value) for name, value in by_name("start", start).items()}
        self._check_names(system)

    def _check_names(self, system: System) -> None:
        known = [*system.names, *system.params]
        for name in self.names:
            if name not in known:
                raise InputError(
                    f"the box names {name!r}, which is no coordinate or parameter. {suggestion(name, known)}"
                )
        for name in self.start:
            system.axis(name, "start")
        for name in system.names:
            if (name in self.names) == (name in self.start):
                raise InputError(f"give the coordinate {name} in just one of the box and start.")

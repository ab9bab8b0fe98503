"""What a search for orbits reports."""

import functools
from typing import Any

from ptmpi.apps.orbits import exhibits, families, listing
from ptmpi.apps.orbits.dynamics import Dynamics
from ptmpi.apps.orbits.equilibria import equilibria
from ptmpi.apps.orbits.polisher import Polisher
from ptmpi.engine.model import Arrays

_MOST_ORBITS = 20_000


def limit_reached(memory: Arrays) -> str | None:
    if len(memory["family_dimension"]) >= families.MOST_FAMILIES:
        return f"{families.MOST_FAMILIES} families"
    return f"{_MOST_ORBITS:,} orbits" if len(memory["period"]) >= _MOST_ORBITS else None


class Outcome:
    def __init__(self, dynamics: Dynamics, polisher: Polisher, coordinate: str | None) -> None:
        self.dynamics, self.polisher, self.max_period = dynamics, polisher, polisher.max_period
        self.system, self.space = dynamics.system, dynamics.space
        # An angle that winds round has no peaks to draw.
        usual = 0 if self.space.step or self.system.section else (self.system.wraps > 0).argmin()
        self.shown_axis = self.system.axis(coordinate or usual, "--coordinate")

    def describe(self, memory: Arrays, begun: bool, still_finding: bool) -> dict[str, Any]:
        dynamics, system = self.dynamics, self.system
        orbits = listing.listing(memory, self.polisher, list(dynamics.varied))
        return {
            "warnings": self._warnings(memory, orbits, still_finding) if begun else [],
            "orbits": orbits,
            "equilibria": self._equilibria if begun else [],
            **listing.completeness(orbits),
            "names": system.names,
            "params": {k: value for k, value in system.params.items() if k not in dynamics.varied},
            "varied": dynamics.varied,
            "max_period": self.max_period,
            "trajectories": int(memory["trajectories"][0]),
            "figure": {
                "wraps": system.wraps,
                "low": system.box[:, 0],
                "widths": system.scales,
                "step": self.space.step,
                "axis": self.shown_axis,
                "section": system.section,
            },
            "exhibits": self._exhibits(memory, orbits) if begun else {},
        }

    @functools.cached_property
    def _equilibria(self) -> list[dict[str, Any]]:
        return [] if self.space.step or self.dynamics.varied else equilibria(self.dynamics)

    @functools.cached_property
    def backdrop(self) -> Arrays:
        if len(self.dynamics.varied) == 1:
            return exhibits.diagram(self.dynamics, self.polisher, self.shown_axis)
        return {} if self.dynamics.varied else exhibits.attractor(self.dynamics, self.polisher)

    def _exhibits(self, memory: Arrays, orbits: list[dict[str, Any]]) -> Arrays:
        arrays = self.backdrop | exhibits.trajectories(self.polisher, orbits)
        if len(self.dynamics.varied) == 1:
            arrays |= exhibits.branches(self.polisher, memory, self.shown_axis)
        return arrays | exhibits.members(self.polisher, memory)

    def _warnings(
        self, memory: Arrays, orbits: list[dict[str, Any]], still_finding: bool
    ) -> list[str]:
        warnings = []
        if limit := limit_reached(memory):
            warnings.append(
                f"The search reached its limit of {limit}, so some are missing. Lower --max-period."
            )
        elif still_finding:
            warnings.append(
                "Orbits still turned up in the second half of the run, or several were seen only "
                "once, so some are probably missing. `ptmpi resume STORE --steps N` searches on."
            )
        mirrors = [orbit["mirror"] for orbit in orbits if "family" not in orbit]
        if self.system.symmetry and mirrors.count(None) > len(mirrors) / 2:
            warnings.append(
                f"The symmetry takes {mirrors.count(None)} of {len(mirrors)} orbits to no orbit. "
                "Correct it, or leave it out."
            )
        exploded, stiff = self.dynamics.losses(self.polisher.rough, self.max_period)
        if exploded > 0.5 and not (
            self.system.discrete and (len(memory["period"]) or len(memory["member_period"]))
        ):
            warnings.append(
                f"{exploded:.0%} of the trajectories from the box blow up within --max-period."
            )
        if stiff > 0.1:
            warnings.append(
                f"{stiff:.0%} of the trajectories from the box were given up as too stiff, so "
                "orbits may be missing. Narrow the box."
            )
        return warnings

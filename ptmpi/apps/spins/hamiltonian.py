"""An Ising energy, and its arrangement for the sweep kernel."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ptmpi.kernels.compiler import kernel
from ptmpi.kernels.sweeps import Graph

GRAIN = 2.0**-24  # values on this grid can be summed as integers, which is twice as fast
_SITES_IN_CACHE = 4096
_COLOURS = 64  # sites that would need more share the last


@dataclass
class Hamiltonian:
    """E = constant - sum of couplings * s[first] * s[second] - sum of fields * s."""

    first: np.ndarray
    second: np.ndarray
    couplings: np.ndarray
    fields: np.ndarray
    constant: float = 0.0

    def __post_init__(self) -> None:
        """Merge repeated edges, and fold self-loops into the constant."""
        loops = self.first == self.second
        self.constant -= float(self.couplings[loops].sum())
        low = np.minimum(self.first, self.second)[~loops]
        high = np.maximum(self.first, self.second)[~loops]
        pairs, members = np.unique(low.astype(np.int64) * self.size + high, return_inverse=True)
        merged = np.bincount(members, self.couplings[~loops], len(pairs))
        self.first, self.second = np.divmod(pairs[merged != 0], self.size)
        self.couplings = merged[merged != 0]

    @property
    def size(self) -> int:
        return len(self.fields)

    def per_site(self, values: np.ndarray) -> np.ndarray:
        """For each site, the sum of `values` over its edges."""
        return np.bincount(self.first, values, self.size) + np.bincount(
            self.second, values, self.size
        )

    def local_fields(self, spins: np.ndarray) -> np.ndarray:
        pulls = np.bincount(self.first, self.couplings * spins[self.second], self.size)
        return np.asarray(
            pulls
            + np.bincount(self.second, self.couplings * spins[self.first], self.size)
            + self.fields
        )

    def typical_field(self) -> float:
        """The root mean square field on a spin whose neighbours are random; 1 if there is none."""
        values = np.concatenate([self.couplings, self.couplings, self.fields])
        peak = np.abs(values).max()
        active = self.per_site(np.abs(self.couplings)) + np.abs(self.fields) > 0
        return float(peak * np.sqrt(((values / peak) ** 2).sum() / active.sum())) if peak else 1.0

    def _unit_and_type(self) -> tuple[float, Any]:
        """A unit of which all values are whole multiples, if one makes the fields small integers."""
        values = np.unique(np.abs(np.concatenate([self.couplings, self.fields])))
        values = values[values > 0]
        if not len(values):
            return 1.0, np.int8
        reach = self.per_site(np.abs(self.couplings)) + np.abs(self.fields)
        grains = np.rint(np.minimum(values / GRAIN, 2.0**62)).astype(np.int64)
        for unit in (values[0], max(np.gcd.reduce(grains), 1) * GRAIN):
            if np.allclose(values / unit, np.rint(values / unit), rtol=1e-15, atol=0):
                for kind in (np.int8, np.int16, np.int32):
                    # A sweep sums the narrow types' changes in 32 bits.
                    summable = kind is np.int32 or reach.sum() / unit < 2**31
                    if summable and reach.max() / unit < np.iinfo(kind).max + 0.5:
                        return float(unit), kind
        return float(values[-1]), np.float64

    def graph(self, unit_and_type: tuple[float, Any] | None = None) -> Graph:
        """A unit that is given must be one of which all values are whole multiples."""
        unit, kind = unit_and_type or self._unit_and_type()

        def in_units(values: np.ndarray) -> np.ndarray:
            return (
                values / unit
                if kind is np.float64
                else np.rint(values / unit).astype(np.int64).astype(kind)
            )

        sources, targets = np.append(self.first, self.second), np.append(self.second, self.first)
        odd = np.flatnonzero(np.bincount(sources, minlength=self.size) % 2)
        sources, targets = np.append(sources, odd), np.append(targets, odd)
        couplings = np.concatenate([self.couplings, self.couplings, np.zeros(len(odd))])
        degrees = np.bincount(sources, minlength=self.size)
        colours = np.zeros(self.size, np.int8)
        _colour(np.cumsum(degrees), targets[np.argsort(sources, kind="stable")], colours)
        # No site then waits for the one before it, and like degrees keep the loops predictable.
        sites = np.lexsort((degrees, colours, np.arange(self.size) // _SITES_IN_CACHE))
        edges = np.argsort(np.argsort(sites)[sources], kind="stable")
        return Graph(
            sites.astype(np.uint32),
            np.cumsum(degrees[sites]),
            targets[edges].astype(np.uint32),
            in_units(2 * couplings[edges]),
            in_units(self.fields - self.per_site(self.couplings))[sites],
            in_units(self.fields)[sites].astype(float),
            unit,
        )


@kernel
def _colour(ends: Any, neighbours: Any, colours: Any) -> None:
    """Greedily: each site takes the first colour that no earlier neighbour has."""
    first = 0
    for site in range(len(ends)):
        taken = 0
        for edge in range(first, ends[site]):
            taken |= (neighbours[edge] < site) << colours[neighbours[edge]]
        while colours[site] < _COLOURS - 2 and taken >> colours[site] & 1:
            colours[site] += 1
        first = ends[site]

"""Greedy descent of spin states to where no single flip lowers the energy."""

from typing import Any

import numpy as np

from ptmpi.apps.spins.hamiltonian import Hamiltonian
from ptmpi.kernels.compiler import inline, kernel

_EPSILON = float(np.finfo(float).eps)


def descend_to_minima(
    hamiltonian: Hamiltonian, states: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The local minima below `states` (state, site), and their energies."""
    degrees = hamiltonian.per_site(np.ones(len(hamiltonian.couplings))).astype(np.int64)
    offsets = np.append(0, np.cumsum(degrees))
    adjacency = offsets, np.empty(offsets[-1], np.uint32), np.empty(offsets[-1])
    _fill_adjacency(hamiltonian.first, hamiltonian.second, hamiltonian.couplings, adjacency)
    # A bound on the rounding of a field, so that each flip gains and the descent ends.
    reach = hamiltonian.per_site(np.abs(hamiltonian.couplings)) + np.abs(hamiltonian.fields)
    noise = _EPSILON * (degrees + 1) * reach
    minima, energies = np.array(states, np.int8, order="C"), np.empty(len(states))
    _descend(adjacency, np.asarray(hamiltonian.fields, float), noise, minima, energies)
    return minima, energies + hamiltonian.constant


@kernel
def _fill_adjacency(first: Any, second: Any, couplings: Any, adjacency: Any) -> None:
    offsets, neighbours, weights = adjacency
    next_edge = offsets.copy()
    for index in range(len(couplings)):
        for site, other in ((first[index], second[index]), (second[index], first[index])):
            neighbours[next_edge[site]], weights[next_edge[site]] = other, couplings[index]
            next_edge[site] += 1


@inline
def _sum_field(adjacency: Any, fields: Any, spins: Any, site: int) -> float:
    offsets, neighbours, weights = adjacency
    total = fields[site]
    for edge in range(offsets[site], offsets[site + 1]):
        total += weights[edge] * spins[neighbours[edge]]
    return total


@inline
def _flip_improving_spins(adjacency: Any, fields: Any, noise: Any, spins: Any, local: Any) -> bool:
    """One pass, which keeps the `local` fields up to date. Returns whether any spin flipped."""
    (offsets, neighbours, weights), has_flipped = adjacency, False
    for site in range(len(spins)):
        if spins[site] * local[site] < -noise[site]:
            local[site] = _sum_field(adjacency, fields, spins, site)  # updates accumulate rounding
        if spins[site] * local[site] < -noise[site]:
            spins[site], has_flipped = -spins[site], True
            for edge in range(offsets[site], offsets[site + 1]):
                local[neighbours[edge]] += 2.0 * spins[site] * weights[edge]
    return has_flipped


@kernel
def _descend(adjacency: Any, fields: Any, noise: Any, states: Any, energies: Any) -> None:
    local = np.empty(len(fields))
    for index, spins in enumerate(states):
        pass_count = 1
        while pass_count:  # until freshly summed fields show no gain
            for site in range(len(spins)):
                local[site] = _sum_field(adjacency, fields, spins, site)
            pass_count = 0
            while _flip_improving_spins(adjacency, fields, noise, spins, local):
                pass_count += 1
        energies[index] = 0.0
        for site in range(len(spins)):
            energies[index] -= spins[site] * (local[site] + fields[site]) / 2

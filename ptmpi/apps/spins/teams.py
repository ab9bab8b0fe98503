"""Sharing a sweep among the threads of a GPU, and the number of ladders that then fills one."""

from typing import Any

import numpy as np

from ptmpi.kernels.compiler import kernel
from ptmpi.kernels.steps import MAX_TEAM_THREADS, Team
from ptmpi.kernels.sweeps import SPINS, Graph

_MIN_SITES_PER_MEMBER = 4  # in the average phase; with fewer, the barriers cost more than they gain
# These describe no actual GPU, since defaults must not depend on where a run starts.
_GPU_THREADS = 2**18
_MAX_STATE_BYTES = 2**30


def find_phase_ends(graph: Graph) -> np.ndarray:
    """A phase is a run of the sweep's sites of which no two are neighbours."""
    is_phase_end = np.zeros(len(graph.sites), bool)
    _mark_phase_ends(graph, is_phase_end)
    return np.flatnonzero(is_phase_end) + 1


def plan_team(graph: Graph) -> Team:
    size, phase_ends = len(graph.sites), find_phase_ends(graph)
    members = size // (len(phase_ends) * _MIN_SITES_PER_MEMBER)
    if members < 2:
        return Team(1, np.array([size]))
    return Team(min(1 << members.bit_length() - 1, MAX_TEAM_THREADS // SPINS), phase_ends)


@kernel
def _mark_phase_ends(graph: Graph, is_phase_end: Any) -> None:
    phase_of_site, phase, first_edge = np.full(len(graph.sites), -1), 0, 0
    for index, site in enumerate(graph.sites):
        for edge in range(first_edge, graph.ends[index]):
            if phase_of_site[graph.neighbours[edge]] == phase:
                is_phase_end[index - 1] = True
                phase += 1
        phase_of_site[site], first_edge = phase, graph.ends[index]
    is_phase_end[-1] = True


def choose_gpu_ladders(team: Team, rungs: int, bytes_per_replica: int) -> int:
    """An even number, and where possible one that fills whole packs."""
    replicas = min(_GPU_THREADS // team.size, _MAX_STATE_BYTES // bytes_per_replica)
    ladders = replicas // rungs
    return ladders // SPINS * SPINS or max(ladders // 2 * 2, 2)

"""Sweeps of +-1 spins on any graph, 64 replicas at a time.

Fields are summed in the narrowest type that holds them exactly. The chance of a flip is
computed in single precision, to a few parts in ten million and down to 2^-32.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ptmpi.kernels.compiler import inline
from ptmpi.kernels.lanes import add, convert, fma, like, load, mask_bits, reinterpret, select, store
from ptmpi.kernels.maths import polynomial
from ptmpi.kernels.steps import (
    Team,
    fork_stream,
    get_member_index,
    get_team_size,
    join_stream,
    pack_step,
    sum_over_team,
    synchronize_team,
)
from ptmpi.kernels.streams import WORDS, short_random_bits

SPINS = 64  # lanes in a pack: one AVX-512 register of bytes
_EXP2 = tuple(math.log(2) ** k / math.factorial(k) for k in range(7))
_FIRST_EPOCH, _EPOCH_GROWTH, _ANNEALED_SHARE = 10.0, 1.5, 0.8
_EAGERNESS = 15 / 16
_ROUNDER = np.float32(1.5 * 2.0**23)


class Graph(NamedTuple):
    """E = -unit * (sum of J s s over edges + sum of h s), with sites in the order of a sweep."""

    sites: np.ndarray
    ends: np.ndarray  # of each site's run of neighbours, which is padded to an even length
    neighbours: np.ndarray
    doubled: np.ndarray  # 2 J for each neighbour; integers may wrap round, since sums unwrap
    bases: np.ndarray  # each site's field when all its neighbours are down
    fields: np.ndarray  # h
    unit: float


class Search(NamedTuple):
    energy: np.ndarray  # (pack, 1, lane): the lowest that each replica has passed through
    state: np.ndarray
    clock: np.ndarray  # (pack, 1, lane): sweeps so far
    previous: np.ndarray  # (site, lane), or empty: workspace for the spins before a sweep
    hottest: float
    coldest: float


@inline
def _short_streams(streams: Any, pack: int) -> Any:
    return (
        convert(load(streams, (pack, 0), SPINS), np.uint32),
        convert(load(streams, (pack, 1), SPINS), np.uint32),
        convert(load(streams, (pack, 2), SPINS), np.uint32),
        convert(load(streams, (pack, 3), SPINS), np.uint32),
    )


@inline
def _store_short_streams(streams: Any, pack: int, stream: Any) -> None:
    for word in range(WORDS):
        store(streams, (pack, word), convert(stream[word], np.uint64))


@inline
def _field(graph: Graph, state: Any, pack: int, index: Any) -> Any:
    index = np.uintp(index)
    even = like(convert(load(state, pack, SPINS), graph.bases.dtype), graph.bases[index])
    odd = like(even, 0)
    edge = np.uintp(graph.ends[index - np.uintp(1)] if index > 0 else 0)
    end = np.uintp(graph.ends[index])
    while edge < end:
        other = edge + np.uintp(1)
        even = select(
            load(state, (pack, graph.neighbours[edge]), SPINS) < 0, even, even + graph.doubled[edge]
        )
        odd = select(
            load(state, (pack, graph.neighbours[other]), SPINS) < 0, odd, odd + graph.doubled[other]
        )
        edge += np.uintp(2)
    return like(even, even + odd)


@pack_step
def randomise_spins(pack: int, streams: Any, state: Any) -> None:
    stream = _short_streams(streams, pack)
    for site in range(state.shape[1]):
        bits, stream = short_random_bits(stream)
        store(state, (pack, site), (convert(bits >> 31, np.int8) << 1) - 1)
    _store_short_streams(streams, pack, stream)


@pack_step
def spin_energies(pack: int, graph: Graph, state: Any, energy: Any) -> None:
    total = like(load(energy, pack, SPINS), 0.0)
    for index in range(len(graph.sites)):
        field = convert(_field(graph, state, pack, index), np.float64) + graph.fields[index]
        total -= field * convert(load(state, (pack, graph.sites[index]), SPINS), np.float64)
    store(energy, pack, total * (graph.unit / 2))


@inline
def _exp2(x: Any) -> Any:
    x = min(x, 40.0)
    rounded = x + _ROUNDER
    fraction = reinterpret(polynomial(x - (rounded - _ROUNDER), _EXP2), np.int32)
    return reinterpret(fraction + (reinterpret(rounded, np.int32) << 23), np.float32)


@inline
def heat_bath(cost: Any, rate: Any, bits: Any) -> Any:
    """Which spins flip. `cost` is half the energy of flipping, and `rate` turns it into log2 odds."""
    u, uphill = convert(bits | 1, np.float32), cost >= 0
    odds = _exp2(convert(select(uphill, cost, 0 - cost), np.float32) * rate)
    return (fma(u, odds, u) >= 2.0**32) ^ uphill


@inline
def _rate(graph: Graph, beta: Any) -> Any:
    return convert(min(beta * (2 * graph.unit / math.log(2)), 1e38), np.float32)


@pack_step
def flip_all(
    pack: int, graph: Graph, state: Any, energy: Any, beta: Any, streams: Any, team: Team
) -> None:
    """The heat bath on each state and its opposite, whose energies differ only by the fields."""
    bits, stream = short_random_bits(_short_streams(streams, pack))
    cost = like(load(beta, pack, SPINS), 0.0)
    for index in range(get_member_index(), len(graph.sites), get_team_size()):
        spins = load(state, (pack, graph.sites[index]), SPINS)
        cost += convert(spins, np.float64) * graph.fields[index]
    cost = sum_over_team(cost)
    flips = heat_bath(cost, _rate(graph, load(beta, pack, SPINS)), bits)
    for site in range(get_member_index(), state.shape[1], get_team_size()):
        spins = load(state, (pack, site), SPINS)
        store(state, (pack, site), select(flips, 0 - spins, spins))
    if get_member_index() == 0:
        _store_short_streams(streams, pack, stream)
        add(energy, pack, select(flips, cost * (2 * graph.unit), 0.0))


@inline
def lazy_metropolis(cost: Any, rate: Any, bits: Any) -> Any:
    """Flips about twice as often. Were free flips certain, a ring's domain walls would never meet."""
    odds = _exp2(convert(max(cost, 0), np.float32) * rate)
    return convert(bits | 1, np.float32) * odds < _EAGERNESS * 2.0**32


@inline
def observe_nothing(context: Any, state: Any, energy: Any, pack: int) -> None:
    pass


@functools.cache
def sweep_kernel(
    rule: Any, sum_type: Any, observe: Any, tracks_best: bool = False, tracks_updates: bool = False
) -> Any:
    """The kernel `sweep(graph, state, replicas, team, best, context, sweeps)`.

    After each sweep of a pack it calls `observe(context, state, energy, pack)`, with the energy as
    lanes. With `tracks_best` it keeps in `best` the lowest state after any sweep or, with
    `tracks_updates`, which needs a team of one, after any update.
    """

    def sweep(
        pack: int,
        graph: Graph,
        state: Any,
        replicas: Any,
        team: Team,
        best: Any,
        context: Any,
        sweeps: int,
    ) -> None:
        energies, betas, streams = replicas
        stream, energy = _short_streams(streams, pack), load(energies, pack, SPINS)
        if tracks_best:
            record, clock = load(best.energy, pack, SPINS), best.clock[pack, 0, 0]
        for number in range(sweeps):
            beta = load(betas, pack, SPINS)
            if tracks_best:
                beta = _anneal_beta(best, clock + number, beta)
            rate, own_stream = _rate(graph, beta), fork_stream(stream)
            rise = lowest = like(convert(rate, sum_type), 0)
            lowest_at, start = like(convert(rate, np.int32), -1), 0
            for phase in range(len(team.phase_ends)):
                index, end = start + get_member_index(), team.phase_ends[phase]
                while index < end:  # a range with a step divides first, which is slow on a GPU
                    field = _field(graph, state, pack, index)
                    at = (pack, graph.sites[np.uintp(index)])
                    old = load(state, at, SPINS)
                    cost = select(old < 0, 0 - field, field)
                    bits, own_stream = short_random_bits(own_stream)
                    flips = rule(cost, rate, bits)
                    store(state, at, select(flips, 0 - old, old))
                    rise = like(rise, rise + convert(select(flips, cost, 0), sum_type))
                    if tracks_updates:
                        store(best.previous, index, old)
                        lowest_at = select(rise < lowest, index, lowest_at)
                        lowest = min(lowest, rise)
                    index += get_team_size()
                synchronize_team()
                start = end
            stream, rise = join_stream(stream, own_stream), sum_over_team(rise)
            if tracks_best:
                if not tracks_updates:
                    lowest = rise
                reached = energy + convert(lowest, np.float64) * (2 * graph.unit)
                record = _keep_best(graph, state, pack, best, record, reached, lowest_at)
            energy += convert(rise, np.float64) * (2 * graph.unit)
            observe(context, state, energy, pack)
        if get_member_index() == 0:
            store(energies, pack, energy)
            _store_short_streams(streams, pack, stream)
            if tracks_best:
                store(best.energy, pack, record)
                store(best.clock, pack, like(record, clock + sweeps))

    return pack_step(sweep)


@inline
def _anneal_beta(best: Search, time: float, beta: Any) -> Any:
    """The betas of sweep `time` of a search, whose epochs each begin with a fresh anneal.

    A ladder alone can hold one deep valley for ever; annealing alone never refines. Epochs grow,
    so that every length of either is tried.
    """
    length = _FIRST_EPOCH
    while time >= length:
        time, length = time - length, np.ceil(length * _EPOCH_GROWTH)
    progress = time / (length * _ANNEALED_SHARE)
    if progress >= 1.0 or best.hottest == 0.0:
        return beta
    # Most of the time goes where the spins freeze, and the end is a quench.
    return like(
        beta, best.hottest * (best.coldest / best.hottest) ** (0.65 * progress + 0.35 * progress**6)
    )


@inline
def _keep_best(
    graph: Graph, state: Any, pack: int, best: Search, record: Any, reached: Any, reached_at: Any
) -> Any:
    """Returns the new record. The state of energy `reached` had the new spins up to `reached_at`."""
    better = reached < record
    if mask_bits(better):
        for index in range(get_member_index(), len(graph.sites), get_team_size()):
            at = (pack, graph.sites[index])
            spins = load(state, at, SPINS)
            if len(best.previous):
                spins = select(reached_at >= index, spins, load(best.previous, index, SPINS))
            store(best.state, at, select(better, spins, load(best.state, at, SPINS)))
    synchronize_team()
    return min(record, reached)

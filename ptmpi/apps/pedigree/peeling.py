"""The kernel: block Gibbs sampling of genotypes by peeling, with replicas as lanes.

A birth that Mendel forbids has, in place of zero, the child's `slack` times (1 - beta)^2.
The energy is the number of such births.
"""

from typing import Any, NamedTuple

import numpy as np

from ptmpi.apps.pedigree.genetics import GENOTYPES
from ptmpi.apps.pedigree.program import SAFE_PRODUCT, TRIO_STRIDES, Program
from ptmpi.kernels.compiler import helper, inline, kernel
from ptmpi.kernels.gathering import gather
from ptmpi.kernels.lanes import PACK, add, convert, like, load, mask_bits, select, store
from ptmpi.kernels.streams import load_streams, store_streams, uniform

STEPS, BROKEN_STEPS = range(2)  # rows of the counts; a broken step began with a forbidden birth
_WHOLE_EVERY = 16  # steps; whole families are exact at once, and need not hold up the others
_ESCAPE = 1e-30  # stands in for zero until a replica at beta = 1 has found a solution
_TINY = 1e-300
_KINDS = len(GENOTYPES)


class Workspace(NamedTuple):
    rows: np.ndarray  # (row, lane)
    picks: np.ndarray  # (clique, lane): the row of its table that the later people have chosen
    lanes: np.ndarray  # 0, 1, 2, ...


@inline
def _trio_place(parents: Any, state: Any, pack: int, child: int, strides: Any) -> Any:
    """Where the trio's genotypes lie in `inheritance`."""
    return (
        convert(load(state, (pack, child), PACK), np.int64) * strides[0]
        + convert(load(state, (pack, parents[child, 0]), PACK), np.int64) * strides[1]
        + convert(load(state, (pack, parents[child, 1]), PACK), np.int64) * strides[2]
    )


@inline
def _total(rows: Any, first: int, count: int) -> Any:
    total = load(rows, first, PACK)
    for row in range(first + 1, first + count):
        total += load(rows, row, PACK)
    return total


@inline
def _normalise(rows: Any, first: int, count: int) -> None:
    unit = 1.0 / max(_total(rows, first, count), _TINY)
    for row in range(first, first + count):
        store(rows, row, load(rows, row, PACK) * unit)


@helper
def _collect(
    program: Program, slack: Any, block: Any, state: Any, pack: int, ease: Any, rows: Any
) -> None:
    """Fill the block's tables and messages, given everyone outside it."""
    maps, cliques, factors = program.maps, program.cliques, program.factors
    parents, inheritance = program.parents, program.inheritance
    for number in range(block.first, block.end):
        clique = cliques[number]
        table, choices, entries = clique.table, clique.choices, clique.rows * clique.choices
        for k in range(clique.end - clique.first):
            factor, source = factors[clique.first + k], 0
            if factor.source >= 0:
                source = cliques[factor.source].message
            else:
                strides = factor.child_stride, factor.father_stride, factor.mother_stride
                fixed = _trio_place(parents, state, pack, factor.child, strides)
                forbidden, first = ease * slack[factor.child], factor.chances
                for row in range(factor.count):
                    chance = gather(inheritance, fixed + np.int64(maps[np.uintp(first + row)]))
                    store(rows, row, select(chance > 0.0, chance, forbidden))
            first = factor.map
            for entry in range(entries):
                value = load(rows, source + maps[np.uintp(first + entry)], PACK)
                store(rows, table + entry, value * load(rows, table + entry, PACK) if k else value)
            if k % SAFE_PRODUCT == SAFE_PRODUCT - 1:
                _normalise(rows, table, entries)
        for row in range(clique.rows):
            store(rows, clique.message + row, _total(rows, table + row * choices, choices))
        _normalise(rows, clique.message, clique.rows)


@helper
def _draw(
    program: Program, block: Any, state: Any, streams: Any, pack: int, work: Workspace
) -> None:
    """Draw the block's genotypes from its tables, the last person first."""
    (rows, picks, lanes), stream = work, load_streams(streams, pack)
    maps = program.maps
    cliques = program.cliques
    factors = program.factors
    genotypes = program.genotypes
    lane = load(lanes, 0, PACK)
    for number in range(block.end - 1, block.first - 1, -1):
        clique = cliques[number]
        entry = load(picks, number - block.first, PACK) * (clique.choices * (clique.rows > 1))
        u, stream = uniform(stream)
        total = like(u, 0.0)
        for choice in range(clique.choices):
            total += gather(rows, (entry + (clique.table + choice)) * PACK + lane)
            store(rows, choice, total)
        genotype = like(entry, genotypes[clique.person, 0])
        for choice in range(1, clique.choices):
            beyond = load(rows, choice - 1, PACK) <= u * total
            entry = select(beyond, entry + 1, entry)
            genotype = select(beyond, genotypes[clique.person, choice], genotype)
        store(state, (pack, clique.person), convert(genotype, np.int8))
        for k in range(clique.first, clique.end):
            if factors[k].source >= 0:
                row = convert(gather(maps, entry + factors[k].map), np.int64)
                store(picks, factors[k].source - block.first, row)
    store_streams(streams, pack, stream)


@helper
def _tally(program: Program, block: Any, sums: Any, pack: int, rows: Any) -> None:
    """Add each person's probabilities, given everyone outside the block (Rao-Blackwell).

    Each message is replaced by the probabilities of its rows, and each table by its entries'.
    """
    maps = program.maps
    cliques = program.cliques
    factors = program.factors
    genotypes = program.genotypes
    zero = like(load(rows, 0, PACK), 0.0)
    for number in range(block.end - 1, block.first - 1, -1):
        clique = cliques[number]
        table, choices = clique.table, clique.choices
        for row in range(clique.rows):
            first = table + row * choices
            unit = load(rows, clique.message + row, PACK) / max(_total(rows, first, choices), _TINY)
            for choice in range(choices):
                chance = load(rows, first + choice, PACK) * unit
                store(rows, first + choice, chance)
                add(sums, (pack, clique.person * _KINDS + genotypes[clique.person, choice]), chance)
        for k in range(clique.first, clique.end):
            if factors[k].source >= 0:
                earlier, first = cliques[factors[k].source], factors[k].map
                for row in range(earlier.rows):
                    store(rows, earlier.message + row, zero)
                for entry in range(clique.rows * choices):
                    row = earlier.message + maps[np.uintp(first + entry)]
                    add(rows, row, load(rows, table + entry, PACK))


@kernel
def count_forbidden(program: Program, state: Any, energy: Any, first: int, end: int) -> None:
    for pack in range(first, end):
        count = like(load(energy, pack, PACK), 0.0)
        for child in range(len(program.parents)):
            place = _trio_place(program.parents, state, pack, child, TRIO_STRIDES)
            count += select(gather(program.inheritance, place) > 0.0, 0.0, 1.0)
        store(energy, pack, count)


@kernel
def sweep(program: Program, slack: Any, replicas: Any, work: Workspace, steps: int) -> None:
    """Draw each block in turn, `steps` times. Only packs with a lane at beta = 1 need the sums."""
    state, energy, beta, streams, sums, counts = replicas
    end = len(program.blocks)
    for pack in range(len(state)):
        heat = 1.0 - load(beta, pack, PACK)
        for _ in range(steps):
            broken = load(energy, pack, PACK) > 0.0
            ease = max(heat * heat, select(broken, _ESCAPE, 0.0))
            skip = program.whole_blocks < end and counts[pack, STEPS, 0] % _WHOLE_EVERY > 0
            for number in range(program.whole_blocks if skip else 0, end):
                block = program.blocks[number]
                _collect(program, slack, block, state, pack, ease, work.rows)
                _draw(program, block, state, streams, pack, work)
                if mask_bits(heat == 0.0):
                    _tally(program, block, sums, pack, work.rows)
            count_forbidden(program, state, energy, pack, pack + 1)
            add(counts, (pack, STEPS), like(heat, 1.0))
            add(counts, (pack, BROKEN_STEPS), select(broken, 1.0, 0.0))

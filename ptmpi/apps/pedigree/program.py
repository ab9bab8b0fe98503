"""Blocks as the flat arrays that the peeling kernel follows.

Each person of a block has a clique: a table over them, whose genotype varies fastest, and over
the later people they are linked to. It is a product of trios' chances and of earlier cliques'
messages; its own message is its sum over the person. Tables and messages are rows of a workspace.
"""

import functools
import math
import random
from typing import Any, NamedTuple

import numpy as np

from ptmpi.apps.pedigree.genetics import GENOTYPES, STRANGER, members
from ptmpi.apps.pedigree.people import People

SCRATCH_ROWS = len(GENOTYPES) ** 3  # the first rows of the workspace hold one trio's chances
TRIO_STRIDES = (1, (STRANGER + 1) * len(GENOTYPES), len(GENOTYPES))  # child, father, mother
SAFE_PRODUCT = 8  # factors that may be multiplied before a table must be scaled back up


def _record(*names: str) -> np.dtype:
    return np.dtype([(name, np.int64) for name in names])


_BLOCK = _record("first", "end")
_CLIQUE = _record("person", "choices", "table", "message", "rows", "first", "end")
# `source` is an earlier clique, or -1 for the trio of `child`, whose `count` chances lie at the
# places from `chances` on in `maps`, plus a stride times the genotype of each one who is fixed.
# From `map` on, `maps` holds the row of the factor that each entry of the table takes.
_FACTOR = _record(
    "source", "map", "child", "chances", "count", "child_stride", "father_stride", "mother_stride"
)


class Program(NamedTuple):
    blocks: np.ndarray  # whole families first
    whole_blocks: int
    cliques: np.ndarray
    factors: np.ndarray
    maps: np.ndarray
    genotypes: np.ndarray  # (person, choice), with a last row for the stranger
    parents: np.ndarray
    inheritance: np.ndarray


def workspace_shape(program: Program) -> tuple[int, int]:
    """The rows and the cliques of the largest block."""
    cliques, blocks = program.cliques, program.blocks
    rows = (cliques["message"] + cliques["rows"]).max(initial=SCRATCH_ROWS)
    return int(rows), int((blocks["end"] - blocks["first"]).max(initial=1))


class ProgramWriter:
    def __init__(self, people: People, domains: list[int], inheritance: np.ndarray) -> None:
        self.parents, self.inheritance = np.array(people.parents), inheritance
        self.choices = list(map(members, domains))
        self.sizes = list(map(len, self.choices))
        self.trios = [(child, *couple) for child, couple in enumerate(people.parents)]
        self.trios_of: list[list[int]] = [[] for _ in domains]
        for child, trio in enumerate(self.trios):
            for person in trio:
                self.trios_of[person].append(child)
        self.blocks: list[tuple[int, ...]] = []
        self.cliques: list[tuple[int, ...]] = []
        self.factors: list[tuple[int, ...]] = []
        self.maps: list[np.ndarray] = []
        self._mapped = 0
        self._sums = functools.cache(self._add_sums)
        self._projection = functools.cache(self._add_projection)

    def program(self, whole: list[list[int]], partial: list[list[int]]) -> Program:
        """May be called again when there are more partial blocks."""
        for order in (whole + partial)[len(self.blocks) :]:
            self._add_block(order)
        return Program(
            np.array(self.blocks, _BLOCK),
            len(whole),
            np.array(self.cliques, _CLIQUE),
            np.array(self.factors, _FACTOR),
            np.concatenate([np.zeros(0, np.uint32), *self.maps]),
            np.array([(choices * len(GENOTYPES))[: len(GENOTYPES)] for choices in self.choices]),
            self.parents,
            self.inheritance,
        )

    def _add_block(self, order: list[int]) -> None:
        time = {person: place for place, person in enumerate(order)}
        inbox: dict[int, list[Any]] = {person: [] for person in order}  # (people, source, child)
        for child in sorted({child for person in order for child in self.trios_of[person]}):
            inside = [person for person in self.trios[child] if person in time]
            inbox[min(inside, key=time.__getitem__)].append((inside, -1, child))
        first, row = len(self.cliques), SCRATCH_ROWS
        for person in order:
            factors, begin = inbox.pop(person), len(self.factors)
            if len(factors) > SAFE_PRODUCT:
                # A long run of children of one type would round a parent's true genotype to zero.
                random.Random(0).shuffle(factors)
            scope = sorted({p for f in factors for p in f[0]}, key=time.__getitem__, reverse=True)
            shape = tuple([self.sizes[p] for p in scope])
            for inside, source, child in factors:
                places = self._projection(shape, tuple(map(scope.index, inside)))
                trio = self._trio(child, inside) if source < 0 else (0,) * 6
                self.factors.append((source, places, *trio))
            if later := scope[:-1]:
                inbox[later[-1]].append((later, len(self.cliques), -1))
            entries, rows = math.prod(shape), math.prod(shape[:-1])
            self.cliques.append(
                (person, shape[-1], row, row + entries, rows, begin, len(self.factors))
            )
            row += entries + rows
        self.blocks.append((first, len(self.cliques)))

    def _trio(self, child: int, inside: list[int]) -> tuple[int, ...]:
        pairs = list(zip(self.trios[child], TRIO_STRIDES, strict=True))
        axes = tuple([(self.choices[p], stride) for p, stride in pairs if p in inside])
        fixed = [0 if p in inside else stride for p, stride in pairs]
        return child, self._sums(axes), math.prod([self.sizes[p] for p in inside]), *fixed

    def _add_projection(self, shape: tuple[int, ...], kept: tuple[int, ...]) -> int:
        strides = {axis: math.prod(shape[k] for k in kept[n + 1 :]) for n, axis in enumerate(kept)}
        return self._add_sums(tuple((range(n), strides.get(k, 0)) for k, n in enumerate(shape)))

    def _add_sums(self, axes: tuple[tuple[Any, int], ...]) -> int:
        """Put in `maps` each sum of a value times the stride for each axis. Returns their place."""
        sums = functools.reduce(np.add.outer, [np.multiply(*axis) for axis in axes])
        self.maps.append(sums.astype(np.uint32).ravel())
        self._mapped += sums.size
        return self._mapped - sums.size

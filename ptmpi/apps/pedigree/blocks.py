"""Choosing blocks: sets of people whose genotypes can be drawn together, exactly, by peeling.

Peeling sums out one person at a time, with a table over that person and all who are then linked
to them. Where loops would make a table too large, some people are left out and held fixed.
"""

import collections
import heapq
import math
import random
from collections.abc import Iterable, Mapping
from typing import Any

from ptmpi.apps.pedigree.elimination import Constraints
from ptmpi.apps.pedigree.people import nearest_first

Graph = dict[int, set[int]]

_TRIO = 6**3  # the largest table that a family with no loops needs
_WIDE_BLOCKS = 3
_MARGIN = 40  # relatives that a local block takes in round its group


class Blocks:
    """Each block lists its people in the order of peeling. Nobody with one genotype left is in any."""

    def __init__(self, constraints: Constraints, domains: list[int], table_size: int) -> None:
        self.whole: list[list[int]] = []  # families that are peeled in one piece
        self.tangled: list[int] = []  # the people of the other families
        self.partial: list[list[int]] = []  # which these cover between them
        self.locked: set[int] = set()  # they can only change together, but no block holds them
        self._sizes, self._table_size = [domain.bit_count() for domain in domains], table_size
        self._blocks_of: dict[int, set[int]] = collections.defaultdict(set)
        trios = ((child, *couple) for child, couple in enumerate(constraints.people.parents))
        self._graph = _linking(trios, self._sizes)
        for family in _connected(self._graph):
            self._sort(family)
        self._graph = self._among(self.tangled)
        self._add_wide_blocks()
        couples = [couple for couple in constraints.children if self._graph.keys() & couple]
        tied = (couple for couple in couples if constraints.is_locked(couple, domains))
        for group in _connected(_linking(tied, self._sizes)):
            self.locked.update(() if self._hold(group) else group)
        for couple in couples:
            self._hold([p for p in (*couple, *constraints.children[couple]) if p in self._graph])
        for person in self.tangled:
            self._hold([person])

    def free(self, slow: list[int], frozen: set[int]) -> None:
        """Give a block of their own to each group of relatives who were seen to change slowly."""
        for group in _connected(self._among(slow)):
            self.locked.update(() if self._add_local_block(group) else frozen.intersection(group))

    def _among(self, people: list[int]) -> Graph:
        inside = set(people)
        return {person: self._graph[person] & inside for person in people}

    def _sort(self, family: list[int]) -> None:
        # A whole family needs few steps, so it may have a few far larger tables.
        largest = self._table_size * min(self._table_size, 216)
        order, entries = _peel(self._among(family), self._sizes, largest, {})
        if len(order) == len(family) and entries <= 4 * largest + _TRIO * len(family):
            self.whole.append(order)
        else:
            self.tangled += family

    def _add(self, block: list[int]) -> None:
        for person in block:
            self._blocks_of[person].add(len(self.partial))
        self.partial.append(block)

    def _add_wide_blocks(self) -> None:
        """Each leaves out people with many links, and spares those whom the others left out."""
        generator = random.Random(0)
        for _ in range(_WIDE_BLOCKS if self.tangled else 0):
            worth = {
                person: (-len(self._blocks_of[person]), (1 + generator.random()) / len(links))
                for person, links in self._graph.items()
            }
            self._add(_peel(self._graph, self._sizes, self._table_size, worth)[0])

    def _hold(self, group: list[int]) -> bool:
        held = set.intersection(*(self._blocks_of[person] for person in group))
        return bool(held) or self._add_local_block(group)

    def _add_local_block(self, group: list[int]) -> bool:
        """Returns whether all of `group` fit in one."""
        # A parent of hundreds costs as much without them, so take them all in at once.
        busiest = max(len(self._graph[person]) for person in group)
        near = nearest_first(group, self._graph, len(group) + max(2 * busiest, _MARGIN))
        worth = {person: -place for place, person in enumerate(near)}
        block = _peel(self._among(near), self._sizes, self._table_size, worth)[0]
        if fits := set(group) <= set(block):
            self._add(block)
        return fits


def _linking(groups: Iterable[tuple[int, ...]], sizes: list[int]) -> Graph:
    graph: Graph = {}
    for group in groups:
        uncertain = {person for person in group if sizes[person] > 1}
        for person in uncertain:
            graph.setdefault(person, set()).update(uncertain - {person})
    return graph


def _connected(graph: Graph) -> list[list[int]]:
    groups: list[list[int]] = []
    seen: set[int] = set()
    for person in graph:
        if person not in seen:
            groups.append(sorted(nearest_first([person], graph)))
            seen.update(groups[-1])
    return groups


def _peel(
    graph: Graph, sizes: list[int], table_size: int, worth: Mapping[int, Any]
) -> tuple[list[int], int]:
    """An order, fewest links first, and the entries of its tables at most.

    When every table left is too large, the person of least `worth` is left out; with no `worth`
    the order ends there.
    """
    links = {person: set(others) for person, others in graph.items()}
    most_links, spare = math.log2(table_size), sorted(worth, key=worth.__getitem__, reverse=True)
    ready: list[tuple[int, int, int]] = []
    order: list[int] = []
    entries = 0

    def cost(person: int) -> tuple[int, int, int] | None:
        others = links[person]
        if len(others) > most_links:
            return None
        size = sizes[person] * math.prod([sizes[other] for other in others])
        return (len(others), size, person) if size <= table_size or not others else None

    touched: Iterable[int] = graph
    while True:
        for found in filter(None, map(cost, touched)):
            heapq.heappush(ready, found)
        while ready and not (ready[0][2] in links and cost(ready[0][2]) == ready[0]):
            heapq.heappop(ready)
        while spare and spare[-1] not in links:
            spare.pop()
        if not (ready or spare):
            return order, entries
        person = ready[0][2] if ready else spare[-1]
        touched = others = links.pop(person)
        for other in others:
            links[other].discard(person)
            if ready:
                links[other] |= others - {other}
        if ready:
            order.append(person)
            entries += heapq.heappop(ready)[1]

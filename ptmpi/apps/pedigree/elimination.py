"""Ruling out genotypes by logic alone, and explaining a pedigree that has no solution."""

import bisect
import collections
import functools
from collections.abc import Iterable

import numpy as np

from ptmpi.apps.pedigree.genetics import ALLOWED, GENOTYPES, STRANGER, members
from ptmpi.apps.pedigree.people import People, nearest_first
from ptmpi.errors import InputError, listed

_LEAST_BINDING = [GENOTYPES.index(name) for name in ("AO", "BO", "AB", "OO", "AA", "BB")]
_RESTARTS = 30
_MOST_CONFLICTS = 3  # that one message explains

Couple = tuple[int, int]


class Constraints:
    """Mendel's rules on each couple and their children. `domains` hold each person's genotypes."""

    def __init__(self, people: People, inheritance: np.ndarray) -> None:
        self.people = people
        self._offspring = ((inheritance > 0) @ (1 << np.arange(len(GENOTYPES)))).tolist()
        self._existing = self._offspring[STRANGER][STRANGER]
        self._pairs = functools.cache(self._allowed_pairs)
        self.children: dict[Couple, list[int]] = {}
        for child, couple in enumerate(people.parents):
            if min(couple) < people.stranger:
                self.children.setdefault(couple, []).append(child)
        self._couples: dict[int, list[Couple]] = collections.defaultdict(list)
        for couple, children in self.children.items():
            for person in {*couple, *children} - {people.stranger}:
                self._couples[person].append(couple)
        self._parents = dict(enumerate(people.parents))
        self._blame: dict[int, int] = collections.defaultdict(int)  # dead ends that each was in

    def domains(self) -> list[int]:
        """Each person's genotypes that no nuclear family rules out, and last the stranger's."""
        typed = [person for person, observed in enumerate(self.people.observed) if observed]
        conflicts: list[list[int]] = []
        while len(conflicts) < _MOST_CONFLICTS and not self._is_possible(typed):
            conflicts.append(self._conflict(typed))
            typed = sorted(set(typed) - set(conflicts[-1]))
        if conflicts:
            raise InputError(self._explained(conflicts))
        return self._narrowed(typed) or []

    def is_locked(self, couple: Couple, domains: list[int]) -> bool:
        """Whether the two have solutions that cannot be reached by changing one at a time."""
        pairs = self._family_pairs(couple, domains)[0]
        links = {
            n: [k for k, other in enumerate(pairs) if other[0] == pair[0] or other[1] == pair[1]]
            for n, pair in enumerate(pairs if len(pairs) < 27 else ())  # more must be connected
        }
        return bool(links) and len(nearest_first([0], links)) < len(pairs)

    def _allowed_pairs(
        self, fathers: int, mothers: int, children: frozenset[int]
    ) -> tuple[list[Couple], int, int, int]:
        """The parents' genotypes that suit all children; and what is left to each of the three."""
        pairs = [
            (f, m)
            for f in members(fathers)
            for m in members(mothers)
            if all(self._offspring[f][m] & child for child in children)
        ]
        fathers = mothers = offspring = 0
        for f, m in pairs:
            fathers, mothers = fathers | 1 << f, mothers | 1 << m
            offspring |= self._offspring[f][m]
        return pairs, fathers, mothers, offspring

    def _family_pairs(
        self, couple: Couple, domains: list[int]
    ) -> tuple[list[Couple], int, int, int]:
        children = frozenset([domains[child] for child in self.children[couple]])
        return self._pairs(domains[couple[0]], domains[couple[1]], children)

    def _propagate(self, domains: list[int], changed: Iterable[int], trail: list[Couple]) -> bool:
        """Genotype elimination. Notes (person, old domain) in `trail`, and fails at a dead end."""
        waiting = {couple: None for person in changed for couple in self._couples[person]}
        while waiting:
            couple = waiting.popitem()[0]
            pairs, fathers, mothers, offspring = self._family_pairs(couple, domains)
            children = self.children[couple]
            if not pairs:
                for person in (*couple, *children):
                    self._blame[person] += person != self.people.stranger
                return False
            limits = [fathers, mothers] + [offspring] * len(children)
            for person, limit in zip((*couple, *children), limits, strict=True):
                if domains[person] & ~limit:
                    trail.append((person, domains[person]))
                    domains[person] &= limit
                    waiting.update(dict.fromkeys(self._couples[person]))
            waiting.pop(couple, None)
        return True

    def _narrowed(self, typed: list[int]) -> list[int] | None:
        domains = [self._existing] * self.people.stranger + [1 << STRANGER]
        for person in typed:
            domains[person] &= ALLOWED[self.people.observed[person]]
            if not domains[person]:
                self._blame[person] += 1
                return None
        return domains if self._propagate(domains, typed, []) else None

    def _is_possible(self, typed: list[int]) -> bool:
        """Elimination misses conflicts round loops, so search, restarting at the dead ends.

        A search that never ends counts as a yes: the run then warns if it finds no solution.
        """
        self._blame.clear()
        if (domains := self._narrowed(typed)) is None:
            return False
        ancestors = nearest_first(
            {p for child in typed for p in self._parents[child]}, self._parents
        )
        for restart in range(_RESTARTS):
            ancestors.sort(key=self._blame.__getitem__, reverse=True)
            verdict = self._search(list(domains), ancestors, int(30 * 1.25**restart))
            if verdict is not None:
                return verdict
        return True

    def _search(self, domains: list[int], order: list[int], patience: int) -> bool | None:
        """Backtracking; None once it has had to take back `patience` choices."""
        trail: list[Couple] = []
        choices: list[tuple[int, int, int]] = []  # place in the order, genotype, length of trail
        place = 0
        while place < len(order):
            person = order[place]
            if domains[person].bit_count() == 1:
                place += 1
                continue
            chosen = next(1 << g for g in _LEAST_BINDING if domains[person] >> g & 1)
            choices.append((place, chosen, len(trail)))
            while True:
                trail.append((person, domains[person]))
                domains[person] &= chosen
                if self._propagate(domains, [person], trail):
                    break
                if not choices:
                    return False
                place, refuted, length = choices.pop()
                if (patience := patience - (chosen < 0)) < 0:
                    return None
                person, chosen = order[place], ~refuted
                while len(trail) > length:
                    undone, domains[undone] = trail.pop()
        return True

    def _conflict(self, typed: list[int]) -> list[int]:
        """Typed people who cannot all be right, though without any one of them the rest can."""
        relatives = {
            person: [
                other for couple in couples for other in (*couple, *self.children[couple][:50])
            ]
            for person, couples in self._couples.items()
        }
        near = nearest_first([max(self._blame, key=self._blame.__getitem__)], relatives)
        distance = {person: place for place, person in enumerate(near)}
        suspects = sorted(typed, key=lambda person: distance.get(person, len(near)))
        culprits: list[int] = []

        def clash(count: int) -> bool:
            return not self._is_possible(culprits + suspects[:count])

        while suspects and not clash(0):
            enough = 1
            while enough < len(suspects) and not clash(enough):
                enough *= 2
            count = bisect.bisect_left(range(min(enough, len(suspects))), True, 1, key=clash)
            culprits.append(suspects[count - 1])
            del suspects[count - 1 :]
        return sorted(culprits)

    def _explained(self, conflicts: list[list[int]]) -> str:
        people = self.people

        def introduced(person: int) -> str:
            parents = [people.labels[p] for p in people.parents[person] if p != people.stranger]
            descent = f", child of {' and '.join(parents)}" if parents else ""
            return f"{people.labels[person]} ({people.observed[person]}{descent})"

        sentences = [
            f"{introduced(conflict[0])} needs an allele whose frequency is 0."
            if len(conflict) == 1
            else f"These blood types cannot all be right: {listed(list(map(introduced, conflict)))}."
            for conflict in conflicts
        ]
        remedy = "Correct a blood type or a parent, or leave a doubtful one blank"
        if min(map(len, conflicts)) == 1:
            remedy += ", or change --frequencies"
        return f"the pedigree is impossible. {' '.join(sentences)} {remedy}."

"""People and their parents, checked to be a pedigree."""

import collections
import graphlib
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ptmpi.apps.text_file import is_blank
from ptmpi.errors import InputError, listed

MOST_PEOPLE = 50_000


class Entry(NamedTuple):
    """One person as the user wrote them."""

    place: str  # such as "line 3"
    family: str  # within which the three names hold
    name: str
    father: str
    mother: str
    observed: str  # a key of `genetics.ALLOWED`


class People(NamedTuple):
    """A missing parent is the stranger, whose number is one past the last person's."""

    labels: list[str]
    parents: list[tuple[int, int]]
    observed: list[str]

    @property
    def stranger(self) -> int:
        return len(self.labels)


def nearest_first(
    first: Iterable[int], neighbours: Mapping[int, Iterable[int]], most: int = MOST_PEOPLE + 1
) -> list[int]:
    """`first`, and those who can be reached from there."""
    found = list(first)
    seen = set(found)
    for person in found:
        for other in neighbours.get(person, ()):
            if other not in seen:
                if len(found) >= most:
                    return found
                seen.add(other)
                found.append(other)
    return found


def linked_people(entries: list[Entry], source: str) -> People:
    if not 0 < len(entries) <= MOST_PEOPLE:
        raise InputError(
            f"{source} holds {len(entries):,} people, and a run takes 1 to {MOST_PEOPLE:,}. "
            "Give a row for each person; unrelated families can go in separate runs."
        )
    numbers: dict[tuple[str, str], int] = {}
    for number, entry in enumerate(entries):
        if (first := numbers.setdefault((entry.family, entry.name), number)) != number:
            raise InputError(
                f"{source}, {entry.place}: the id {entry.name} is repeated from "
                f"{entries[first].place}. Give each person one row and an id of their own."
            )
    labels = [entry.name for entry in entries]
    if len(set(labels)) < len(labels):
        labels = [f"{entry.family}:{entry.name}" for entry in entries]
    if len(set(labels)) < len(labels):
        label = collections.Counter(labels).most_common(1)[0][0]
        raise InputError(f"{source}: two people would both be called {label}. Rename one.")
    parents = [_parents(entry, numbers, source) for entry in entries]
    people = People(labels, parents, [entry.observed for entry in entries])
    _require_no_cycle(people, source)
    return people


def _parents(entry: Entry, numbers: dict[tuple[str, str], int], source: str) -> tuple[int, int]:
    def number(role: str, name: str) -> int:
        plain = re.sub(r"^(\d+)\.0+$", r"\1", name)  # a column with blanks is saved as floats
        for spelling in (name, plain):
            if (entry.family, spelling) in numbers:
                return numbers[entry.family, spelling]
        if is_blank(name) or plain == "0":
            return len(numbers)
        raise InputError(
            f"{source}, {entry.place}: {entry.name}'s {role} {name} has no row"
            f"{entry.family and f' in family {entry.family}'}. Spell the id as in their row, "
            "or add one with the unknowns left blank."
        )

    father, mother = number("father", entry.father), number("mother", entry.mother)
    if father == mother < len(numbers):
        raise InputError(
            f"{source}, {entry.place}: {entry.father} is both father and mother of {entry.name}. "
            "Correct one, or leave it blank."
        )
    return father, mother


def _require_no_cycle(people: People, source: str) -> None:
    try:
        graphlib.TopologicalSorter(dict(enumerate(people.parents))).prepare()
    except graphlib.CycleError as error:
        line = [people.labels[person] for person in error.args[1]]
        raise InputError(
            f"{source}: {line[0]} is their own ancestor ({listed(line, ', parent of ')}). "
            "Correct one of these parents."
        ) from None

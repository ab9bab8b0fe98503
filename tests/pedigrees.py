"""Pedigrees to test on, and exact answers that share no code with ptmpi."""

import itertools

import numpy as np

FREQUENCIES = {"A": 0.3, "B": 0.1, "O": 0.6}
GENOTYPES = ["AA", "AO", "AB", "BB", "BO", "OO"]
TWO_SOLUTIONS = [
    ("dad", "", "", ""),
    ("mum", "", "", ""),
    ("one", "dad", "mum", "AB"),
    ("two", "dad", "mum", "O"),
]
WITH_HALF_SIBLING = [*TWO_SOLUTIONS, ("other", "", "", ""), ("half", "dad", "other", "A")]


def blood_type(genotype):
    return "".join(sorted(set(genotype) - {"O"})) or "O"


def population(generator, size, width, typed=0.6, children=3):
    """Generations of `width` who mate at random, which makes loops of every length."""
    alleles, shares = list(FREQUENCIES), list(FREQUENCIES.values())
    genes = [generator.choice(alleles, 2, p=shares) for _ in range(min(width, size))]
    parents = [("", "")] * len(genes)
    while len(genes) < size:
        elders = np.arange(len(genes) - width, len(genes))
        end = min(len(genes) + width, size)
        while len(genes) < end:
            couple = generator.choice(elders[::2]), generator.choice(elders[1::2])
            for _ in range(min(generator.integers(1, 2 * children), end - len(genes))):
                genes.append([genes[parent][generator.integers(2)] for parent in couple])
                parents.append(tuple(f"p{parent}" for parent in couple))
    types = [blood_type(pair) if generator.random() < typed else "" for pair in genes]
    return [(f"p{n}", *parents[n], types[n]) for n in range(size)]


def locked_village(couples):
    """Every man has an AB and an O child by every woman: all men are AO and all women BO, or the reverse."""
    men, women = ([f"{sex}{n}" for n in range(couples)] for sex in "mw")
    children = itertools.product(men, women, ["AB", "O"])
    return [(name, "", "", "") for name in men + women] + [
        (f"{man}{woman}{kind}", man, woman, kind) for man, woman, kind in children
    ]


def renamed(rows, prefix):
    return [(*(name and prefix + name for name in row[:3]), row[3]) for row in rows]


def solutions(rows, frequencies=FREQUENCIES):
    """Every assignment of genotypes (solution, person) with its probability. Parents come first."""
    gametes = np.array([[g.count(a) / 2 for a in "ABO"] for g in GENOTYPES])
    places = {row[0]: place for place, row in enumerate(rows)}
    states, weights = np.zeros((1, 0), int), np.ones(1)
    for _, father, mother, observed in rows:
        sperm, egg = (
            gametes[states[:, places[parent]]]
            if parent
            else np.tile([frequencies[a] for a in "ABO"], (len(states), 1))
            for parent in (father, mother)
        )
        chances = np.zeros((len(states), 6))
        for (i, a), (j, b) in itertools.product(enumerate("ABO"), repeat=2):
            if observed in ("", blood_type(a + b)):
                chances[:, GENOTYPES.index("".join(sorted(a + b)))] += sperm[:, i] * egg[:, j]
        old, new = np.nonzero(chances)
        states, weights = np.column_stack([states[old], new]), weights[old] * chances[old, new]
    return states, weights / (weights.sum() or 1)


def exact(rows, frequencies=FREQUENCIES):
    states, weights = solutions(rows, frequencies)
    return np.array([np.bincount(column, weights, 6) for column in states.T])


def as_array(people, rows):
    return np.array([[people[row[0]][genotype] for genotype in GENOTYPES] for row in rows], float)


def with_untyped_parents(rows):
    parents = {name for row in rows for name in row[1:3]}
    return [(*row[:3], "" if row[0] in parents else row[3]) for row in rows]

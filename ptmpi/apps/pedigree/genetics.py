"""The ABO locus: genotypes, what a blood type allows, and inheritance.

A set of genotypes is an integer with a bit for each.
"""

import functools
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ptmpi.errors import InputError

ALLELES = "ABO"
GENOTYPES = ("AA", "AO", "AB", "BB", "BO", "OO")
STRANGER = len(GENOTYPES)  # the genotype of a missing parent, whose alleles follow the frequencies
ANY = (1 << len(GENOTYPES)) - 1
_EXAMPLE = "such as A=0.3,B=0.1,O=0.6"
_RHESUS = re.compile(r"\(?(RH\(?D?\)?)?([-+\u2212\u2013](VE)?|POS(ITIVE)?|NEG(ATIVE)?)\.?\)?$")


def _set_of(*genotypes: str) -> int:
    return sum(1 << GENOTYPES.index(genotype) for genotype in genotypes)


# What may be known of a person: a blood type, a genotype, one allele, or nothing.
ALLOWED = {
    "A": _set_of("AA", "AO"),
    "B": _set_of("BB", "BO"),
    "O": _set_of("OO"),
    **{genotype: _set_of(genotype) for genotype in GENOTYPES},
    **{f"{a}?": _set_of(*(g for g in GENOTYPES if a in g)) for a in ALLELES},
    "": ANY,
}


@functools.cache
def members(genotypes: int) -> tuple[int, ...]:
    return tuple(g for g in range(STRANGER + 1) if genotypes >> g & 1)


def observation(text: str) -> str | None:
    """The key of `ALLOWED` that a blood type such as "a+" stands for, or None if there is none."""
    letters, signed = _RHESUS.subn("", "".join(text.upper().split()))
    if signed and letters == "0":  # with an Rh sign, a zero can only be the letter
        return "O"
    letters = "".join(sorted(re.sub(r"(?<=A)[12]|/", "", letters)))
    return letters if letters in ALLOWED and "?" not in letters else None


def checked_frequencies(given: Any) -> np.ndarray:
    if not isinstance(given, Mapping) or sorted(str(k).upper() for k in given) != list(ALLELES):
        raise InputError(f"--frequencies must give each of the alleles A, B and O, {_EXAMPLE}.")
    shares = {}
    for allele, value in given.items():
        try:
            share = float(value)
        except (TypeError, ValueError):
            share = math.nan
        if not 0 <= share <= 1:
            raise InputError(
                f"--frequencies has {allele}={value}. Give shares from 0 to 1, {_EXAMPLE}."
            )
        shares[allele.upper()] = share
    total = sum(shares.values())
    if abs(total - 1) > 1e-6:
        raise InputError(f"--frequencies must sum to 1, not {total:.7g}. Correct or rescale them.")
    return np.array([shares[allele] / total for allele in ALLELES])


def inheritance(frequencies: np.ndarray) -> np.ndarray:
    """The chance of each genotype as (father, mother, child). Two strangers give Hardy-Weinberg."""
    gametes = np.array([*([g.count(a) / 2 for a in ALLELES] for g in GENOTYPES), frequencies])
    unions = np.array(
        [[[g in (a + b, b + a) for g in GENOTYPES] for b in ALLELES] for a in ALLELES]
    )
    return np.ascontiguousarray(np.einsum("fa,mb,abc->fmc", gametes, gametes, unions))

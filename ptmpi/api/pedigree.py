"""Pedigrees."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ptmpi.api.runs import from_anywhere, start

if TYPE_CHECKING:
    from ptmpi.display.run import Run


def pedigree(
    data: Any, frequencies: Mapping[str, Any], table_size: int = 216, **options: Any
) -> Run:
    """Everyone's ABO genotype probabilities; see `run.people` and `run.people_error`.

    `data` is a CSV or LINKAGE file, a DataFrame, or rows of (id, father, mother, blood_type).
    """
    shares = dict(frequencies) if hasattr(frequencies, "keys") else frequencies
    return start(
        "pedigree", options, data=from_anywhere(data), frequencies=shares, table_size=table_size
    )

"""The draws of one rung as a table, with a column for each recorded number."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ptmpi.store.variables import ENERGY, decode_key, format_labels


def read_columns(
    chains: Mapping[str, Any], rung: int, stride: int = 1, max_columns: float = math.inf
) -> tuple[list[str], np.ndarray]:
    """Return labels and values (draw, column) from `Run.open_chains`, with the energy last.

    Every `stride`-th draw is read, and no more than `max_columns` columns.
    """
    labels: list[str] = []
    columns = []
    for key in [*(key for key in chains if key != ENERGY), ENERGY]:
        if len(labels) >= max_columns:
            break
        values = chains[key].isel(rung=rung, draw=slice(None, None, stride)).values
        labels += format_labels(decode_key(key), values.shape[2:])
        columns.append(values.reshape(math.prod(values.shape[:2]), math.prod(values.shape[2:])))
    column_count = int(min(len(labels), max_columns))
    return labels[:column_count], np.hstack(columns)[:, :column_count]

"""Named parameters, laid side by side in one vector x."""

from collections import Counter

import numpy as np

from ptmpi.errors import InputError
from ptmpi.store.variables import format_labels

Places = dict[str, tuple[slice, tuple[int, ...]]]  # each parameter's rows of x, and its shape


def labels_of(places: Places) -> list[str]:
    labels = [label for name, (_, shape) in places.items() for label in format_labels(name, shape)]
    for label, count in Counter(labels).items():
        if count > 1:
            raise InputError(f"{count} parameters have the label {label}. Rename one.")
    return labels


def by_name(places: Places, state: np.ndarray) -> dict[str, np.ndarray]:
    """Each parameter as (pack, ..., lane)."""
    return {
        name: state[:, rows].reshape(len(state), *shape, state.shape[2])
        for name, (rows, shape) in places.items()
    }


def describe_point(labels: list[str], x: np.ndarray) -> str:
    return ", ".join(f"{label}={value!r}" for label, value in zip(labels, x.tolist(), strict=False))

"""The user's data in the types that Numba compiles, with no mask dropped."""

from typing import Any

import numpy as np

from ptmpi.errors import InputError


def has_masked_values(value: Any) -> bool:
    """Whether converting `value` to an array would replace a masked or missing value by a number.

    NaN in an array of floats is not one: conversion preserves it.
    """
    if isinstance(value, np.ma.MaskedArray):
        return any(np.ma.getmask(value).tobytes()) if value.dtype.names else np.ma.is_masked(value)
    if isinstance(value, list | tuple):
        return any(map(has_masked_values, value))
    if hasattr(value, "null_count"):  # Arrow and Polars columns
        return bool(np.any(value.null_count() if callable(value.null_count) else value.null_count))
    if hasattr(value, "isna") and not isinstance(getattr(value, "dtype", None), np.dtype):
        return bool(np.asarray(value.isna()).any())  # the nullable types of pandas
    return False


def require_unmasked(title: str, value: Any) -> None:
    if has_masked_values(value):
        raise InputError(f"{title} has masked or missing values. Remove or fill them.")


def convert_for_numba(data: Any) -> Any:
    """Return lists as arrays, and a dict or a table as a record, so that data["y"] still works.

    Raises TypeError for masked values, which only Python handles correctly.
    """
    if hasattr(data, "keys") and not hasattr(data, "dtype"):
        keys = data.keys()
        fields = {key: _convert_to_array(data[key]) for key in keys}
        field_types = [(key, values.dtype, values.shape) for key, values in fields.items()]
        record = np.zeros(1, np.dtype(field_types, align=True))
        for key, values in fields.items():
            record[key] = values
        return record[0]
    if type(data) is tuple:
        return tuple(map(convert_for_numba, data))
    if isinstance(data, np.ma.MaskedArray):
        raise TypeError("its data are a masked array")
    if isinstance(data, list) or hasattr(data, "to_numpy"):
        return _convert_to_array(data)
    return data


def _convert_to_array(values: Any) -> np.ndarray:
    if has_masked_values(values):
        raise TypeError("its data have masked or missing values")
    return np.asarray(values)

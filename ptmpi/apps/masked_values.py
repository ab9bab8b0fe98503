"""NumPy's masks, which `np.asarray` discards while it keeps the values beneath them."""

from typing import Any

import numpy as np


def split_mask(source: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of an array-like `source` and its mask, with zeros where it is masked.

    Masked arrays and `np.ma.masked` are also found inside nested lists and tuples.
    """
    if np.ma.isMaskedArray(source):
        return np.asarray(np.ma.filled(source, 0)), np.ma.getmaskarray(source)
    if _contains_mask(source):
        values, masks = zip(*map(split_mask, source), strict=True)
        return np.array(values), np.array(masks)
    array = np.asarray(source)
    return array, np.zeros(array.shape, bool)


def _contains_mask(source: Any) -> bool:
    if not isinstance(source, list | tuple):
        return False
    item_types = set(map(type, source))
    if any(issubclass(item_type, np.ma.MaskedArray) for item_type in item_types):
        return True
    is_nested = any(issubclass(item_type, list | tuple) for item_type in item_types)
    return is_nested and any(map(_contains_mask, source))

"""A step's arguments as a GPU kernel takes them: their types, and their flattened values."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ptmpi.backends.cuda.arrays import DeviceArray


class ArrayType(NamedTuple):
    dtype: str
    ndim: int
    writeable: bool


class TupleType(NamedTuple):
    tuple_class: type
    items: tuple[Any, ...]


def describe_type(value: Any) -> Any:
    """A hashable type that needs no compiler, whose import a cached kernel does not wait for."""
    if isinstance(value, DeviceArray):
        return ArrayType(value.dtype.name, value.ndim, value.writeable)
    if isinstance(value, tuple):
        return TupleType(type(value), tuple(map(describe_type, value)))
    return None if value is None else np.asarray(value).dtype.name


def flatten_values(value: Any) -> Iterator[Any]:
    """The arrays and scalars in nested tuples."""
    if isinstance(value, tuple):
        for item in value:
            yield from flatten_values(item)
    elif value is not None:
        yield value


def replace_host_arrays(value: Any, replacements: Iterator[DeviceArray]) -> Any:
    """`value`, with the next of `replacements` for each NumPy array in its nested tuples."""
    if isinstance(value, np.ndarray):
        return next(replacements)
    if not isinstance(value, tuple):
        return value
    items = [replace_host_arrays(item, replacements) for item in value]
    return type(value)(*items) if hasattr(value, "_fields") else tuple(items)


def pack_parameters(arguments: tuple[Any, ...]) -> np.ndarray:
    """Eight bytes for each parameter. An array is an MLIR memref: two pointers, offset, shape, strides."""
    words = []
    for value in flatten_values(arguments):
        if isinstance(value, DeviceArray):
            strides = [math.prod(value.shape[axis + 1 :]) for axis in range(value.ndim)]
            descriptor = [value.pointer, value.pointer, 0, *value.shape, *strides]
            words.append(np.array(descriptor, np.uint64).tobytes())
        else:
            words.append(np.asarray(value).tobytes().ljust(8, b"\0"))
    return np.frombuffer(b"".join(words), np.uint64)

"""A user's right-hand side as a field on lanes: `field(t, u, p)` with tuples of lanes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from ptmpi.kernels.compiler import helper
from ptmpi.kernels.emitter import call_field
from ptmpi.kernels.functions import compile_function
from ptmpi.kernels.lanes import store
from ptmpi.kernels.rows import load_rows, store_rows

WIDTH = 8  # wider vectors spill the twelve stages of a step out of the registers


@intrinsic
def evaluate(typing: Any, field: Any, t: Any, u: Any, p: Any, model: Any) -> Any:
    """`field(t, u, p)` as a tuple of lanes like `model`, also where some entries are constants."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        slopes = call_field(context, builder, field, (t, u, p), values[1:4])
        return context.make_tuple(builder, model, slopes)

    return model(field, t, u, p, model), emit


@intrinsic
def make_indexable(typing: Any, values: Any) -> Any:
    """A tuple of mixed numbers as doubles; a list or an array as it is."""
    mixed = isinstance(values, types.BaseTuple)
    result = types.UniTuple(types.float64, len(values)) if mixed else values

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.nrt.incref(builder, values, arguments[0])
        return context.cast(builder, arguments[0], values, result)

    return result(values), emit


def on_all_lanes(rhs: Callable[..., Any], size: int, parameters: int, outputs: int) -> Any:
    """The fast field: `rhs` itself. Compiling it fails if it branches on the state or uses arrays."""
    return compile_function(rhs, forceinline=True)


def lane_by_lane(rhs: Callable[..., Any], size: int, parameters: int, outputs: int) -> Any:
    """The general field: `rhs` called on arrays, once for each lane."""
    scalar = compile_function(rhs)

    def field(t: Any, u: Any, p: Any) -> Any:
        rows = np.empty((1 + size + parameters, WIDTH))
        store(rows, 0, t)
        store_rows(rows, 1, u + p)
        point = np.empty(size + parameters)
        for lane in range(WIDTH):
            for i in range(size + parameters):
                point[i] = rows[1 + i, lane]
            slope = make_indexable(scalar(rows[0, lane], point[:size], point[size:]))
            for i in range(outputs):
                rows[1 + i, lane] = slope[i]
        return load_rows(rows, 1, outputs, WIDTH)

    field.__qualname__ = f"field_{scalar.py_func.__qualname__}"
    return helper(field)

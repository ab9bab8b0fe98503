"""Tuples of lanes, read from and written to consecutive rows of an array."""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic

from ptmpi.kernels.lanes import Lanes


def _row_pointers(
    context: Any, builder: Any, kind: Any, values: Any, lanes: Any, count: int
) -> Any:
    data = context.make_array(kind)(context, builder, values[0]).data
    rows = builder.bitcast(data, context.get_value_type(lanes).as_pointer())
    return [builder.gep(rows, [builder.add(values[1], cgutils.intp_t(i))]) for i in range(count)]


@intrinsic(prefer_literal=True)
def load_rows(typing: Any, array: Any, first: Any, count: Any, width: Any) -> Any:
    """`count` rows from row `first` on, the array's memory being cut into rows of `width`."""
    if not all(isinstance(n, types.IntegerLiteral) for n in (count, width)) or array.layout != "C":
        return None
    lanes, size = Lanes(array.dtype, width.literal_value), count.literal_value
    result = types.BaseTuple.from_types([lanes] * size)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = _row_pointers(context, builder, array, values, lanes, size)
        return context.make_tuple(builder, result, [builder.load(p, align=1) for p in pointers])

    return result(array, types.intp, count, width), emit


@intrinsic
def store_rows(typing: Any, array: Any, first: Any, rows: Any) -> Any:
    """Write rows where `load_rows` reads them."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = _row_pointers(context, builder, array, values, rows[0], len(rows))
        for pointer, row in zip(pointers, cgutils.unpack_tuple(builder, values[2]), strict=True):
            builder.store(row, pointer, align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, rows), emit


@intrinsic
def select_rows(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    """`select` for each row of two tuples."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(*(cgutils.unpack_tuple(builder, rows) for rows in values[1:]), strict=True)
        return context.make_tuple(
            builder, yes, [builder.select(values[0], *pair) for pair in pairs]
        )

    return yes(mask, yes, no), emit

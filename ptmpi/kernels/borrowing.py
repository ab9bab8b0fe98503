"""Passing arrays between compiled functions without counting references, which is atomic and slow."""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic


@intrinsic
def borrowed(typing: Any, value: Any) -> Any:
    """`value`, with no owner for any array in it. It must be an argument from Python."""

    def strip(context: Any, builder: Any, kind: Any, item: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            parts = zip(kind, cgutils.unpack_tuple(builder, item, len(kind)), strict=True)
            return context.make_tuple(builder, kind, [strip(context, builder, *p) for p in parts])
        if isinstance(kind, types.Array):
            fields = cgutils.create_struct_proxy(kind)(context, builder, value=item)
            fields.meminfo = fields.meminfo.type(None)
            return fields._getvalue()
        context.nrt.incref(builder, kind, item)
        return item

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return strip(context, builder, value, values[0])

    return value(value), emit

"""Reading an array at a different place in each lane."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def gather(typing: Any, array: Any, places: Any) -> Any:
    """`array.ravel()[places]` for lanes of 64-bit integers. Bounds are not checked."""
    if array.layout != "C":
        return None
    lanes = places.of(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        result = context.get_value_type(lanes)(ir.Undefined)
        for lane in map(cgutils.int32_t, range(lanes.width)):
            pointer = builder.gep(data, [builder.extract_element(values[1], lane)])
            result = builder.insert_element(result, builder.load(pointer), lane)
        return result

    return lanes(array, places), emit

"""The operations on lanes for a GPU, where a lane is a thread and its value a scalar.

Scalar arithmetic widens, whereas `Lanes` keeps its type. So where operands differ, these operations
give the narrower type, which is that of the lanes.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba_cuda_mlir import cuda, lowering_utilities
from numba_cuda_mlir._mlir import ir
from numba_cuda_mlir._mlir.dialects import arith, memref
from numba_cuda_mlir._mlir.dialects import math as math_dialect
from numba_cuda_mlir.extending import intrinsic, lower_builtin, refresh_registries
from numba_cuda_mlir.lowering.numpy import np_zeros_lower
from numba_cuda_mlir.numba_cuda import types


def compile_device_function(function: Callable[..., Any]) -> Any:
    """It is inlined, which shared memory and an array that a function returns both need."""
    return cuda.jit(function, device=True, annotations_as_signatures=False, inline="always")


def define_operation(result_type: Any, argument_types: tuple[Any, ...], emit: Any) -> Any:
    """What an intrinsic returns, where `emit(builder, *values)` gives the result's value."""

    def lower(builder: Any, target: Any, variables: Any, keywords: Any) -> None:
        builder.store_var(target, emit(builder, *map(builder.load_var, variables)))

    return result_type(*argument_types), lower


def cast_value(builder: Any, value: Any, source: Any, destination: Any) -> Any:
    source = types.unliteral(source)
    integer = source if isinstance(source, types.Integer | types.Boolean) else destination
    return lowering_utilities.convert(
        value, builder.get_mlir_type(destination), signed=getattr(integer, "signed", False)
    )


def _find_lane_type(*operands: Any) -> Any:
    kinds = [types.unliteral(operand) for operand in operands]
    floats = [kind for kind in kinds if isinstance(kind, types.Float)]
    return min(floats or kinds, key=lambda kind: getattr(kind, "bitwidth", 1))


@intrinsic
def like(typing: Any, model: Any, value: Any) -> Any:
    result = types.unliteral(model)
    return define_operation(
        result, (model, value), lambda builder, _, x: cast_value(builder, x, value, result)
    )


@intrinsic
def convert(typing: Any, value: Any, dtype: Any) -> Any:
    def lower(builder: Any, target: Any, variables: Any, keywords: Any) -> None:
        x = builder.load_var(variables[0])
        builder.store_var(target, cast_value(builder, x, value, dtype.dtype))

    return dtype.dtype(value, dtype), lower


@intrinsic
def reinterpret(typing: Any, value: Any, dtype: Any) -> Any:
    result = dtype.dtype

    def lower(builder: Any, target: Any, variables: Any, keywords: Any) -> None:
        x = builder.load_var(variables[0])
        if isinstance(value, types.Integer):
            x = cast_value(builder, x, value, types.Integer.from_bitwidth(result.bitwidth))
        builder.store_var(target, arith.bitcast(builder.get_mlir_type(result), x))

    return result(value, dtype), lower


@intrinsic
def select(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    result = _find_lane_type(yes, no)

    def emit(builder: Any, condition: Any, a: Any, b: Any) -> Any:
        sides = cast_value(builder, a, yes, result), cast_value(builder, b, no, result)
        return arith.select(condition, *sides)

    return define_operation(result, (mask, yes, no), emit)


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    result = _find_lane_type(a, b, c)

    def emit(builder: Any, *values: Any) -> Any:
        pairs = zip(values, (a, b, c), strict=True)
        return math_dialect.fma(*(cast_value(builder, *pair, result) for pair in pairs))

    return define_operation(result, (a, b, c), emit)


@intrinsic
def polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    def emit(builder: Any, value: Any, terms: Any) -> Any:
        total, *lower = (cast_value(builder, term, types.float64, x) for term in reversed(terms))
        for term in lower:
            total = math_dialect.fma(total, value, term)
        return total

    return define_operation(x, (x, coefficients), emit)


@intrinsic
def get_length(typing: Any, sequence: Any) -> Any:
    """`len`. The compiler's own gives the size of an array, not the length of its first axis."""

    def emit(builder: Any, value: Any) -> Any:
        index_of = lowering_utilities.index_of
        is_array = isinstance(sequence, types.Array)
        length = memref.dim(value, index_of(0)) if is_array else index_of(len(value))
        return arith.index_cast(builder.get_mlir_type(types.int64), length)

    return define_operation(types.int64, (sequence,), emit)


@intrinsic
def rint(typing: Any, x: Any) -> Any:
    return define_operation(x, (x,), lambda builder, value: math_dialect.roundeven(value))


@compile_device_function
def find_minimum(a: Any, b: Any) -> Any:
    return select(b < a, b, a)


@compile_device_function
def find_maximum(a: Any, b: Any) -> Any:
    return select(b > a, b, a)


@compile_device_function
def mask_bits(mask: Any) -> Any:
    return 1 if mask else 0


@compile_device_function
def find_first_lane(mask: Any) -> Any:
    return 0


@compile_device_function
def swap_pairs(value: Any) -> Any:
    return like(value, cuda.shfl_xor_sync(0xFFFFFFFF, np.int32(value), 1))


@intrinsic
def assume_contiguous(typing: Any, arguments: Any) -> Any:
    """The same nested tuples. The compiler then knows each array's offset and last stride."""

    def restride(kind: Any, value: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            return tuple(map(restride, kind, value))
        if not isinstance(kind, types.Array):
            return value
        index_of = lowering_utilities.index_of
        sizes = [memref.dim(value, index_of(axis)) for axis in range(kind.ndim)]
        strides = [index_of(1)]
        for size in reversed(sizes[1:]):  # the mask lets one instruction multiply by the stride
            strides.insert(0, arith.muli(strides[0], arith.andi(size, index_of(0xFFFFFFFF))))
        dynamic = [ir.ShapedType.get_dynamic_size()]
        operands = [index_of(0)], sizes, strides
        return memref.reinterpret_cast(
            value.type, value, *operands, dynamic, *[dynamic * kind.ndim] * 2
        )

    return define_operation(
        arguments, (arguments,), lambda builder, values: restride(arguments, values)
    )


def _emit_index(builder: Any, value: Any, kind: Any) -> Any:
    return arith.index_cast(ir.IndexType.get(), cast_value(builder, value, kind, types.int64))


def _emit_indices(builder: Any, array: Any, kind: Any, index: Any, lane: Any) -> list[Any]:
    """`index`, padded with zeros to the dimensions of `array`, with `lane` added to the last."""
    pairs = zip(index, kind, strict=True) if isinstance(kind, types.BaseTuple) else [(index, kind)]
    indices = [_emit_index(builder, *pair) for pair in pairs]
    indices += [lowering_utilities.index_of(0)] * (array.ndim - len(indices))
    return [*indices[:-1], arith.addi(indices[-1], lowering_utilities.index_of(lane))]


@intrinsic
def _load_lane(typing: Any, array: Any, index: Any, lane: Any) -> Any:
    def emit(builder: Any, memory: Any, at: Any, offset: Any) -> Any:
        return memref.load(memory, _emit_indices(builder, array, index, at, offset))

    return define_operation(array.dtype, (array, index, lane), emit)


@intrinsic
def _store_lane(typing: Any, array: Any, index: Any, lane: Any, value: Any) -> Any:
    """Host arrays are read-only on the device, since nothing copies them back."""
    if not array.mutable:
        return None

    def emit(builder: Any, memory: Any, at: Any, offset: Any, x: Any) -> None:
        indices = _emit_indices(builder, array, index, at, offset)
        memref.store(cast_value(builder, x, value, array.dtype), memory, indices)

    return define_operation(types.none, (array, index, lane, value), emit)


@functools.cache
def create_memory_operations(has_one_lane: bool) -> tuple[Any, Any, Any]:
    """`load`, `store` and `add`. A pack's lanes lie along the x axis of a block."""

    @compile_device_function
    def load(array: Any, index: Any, width: int) -> Any:
        return _load_lane(array, index, 0 if has_one_lane else np.int64(cuda.threadIdx.x))

    @compile_device_function
    def store(array: Any, index: Any, value: Any) -> None:
        _store_lane(array, index, 0 if has_one_lane else np.int64(cuda.threadIdx.x), value)

    @compile_device_function
    def add(array: Any, index: Any, value: Any) -> None:
        store(array, index, load(array, index, 1) + value)

    return load, store, add


@intrinsic
def gather(typing: Any, array: Any, index: Any) -> Any:
    def emit(builder: Any, memory: Any, flat_index: Any) -> Any:
        rest = _emit_index(builder, flat_index, index)
        indices: list[Any] = []
        for axis in range(array.ndim - 1, 0, -1):
            size = memref.dim(memory, lowering_utilities.index_of(axis))
            rest, indices = arith.divui(rest, size), [arith.remui(rest, size), *indices]
        return memref.load(memory, [rest, *indices])

    return define_operation(array.dtype, (array, index), emit)


def _emit_row_indices(builder: Any, array: Any, first: Any, kind: Any, row: int) -> list[Any]:
    index = arith.addi(_emit_index(builder, first, kind), lowering_utilities.index_of(row))
    return [index] + [lowering_utilities.index_of(0)] * (array.ndim - 1)


@intrinsic
def load_rows(typing: Any, array: Any, first: Any, count: Any, width: Any) -> Any:
    """For a worker's private arrays, whose rows have one lane."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    rows = range(count.literal_value)

    def emit(builder: Any, memory: Any, top: Any, *_: Any) -> Any:
        return tuple(
            memref.load(memory, _emit_row_indices(builder, array, top, first, row)) for row in rows
        )

    result = types.BaseTuple.from_types([array.dtype for _ in rows])
    return define_operation(result, (array, first, count, width), emit)


@intrinsic
def store_rows(typing: Any, array: Any, first: Any, rows: Any) -> Any:
    def emit(builder: Any, memory: Any, top: Any, values: Any) -> None:
        for row, value in enumerate(values):
            memref.store(value, memory, _emit_row_indices(builder, array, top, first, row))

    return define_operation(types.none, (array, first, rows), emit)


@intrinsic
def select_rows(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    def emit(builder: Any, condition: Any, a: Any, b: Any) -> Any:
        return tuple(arith.select(condition, *pair) for pair in zip(a, b, strict=True))

    return define_operation(yes, (mask, yes, no), emit)


@intrinsic
def make_indexable(typing: Any, values: Any) -> Any:
    if not isinstance(values, types.BaseTuple):
        return define_operation(values, (values,), lambda builder, array: array)

    def emit(builder: Any, items: Any) -> Any:
        return tuple(
            cast_value(builder, *pair, types.float64) for pair in zip(items, values, strict=True)
        )

    return define_operation(types.UniTuple(types.float64, len(values)), (values,), emit)


@compile_device_function
def evaluate_field(field: Any, t: Any, u: Any, p: Any, model: Any) -> Any:
    return make_indexable(field(t, u, p))


# The compiler has `np.zeros` only with a dtype.
for _shape_type in (types.Integer, types.BaseTuple):
    lower_builtin(np.zeros, _shape_type)(np_zeros_lower)
refresh_registries()

exp, log, sin, cos = math.exp, math.log, math.sin, math.cos

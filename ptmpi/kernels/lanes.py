"""`Lanes`: a Numba type that holds one number for each of several replicas.

Operators act on all lanes at once and compile to the processor's vector instructions, whatever
its width. A scalar operand is copied to every lane. No lane ever depends on another.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

PACK = 16  # two AVX-512 registers of doubles: enough independent work to hide latency


class Lanes(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}x{width})")

    def of(self, dtype: Any) -> "Lanes":
        return Lanes(dtype, self.width)

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)

    @property
    def is_signed(self) -> bool:
        return bool(getattr(self.dtype, "signed", False))


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def common_lanes(*operands: Any) -> Lanes | None:
    """The one Lanes type among `operands`, if the rest are scalars that fit it."""
    vectors = {operand for operand in operands if isinstance(operand, Lanes)}
    if len(vectors) != 1:
        return None
    (lanes,) = vectors
    fitting: Any = (Lanes, types.Boolean)
    if lanes.dtype != types.boolean:
        fitting += (types.Integer, types.Float) if lanes.is_float else (types.Integer,)
    return lanes if all(isinstance(operand, fitting) for operand in operands) else None


def spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """IR for `value` as `lanes`: itself, or a scalar copied to every lane."""
    if isinstance(kind, Lanes):
        return value
    vector = context.get_value_type(lanes)(ir.Undefined)
    scalar = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(vector, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, vector, ir.VectorType(cgutils.int32_t, lanes.width)(None))


def call_llvm(builder: Any, name: str, *operands: Any) -> Any:
    """IR for the LLVM intrinsic `name` on vectors of one type."""
    vector = operands[0].type
    signature = ir.FunctionType(vector, [vector] * len(operands))
    full_name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, signature, full_name)
    return builder.call(function, operands)


def define(
    functions: tuple[Any, ...],
    arity: int,
    emit: Callable[..., Any],
    accepts: Callable[[Lanes], bool] = lambda lanes: lanes.is_float,
    gives_mask: bool = False,
) -> None:
    """Teach Numba `functions` on lanes; `emit(context, builder, lanes, *vectors)` writes the IR."""

    def result(*operands: Any) -> Lanes | None:
        lanes = common_lanes(*operands)
        if lanes is None or not accepts(lanes):
            return None
        return lanes.of(types.boolean) if gives_mask else lanes

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = common_lanes(*signature.args)
        assert lanes is not None
        pairs = zip(values, signature.args, strict=True)
        return emit(context, builder, lanes, *(spread(context, builder, *p, lanes) for p in pairs))

    typer = (lambda a: result(a)) if arity == 1 else (lambda a, b: result(a, b))
    scalars = (types.Number, types.Boolean) if arity == 2 else ()
    patterns = [(Lanes,) * arity, *[p for s in scalars for p in ((Lanes, s), (s, Lanes))]]
    for function in functions:
        type_callable(function)(lambda context: typer)
        for pattern in patterns:
            lower_builtin(function, *pattern)(lower)


def _is_number(lanes: Lanes) -> bool:
    return bool(lanes.dtype != types.boolean)


def _is_bits(lanes: Lanes) -> bool:
    return not lanes.is_float


def _operator(name: str, on_floats: str, on_integers: str, accepts: Any) -> None:
    def emit(context: Any, builder: Any, lanes: Lanes, a: Any, b: Any) -> Any:
        if lanes.is_float:
            return getattr(builder, on_floats)(a, b, flags=("contract",))
        return getattr(builder, "ashr" if lanes.is_signed and name == "rshift" else on_integers)(
            a, b
        )

    define((getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")), 2, emit, accepts)


def compare(builder: Any, lanes: Lanes, symbol: str, a: Any, b: Any) -> Any:
    if lanes.is_float:
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)
    return (builder.icmp_signed if lanes.is_signed else builder.icmp_unsigned)(symbol, a, b)


def _comparison(function: Any, symbol: str) -> None:
    def emit(context: Any, builder: Any, lanes: Lanes, a: Any, b: Any) -> Any:
        return compare(builder, lanes, symbol, a, b)

    define((function,), 2, emit, _is_number, gives_mask=True)


def _extreme(function: Any, symbol: str) -> None:
    # As in Python, the first operand stands unless the second beats it, so a NaN there stays.
    def emit(context: Any, builder: Any, lanes: Lanes, a: Any, b: Any) -> Any:
        return builder.select(compare(builder, lanes, symbol, b, a), b, a)

    define((function,), 2, emit, _is_number)


def _llvm(functions: tuple[Any, ...], name: str, arity: int = 1) -> None:
    define(functions, arity, lambda context, builder, lanes, *xs: call_llvm(builder, name, *xs))


_operator("add", "fadd", "add", _is_number)
_operator("sub", "fsub", "sub", _is_number)
_operator("mul", "fmul", "mul", _is_number)
_operator("truediv", "fdiv", "", lambda lanes: lanes.is_float)
for _name, _instruction in {"and": "and_", "or": "or_", "xor": "xor"}.items():
    _operator(_name, "", _instruction, _is_bits)
_operator("lshift", "", "shl", _is_bits)
_operator("rshift", "", "lshr", _is_bits)
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _comparison(getattr(operator, _name), _symbol)
_extreme(min, "<")
_extreme(max, ">")
define((operator.neg,), 1, lambda context, builder, lanes, a: builder.fneg(a))
define((operator.pos,), 1, lambda context, builder, lanes, a: a)
define((operator.invert,), 1, lambda context, builder, lanes, a: builder.not_(a), _is_bits)
_llvm((abs, math.fabs, np.abs, np.fabs), "fabs")
_llvm((math.sqrt, np.sqrt), "sqrt")
_llvm((np.floor,), "floor")
_llvm((np.rint,), "rint")
_llvm((math.copysign, np.copysign), "copysign", 2)


@intrinsic
def select(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where `mask` holds and `no` in the others. Two scalars give doubles."""
    lanes = common_lanes(yes, no) or mask.of(types.float64)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sides = (spread(context, builder, values[i], signature.args[i], lanes) for i in (1, 2))
        return builder.select(values[0], *sides)

    return lanes(mask, yes, no), emit


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once where the processor can."""
    lanes = common_lanes(a, b, c)
    assert lanes is not None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return call_llvm(builder, "fmuladd", *(spread(context, builder, *p, lanes) for p in pairs))

    return lanes(a, b, c), emit


@intrinsic
def like(typing: Any, model: Any, value: Any) -> Any:
    """`value`, a scalar or lanes already, with the type of `model`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return spread(context, builder, values[1], signature.args[1], model)

    return model(model, value), emit


@intrinsic
def reinterpret(typing: Any, value: Any, dtype: Any) -> Any:
    """The same bits read as `dtype`, for lanes or a scalar."""
    element = dtype.instance_type
    result = value.of(element) if isinstance(value, Lanes) else element

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(value, dtype), emit


@intrinsic
def convert(typing: Any, value: Any, dtype: Any) -> Any:
    """The same numbers as `dtype`, which is a NumPy type or an array's `dtype`."""
    result = value.of(dtype.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        growth = np.sign(result.dtype.bitwidth - value.dtype.bitwidth)
        if value.is_float != result.is_float:
            name = "fptosi" if value.is_float else "sitofp" if value.is_signed else "uitofp"
        elif growth == 0:
            return values[0]
        elif value.is_float:
            name = "fpext" if growth > 0 else "fptrunc"
        else:
            name = "trunc" if growth < 0 else "sext" if value.is_signed else "zext"
        return getattr(builder, name)(values[0], context.get_value_type(result))

    return result(value, dtype), emit


@intrinsic
def swap_pairs(typing: Any, value: Any) -> Any:
    """Lanes 0 and 1 exchanged, 2 and 3, and so on. The one operation that crosses lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        order = ir.VectorType(cgutils.int32_t, value.width)(
            [lane ^ 1 for lane in range(value.width)]
        )
        return builder.shuffle_vector(values[0], values[0], order)

    return value(value), emit


@intrinsic
def mask_bits(typing: Any, mask: Any) -> Any:
    """An integer with bit i set where lane i of `mask` holds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.width)), ir.IntType(64))

    return types.int64(mask), emit


def _address(context: Any, builder: Any, signature: Any, values: Any, lanes: Lanes) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    if isinstance(index_type, types.BaseTuple):
        given = list(zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True))
    else:
        given = [(values[1], index_type)]
    index = [context.cast(builder, value, kind, types.intp) for value, kind in given]
    index += [cgutils.intp_t(0)] * (array_type.ndim - len(index))
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, context.get_value_type(lanes).as_pointer())


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, width: Any) -> Any:
    """`width` neighbours along the last axis, from `array[index]` on. Bounds are not checked."""
    if not isinstance(width, types.IntegerLiteral) or array.layout != "C":
        return None
    lanes = Lanes(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, lanes), align=1)

    return lanes(array, index, width), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write lanes where `load` would read them."""
    if value.dtype != array.dtype or array.layout != "C":
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values, value), align=1)
        return context.get_dummy_value()

    return types.none(array, index, value), emit


@intrinsic
def add(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Add lanes of doubles to those that `load` would read."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _address(context, builder, signature, values, value)
        builder.store(builder.fadd(builder.load(pointer, align=1), values[2]), pointer, align=1)
        return context.get_dummy_value()

    return types.none(array, index, value), emit


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)

"""Generating straight-line arithmetic on lanes, for any back end."""

from typing import Any, Protocol

from numba.core import cgutils

from ptmpi.kernels.lanes import call_llvm, spread
from ptmpi.kernels.maths import call_compiled


class Emitter(Protocol):
    """Each method appends one operation on doubles, and returns a handle to its result."""

    def constant(self, value: float) -> Any: ...
    def add(self, a: Any, b: Any) -> Any: ...
    def multiply(self, a: Any, b: Any) -> Any: ...
    def divide(self, a: Any, b: Any) -> Any: ...
    def absolute(self, a: Any) -> Any: ...
    def fma(self, a: Any, b: Any, c: Any) -> Any: ...


class VectorEmitter:
    """The CPU's: LLVM IR on vectors of `vector_type`."""

    def __init__(self, builder: Any, vector_type: Any) -> None:
        self.builder, self.vector_type = builder, vector_type

    def constant(self, value: float) -> Any:
        return self.vector_type([float(value)] * self.vector_type.count)

    def add(self, a: Any, b: Any) -> Any:
        return self.builder.fadd(a, b)

    def multiply(self, a: Any, b: Any) -> Any:
        return self.builder.fmul(a, b)

    def divide(self, a: Any, b: Any) -> Any:
        return self.builder.fdiv(a, b)

    def absolute(self, a: Any) -> Any:
        return call_llvm(self.builder, "fabs", a)

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        return call_llvm(self.builder, "fmuladd", a, b, c)


def call_field(context: Any, builder: Any, field: Any, kinds: Any, values: Any) -> list[Any]:
    """IR for `field(t, u, p)`, a vector for each coordinate; constants are spread over lanes."""
    result, kind = call_compiled(context, builder, field.dispatcher, kinds, values)
    parts = zip(cgutils.unpack_tuple(builder, result), kind, strict=True)
    return [spread(context, builder, value, part, kinds[0]) for value, part in parts]

"""Kernels that call each other by address.

A caller compiled once then serves every model, and a new model compiles only its own code.
"""

from typing import Any

import numba
from numba.core import cgutils, types
from numba.extending import intrinsic, overload

_kernels_by_address: dict[int, Any] = {}


def address_of(function: Any, *arguments: Any) -> int:
    """Compile a kernel that returns nothing for these Numba types, and give its address."""
    function.compile(arguments)
    result = function.overloads[arguments]
    assert result.signature.return_type == types.none
    address = int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))
    _kernels_by_address[address] = function
    return address


def get_kernel_at(address: int) -> Any:
    """The kernel for which `address_of` returned `address`."""
    return _kernels_by_address[address]


def bind(function: Any, context: Any, *arguments: Any) -> tuple[int, Any]:
    """`function(context, ...)` as a value that kernels can `invoke` with these further types."""
    return address_of(function, numba.typeof(context), *arguments), context


def invoke(bound: Any, arguments: Any) -> None:
    """Call a bound kernel. `arguments` must have exactly the types that it was bound for.

    A kernel that runs uncompiled, as its `py_func`, takes (function, context) pairs instead.
    """
    function, context = bound
    function(context, *arguments)


@overload(invoke, inline="always")
def _invoke_in_kernels(bound: Any, arguments: Any) -> Any:
    def implementation(bound: Any, arguments: Any) -> None:
        _call_address(bound, arguments)

    return implementation


@intrinsic
def _call_address(typing: Any, bound: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, first = cgutils.unpack_tuple(builder, values[0])
        kinds = (bound[1], *arguments)
        convention = context.call_conv
        pointer_type = convention.get_function_type(types.none, kinds).as_pointer()
        status, _ = convention.call_function(
            builder,
            builder.inttoptr(address, pointer_type),
            types.none,
            kinds,
            [first, *cgutils.unpack_tuple(builder, values[1])],
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(bound, arguments), emit

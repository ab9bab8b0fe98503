"""What a code object refers to, in a form that does not depend on the Python version."""

import dis
import types
from collections.abc import Iterator
from typing import Any

CONSTANT_LOADS = ("LOAD_CONST", "RETURN_CONST", "LOAD_SMALL_INT")


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """`code` and the code of the lambdas, comprehensions and functions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


def _iterate_instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    for inner in nested_code(code):
        yield from dis.get_instructions(inner)


def get_global_names(code: types.CodeType) -> list[str]:
    """The global names that `code` reads, sorted."""
    instructions = _iterate_instructions(code)
    return sorted({item.argval for item in instructions if item.opname == "LOAD_GLOBAL"})


def get_numeric_constants(code: types.CodeType) -> list[Any]:
    """The distinct numbers that `code` loads, sorted by their repr.

    `co_consts` also lists unused constants, and which ones depends on the version. The integers
    -1, 0 and 1 are omitted, because the compiler emits them for its own purposes.
    """
    numbers = {
        repr(number): number
        for item in _iterate_instructions(code)
        if item.opname in CONSTANT_LOADS
        for number in _flatten_numbers(item.argval)
    }
    return [numbers[key] for key in sorted(numbers)]


def _flatten_numbers(constant: Any) -> Iterator[Any]:
    if isinstance(constant, slice):
        constant = (constant.start, constant.stop, constant.step)
    if isinstance(constant, tuple | frozenset):
        for item in constant:
            yield from _flatten_numbers(item)
    elif isinstance(constant, float | complex) or (isinstance(constant, int) and abs(constant) > 1):
        yield constant


def get_operations(code: types.CodeType) -> list[str]:
    """The distinct operators, global names and attribute names in `code`, sorted."""
    operations = set()
    for item in _iterate_instructions(code):
        if item.opname in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "COMPARE_OP"):
            operations.add(item.argval)
        elif item.opname == "BINARY_OP" and item.argrepr != "[]":
            operations.add(item.argrepr)
    return sorted(operations)

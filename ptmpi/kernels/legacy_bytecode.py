"""The inputs of a version 1 fingerprint, reconstructed from this interpreter's bytecode.

Stores of ptmpi 0.2.0 hold a digest of the floats in `co_consts` and of the globals in instruction
order. Both depend on the Python version that wrote the store, which is `python_version` here.
"""

import dis
import itertools
import types
from collections.abc import Iterator

from ptmpi.kernels.bytecode import CONSTANT_LOADS, nested_code

type PythonVersion = tuple[int, ...]
type Instructions = list[dis.Instruction]

_STORED_VALUE_COUNTS = {"STORE_FAST": 1, "STORE_FAST_LOAD_FAST": 1, "STORE_FAST_STORE_FAST": 2}


def get_float_constants(code: types.CodeType, python_version: PythonVersion) -> list[float]:
    """The floats in `co_consts` of `code` and its nested code, with duplicates."""
    constants: list[object] = []
    for inner in nested_code(code):
        if python_version >= (3, 14):
            constants += inner.co_consts
            continue
        instructions = _get_instructions(inner)
        folded = _find_folded_loads(instructions)
        for index, item in enumerate(instructions):
            if item.opname in CONSTANT_LOADS and index not in folded:
                constants.append(item.argval)
                if python_version < (3, 12) and _is_default_tuple(instructions, index):
                    constants += item.argval
    return [constant for constant in constants if isinstance(constant, float)]


def get_global_names(code: types.CodeType, python_version: PythonVersion) -> list[str]:
    """The global names that `code` reads, in instruction order, with duplicates."""
    if python_version < (3, 12):
        return list(_iterate_names_without_inlining(_restore_handler_order(code)))
    instructions = (item for inner in nested_code(code) for item in dis.get_instructions(inner))
    return [item.argval for item in instructions if item.opname == "LOAD_GLOBAL"]


def _get_instructions(code: types.CodeType) -> Instructions:
    return [item for item in dis.get_instructions(code) if item.opname != "EXTENDED_ARG"]


def _find_folded_loads(instructions: Instructions) -> set[int]:
    """The indices of the loads in `a, b = 1.5, 2.5`. Before 3.14 they were one tuple."""
    folded: set[int] = set()
    start = 0
    for index, item in enumerate(instructions):
        if item.opname in CONSTANT_LOADS or item.opname == "LOAD_COMMON_CONSTANT":
            continue
        load_count = index - start
        if load_count > 1 and load_count == _count_unpacked_values(instructions[index:]):
            folded.update(range(start, index))
        start = index + 1
    return folded


def _count_unpacked_values(instructions: Instructions) -> int:
    if instructions[0].opname == "SWAP":
        return int(instructions[0].argval)
    stores = itertools.takewhile(lambda item: item.opname in _STORED_VALUE_COUNTS, instructions)
    return sum(_STORED_VALUE_COUNTS[item.opname] for item in stores)


def _is_default_tuple(instructions: Instructions, index: int) -> bool:
    """Whether this loads a nested function's defaults, which 3.11 also listed one by one."""
    if not isinstance(instructions[index].argval, tuple):
        return False
    prologue = ("LOAD_FAST", "LOAD_CONST", "BUILD_TUPLE", "MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE")
    following = itertools.takewhile(
        lambda item: item.opname.startswith(prologue), instructions[index + 1 :]
    )
    return any(item.opname == "SET_FUNCTION_ATTRIBUTE" and item.arg == 1 for item in following)


def _restore_handler_order(code: types.CodeType) -> Instructions:
    """Move exception handlers from the end of `code` to their source position, as in 3.11."""
    instructions = _get_instructions(code)
    body = list(itertools.takewhile(lambda item: item.opname != "PUSH_EXC_INFO", instructions))
    for item in instructions[len(body) :]:
        line = _get_line(item)
        earlier = [index for index, other in enumerate(body) if 0 < _get_line(other) <= line]
        body.insert(earlier[-1] + 1 if earlier else len(body), item)
    return body


def _get_line(item: dis.Instruction) -> int:
    is_placed = item.opname in ("LOAD_GLOBAL", "LOAD_CONST", "LOAD_FAST_AND_CLEAR", "RESUME")
    return (item.positions.lineno or 0) if is_placed and item.positions else 0


def _iterate_names_without_inlining(instructions: Instructions) -> Iterator[str]:
    """In 3.11 a comprehension was nested code, so its names followed those of its parent."""
    nested: list[Instructions] = []
    remaining = iter(instructions)
    for item in remaining:
        if item.opname == "LOAD_GLOBAL":
            yield item.argval
        elif isinstance(item.argval, types.CodeType):
            nested.append(_restore_handler_order(item.argval))
        elif item.opname == "LOAD_FAST_AND_CLEAR":
            loop = next((other for other in remaining if other.opname == "FOR_ITER"), item)
            body = []
            for other in remaining:
                if other.offset == loop.argval:
                    break
                body.append(other)
            nested.append(body)
    for body in nested:
        yield from _iterate_names_without_inlining(body)

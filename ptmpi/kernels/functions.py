"""Compiling a user's plain Python function, with the helpers that it calls."""

import inspect
import re
import types
import warnings
from collections.abc import Callable
from typing import Any

import numba

from ptmpi.errors import InputError
from ptmpi.kernels.compiler import helper
from ptmpi.kernels.fingerprint import (
    fingerprint,
    get_module_attributes,
    is_library,
    used_attributes,
    used_globals,
)


def compile_function(function: Callable[..., Any], **options: Any) -> Any:
    """A compiled copy of `function`, with its globals as they are now and its indices checked."""
    return _Copier(fingerprint(function, options), options).copy(function, ())


def uncompiled(function: Any) -> Any:
    """The plain function, where the user has given it to Numba already."""
    return getattr(function, "py_func", function)


def require_arguments(title: str, function: Any, names: list[str], hint: str = "") -> None:
    try:
        inspect.signature(uncompiled(function)).bind(*names)
    except (TypeError, ValueError):
        raise InputError(f"{title} must be a function of ({', '.join(names)}){hint}.") from None


def why_not_compiled(functions: list[Any], compile_and_compare: Callable[[], bool]) -> str | None:
    """None if the user's `functions` compile and agree with Python, which has the last word.

    Compiled integers overflow, pandas and NumPy differ, and so on.
    """
    for function in functions:
        if not inspect.isfunction(uncompiled(function)):
            return f"a {type(function).__name__} is not a plain function"
    try:
        with warnings.catch_warnings(action="ignore", category=numba.NumbaWarning):
            return None if compile_and_compare() else "compiled, it gives other values"
    except Exception as error:
        return compile_failure(error)


def compile_failure(error: Exception) -> str:
    """The cause of a Numba error in one line, with its place in the user's file if it has one."""
    text = re.sub(r"\x1b\[\d*m", "", str(error))
    lines = [line.strip() for line in text.splitlines()]
    noise = ("Failed in", "During:", "Internal error")
    cause = next((line for line in lines if line and not line.startswith(noise)), repr(error))
    place = re.search(r'File "(.+?)", line (\d+)', text)
    return cause.rstrip(":.") + (f" ({place[1]}, line {place[2]})" if place else "")


class _Copier:
    def __init__(self, key: str, options: dict[str, Any]) -> None:
        self.key, self.options = key, options
        self.copies: dict[Any, Any] = {}

    def copy(self, value: Any, attributes: tuple[str, ...]) -> Any:
        # Functions that the user compiled are compiled again: theirs may hold outdated globals.
        source = uncompiled(value) if callable(value) else value
        if isinstance(source, types.FunctionType) and not is_library(source):
            return self.function(source)
        if isinstance(value, types.ModuleType) and not is_library(value):
            return self.module(value, attributes)
        return value

    def module(self, original: types.ModuleType, attributes: tuple[str, ...]) -> Any:
        if (original, attributes) not in self.copies:
            module = self.copies[original, attributes] = types.ModuleType(original.__name__)
            for name, value in get_module_attributes(original, attributes).items():
                setattr(module, name, self.copy(value, attributes))
        return self.copies[original, attributes]

    def function(self, original: types.FunctionType) -> Any:
        if original in self.copies:
            return self.copies[original]
        # Loading a cached kernel imports the module named here, which must not be the user's.
        names: dict[str, Any] = {"__name__": __name__}
        cells = tuple(types.CellType() for _ in original.__closure__ or ())
        copy = types.FunctionType(original.__code__, names, None, original.__defaults__, cells)
        copy.__qualname__ = f"{original.__name__}_{self.key}"
        self.copies[original] = helper(copy, boundscheck=True, **self.options)
        attributes = tuple(used_attributes(original))
        for name, value in used_globals(original).items():
            names[name] = self.copy(value, attributes)
        for cell, source in zip(cells, original.__closure__ or (), strict=True):
            cell.cell_contents = self.copy(source.cell_contents, attributes)
        return self.copies[original]

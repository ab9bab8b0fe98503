"""Copying a function with other values in place of the globals and cells that it reads."""

import types
from collections.abc import Callable
from typing import Any

from ptmpi.kernels.fingerprint import used_globals


def copy_function(
    function: Any, translate: Callable[[Any], Any], overrides: dict[str, Any]
) -> types.FunctionType:
    """Each value passes through `translate`. `overrides` replaces globals and built-ins by name."""
    names = {name: translate(value) for name, value in used_globals(function).items()}
    names |= overrides | {"__name__": __name__}
    cells = tuple(
        types.CellType(translate(cell.cell_contents)) for cell in function.__closure__ or ()
    )
    copy = types.FunctionType(function.__code__, names, None, function.__defaults__, cells)
    copy.__qualname__ = function.__qualname__
    return copy

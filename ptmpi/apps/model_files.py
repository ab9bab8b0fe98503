"""Finding the object that MODEL names: a built-in, or NAME in FILE.py."""

import hashlib
import importlib.machinery
import importlib.util
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ptmpi.errors import InputError, PtmpiError, suggestion


class Found(NamedTuple):
    value: Any
    source: str  # MODEL again, valid from any folder
    digest: str | None  # of the file


def find_model(
    source: str, built_in: Mapping[str, Callable[[], Any]], kinds: type | tuple[type, ...]
) -> Found:
    """NAME may also be a function of no arguments that returns the object."""
    if source in built_in:
        return Found(built_in[source](), source, None)
    file, _, name = (source + ":" if source.endswith(".py") else source).rpartition(":")
    if not file:
        raise InputError(
            f"{source} is neither FILE.py:NAME nor a built-in model. {suggestion(source, built_in)}"
        )
    path = Path(file).absolute()
    try:
        text = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the model's file {path}: {error.strerror}.") from None
    names = _explained(path, lambda: _run_file(path, text))
    if name not in names:
        models = [key for key, value in names.items() if isinstance(value, kinds)]
        raise InputError(
            f"{path.name} defines no {name!r}; write FILE.py:NAME. {suggestion(name, models)}"
        )
    value = names[name]
    if callable(value) and not isinstance(value, kinds):
        value = _explained(path, value)
    if not isinstance(value, kinds):
        raise InputError(
            f"{name} in {path.name} is a {type(value).__name__}, not a model for this command."
        )
    return Found(value, f"{path}:{name}", hashlib.sha256(text).hexdigest())


def _run_file(path: Path, text: bytes) -> dict[str, Any]:
    # Not an import: cached bytecode would miss an edit made within the second.
    loader = importlib.machinery.SourceFileLoader("__ptmpi_model__", str(path))  # for tracebacks
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(loader.name, loader))
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    exec(compile(text, path, "exec"), vars(module))
    return vars(module)


def _explained(path: Path, work: Callable[[], Any]) -> Any:
    try:
        return work()
    except PtmpiError:
        raise
    except Exception as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        place = f", line {lines[-1]}" if lines else ""
        raise InputError(f"{path.name}{place}: {type(error).__name__}: {error}") from None

"""A digest of everything that decides what a function computes: code, helpers, globals and data."""

import contextlib
import contextvars
import enum
import hashlib
import os
import pickle
import sys
import types
import uuid
from collections.abc import Iterator
from typing import Any

import numpy as np

from ptmpi.kernels import bytecode, legacy_bytecode
from ptmpi.kernels.bytecode import nested_code

FINGERPRINT_VERSION = 2  # of `lasting_fingerprint`; a store that records none has version 1

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...), np.generic)
# Their functions count by name: the cache folder is already named after their versions.
_LIBRARIES = {"numpy", "numba", "llvmlite", "scipy", *sys.stdlib_module_names}
_LAZY_IMPORT_TYPE = getattr(types, "LazyImportType", ())
_legacy_python_version: contextvars.ContextVar[tuple[int, ...] | None] = contextvars.ContextVar(
    "legacy_python_version", default=None
)


def fingerprint(*values: Any) -> str:
    """Hex digest that changes whenever `values`, or anything their functions refer to, changes."""
    digest = _Digest()
    digest.add(values)
    return digest.hash.hexdigest()[:32]


def lasting_fingerprint(*values: Any) -> str:
    """Like `fingerprint`, but the same in any process and Python version, and so not exhaustive."""
    digest = _LastingDigest()
    digest.add(values)
    return digest.hash.hexdigest()[:32]


def is_library(value: Any) -> bool:
    """Whether a module, function or class belongs to Python, NumPy, SciPy or Numba."""
    name = value.__name__ if isinstance(value, types.ModuleType) else value.__module__
    top = (name or "").partition(".")[0]
    if top not in _LIBRARIES:
        return False
    # A user's own `types.py` or `code.py` shadows the standard one, and is theirs.
    path = getattr(sys.modules.get(top), "__file__", None)
    return top not in sys.stdlib_module_names or path is None or path.startswith(sys.base_prefix)


@contextlib.contextmanager
def use_fingerprint_version(version: int, python_version: str) -> Iterator[None]:
    """Make `lasting_fingerprint` reproduce the digests of a store with these two versions."""
    major_minor = tuple(map(int, python_version.split(".")[:2]))
    token = _legacy_python_version.set(major_minor if version == 1 else None)
    try:
        yield
    finally:
        _legacy_python_version.reset(token)


def is_reproducing_version_1() -> bool:
    """Whether the model under construction is that of a store which ptmpi 0.2.0 wrote."""
    return _legacy_python_version.get() is not None


def used_globals(function: types.FunctionType) -> dict[str, Any]:
    """The module-level values that `function` reads, with lazy imports resolved."""
    namespace = function.__globals__
    if python_version := _legacy_python_version.get():
        names = legacy_bytecode.get_global_names(function.__code__, python_version)
        return {name: namespace[name] for name in names if name in namespace}
    names = bytecode.get_global_names(function.__code__)
    return {name: _resolve_name(namespace, name) for name in names if name in namespace}


def get_module_attributes(module: types.ModuleType, names: tuple[str, ...]) -> dict[str, Any]:
    """Those of `names` that `module` defines, with lazy imports resolved."""
    namespace = vars(module)
    if "__getattr__" not in namespace and not _legacy_python_version.get():
        for name in names:
            # After `lazy import package.module`, the first access adds the submodule.
            with contextlib.suppress(ImportError):
                getattr(module, name, None)
    return {name: _resolve_name(namespace, name) for name in names if name in namespace}


def _resolve_name(namespace: dict[str, Any], name: str) -> Any:
    """The value of a module-level `name`, after importing it if it is a pending lazy import."""
    if isinstance(namespace[name], _LAZY_IMPORT_TYPE) and not _legacy_python_version.get():
        # An optional dependency may be absent, in a branch that is never taken.
        with contextlib.suppress(ImportError):
            namespace[name] = namespace[name].resolve()
    return namespace[name]


def used_attributes(function: types.FunctionType) -> list[str]:
    """Every name that `function` might look up on a module."""
    return sorted({name for code in nested_code(function.__code__) for name in code.co_names})


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.seen: dict[Any, int] = {}

    def text(self, *parts: object) -> None:
        self.hash.update(repr(parts).encode())

    def first_visit(self, key: Any) -> bool:
        known = key in self.seen
        self.text(self.seen.setdefault(key, len(self.seen)))
        return not known

    def add(self, value: Any, attributes: tuple[str, ...] = ()) -> None:
        if isinstance(value, _PLAIN):
            self.text(type(value).__name__, value)
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.text(value.dtype, value.shape)
            self.hash.update(value.tobytes())
        elif isinstance(value, tuple | list):
            self.text(type(value).__name__, len(value), getattr(value, "_fields", ()))
            for item in value:
                self.add(item, attributes)
        elif isinstance(value, dict):
            self.add(list(value.items()), attributes)
        elif isinstance(value, set | frozenset):
            self.text(sorted(map(repr, value)))
        elif isinstance(value, types.CodeType):
            self.code(value)
        elif isinstance(value, enum.Enum):
            self.add((value.name, value.value))
        elif isinstance(value, type):
            self.kind(value)
        elif isinstance(value, types.ModuleType):
            self.module(value, attributes)
        elif isinstance(value, types.FunctionType):
            self.function(value)
        elif hasattr(value, "py_func"):
            self.add((value.py_func, value.targetoptions))
        elif hasattr(value, "_defn"):  # a Numba intrinsic
            self.add(value._defn)
        else:
            self.other(value)

    def code(self, code: types.CodeType) -> None:
        self.text(code.co_code, code.co_names, code.co_argcount, code.co_exceptiontable)
        self.add(code.co_consts)

    def kind(self, kind: type) -> None:
        self.text(kind.__qualname__)
        if issubclass(kind, enum.Enum):
            self.add(list(kind.__members__.items()))
        elif issubclass(kind, tuple):
            self.add([getattr(kind, name, None) for name in ("_fields", "_field_defaults")])
        elif hasattr(kind, "class_type"):  # a Numba jitclass
            self.unreadable(kind)
        else:  # compiled code can only raise it or convert to it
            self.text(kind.__module__)

    def module(self, module: types.ModuleType, attributes: tuple[str, ...]) -> None:
        self.text(module.__name__)
        if not is_library(module) and self.first_visit((module, attributes)):
            self.add(get_module_attributes(module, attributes), attributes)

    def function(self, function: types.FunctionType) -> None:
        if function.__code__.co_filename.startswith(_PACKAGE) and not function.__closure__:
            self.own(function.__code__)
        elif is_library(function) and not function.__closure__:
            self.text(function.__module__, function.__qualname__)
        elif self.first_visit(function):
            cells = [cell.cell_contents for cell in function.__closure__ or ()]
            parts = (function.__code__, function.__defaults__, function.__kwdefaults__)
            self.add((parts, cells, used_globals(function)), tuple(used_attributes(function)))

    def own(self, code: types.CodeType) -> None:
        """The cache folder is named after ptmpi's source, so a place in it is enough."""
        self.text(code.co_filename.removeprefix(_PACKAGE), code.co_qualname, code.co_firstlineno)

    def other(self, value: Any) -> None:
        try:
            self.hash.update(pickle.dumps(value, protocol=5))
        except Exception:
            self.unreadable(value)

    def unreadable(self, value: Any) -> None:
        """What cannot be read cannot be shown unchanged, so it never matches."""
        self.text(uuid.uuid4())


class _LastingDigest(_Digest):
    def code(self, code: types.CodeType) -> None:
        if python_version := _legacy_python_version.get():
            self.text(sorted(set(legacy_bytecode.get_float_constants(code, python_version))))
        elif code.co_filename.startswith(_PACKAGE):
            # An upgrade may rewrite ptmpi's functions, and runs that use them must still resume.
            self.text("ptmpi")
        else:
            self.text(bytecode.get_numeric_constants(code), bytecode.get_operations(code))

    def own(self, code: types.CodeType) -> None:
        self.code(code)

    def other(self, value: Any) -> None:
        """Pickles hold addresses and random states, so only tables are read."""
        if isinstance(value, np.ndarray):
            self.add(value.tolist())
        elif hasattr(value, "to_numpy"):
            self.add(value.to_numpy())
        else:
            self.unreadable(value)

    def unreadable(self, value: Any) -> None:
        self.text(type(value).__name__)

"""The decorators that compile kernels, and their disk cache.

Numba's own cache misses changes in callees and globals, never serves closures, and lets two
processes overwrite each other's entries. This one keeps a file for each fingerprint.
"""

import contextlib
import fcntl
import functools
import hashlib
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, sigutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.runtime import rtsys

from ptmpi.kernels import cache_files
from ptmpi.kernels.fingerprint import fingerprint

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def inline(function: Callable[..., Any]) -> Any:
    """Compile a small helper that kernels call and absorb. Python cannot call it."""
    return helper(function, forceinline=True)


def helper(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that kernels call, and that is too large to copy into each call."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS, **options)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on first use, release the GIL while it runs, and cache it on disk."""
    return _Kernel(function, targetoptions={"nopython": True, "nogil": True, **_OPTIONS})


def cache_root() -> Path:
    """The folder under which compiled kernels are kept."""
    return Path(os.environ.get("PTMPI_CACHE_DIR") or platformdirs.user_cache_dir("ptmpi"))


def processor() -> tuple[str, str]:
    """The name and the features of the processor that kernels are compiled for."""
    _, name, features = cpu_target.target_context.codegen().magic_tuple()
    return name, features


@functools.cache
def _cache_folder() -> Path:
    versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
    switches = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    digest = hashlib.sha256(repr((versions, switches, processor())).encode())
    for source in sorted(Path(__file__).parent.parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return cache_root() / f"{processor()[0]}-{digest.hexdigest()[:16]}"


class _Kernel(CPUDispatcher):
    seconds = 0.0
    is_any_compiling = False

    def compile(self, sig: Any) -> Any:
        arguments = tuple(sigutils.normalize_signature(sig)[0])
        with global_compiler_lock:
            if arguments in self.overloads:
                return self.overloads[arguments].entry_point
            key = fingerprint(self.py_func, str(arguments))
            self._cache = entry = _Entry(get_cache_path(self.py_func.__name__, key))
            with (
                track_compilation(),
                lock_missing_entry(entry.path),
                _unique_symbol(self.py_func, key),
            ):
                return super().compile(sig)


def get_cache_path(name: str, key: str) -> Path:
    return _cache_folder() / f"{name}-{key}"


@contextlib.contextmanager
def track_compilation() -> Iterator[None]:
    """Count the enclosed time as compiling, which --max-time and the estimated pace leave out."""
    began, before = time.monotonic(), _Kernel.seconds
    was_compiling, _Kernel.is_any_compiling = _Kernel.is_any_compiling, True
    try:
        yield
    finally:
        _Kernel.is_any_compiling = was_compiling
        _Kernel.seconds = before + time.monotonic() - began


def is_compiling() -> bool:
    """Whether any thread of this process is compiling a kernel, or waiting for another process to."""
    return _Kernel.is_any_compiling


def compiling_seconds() -> float:
    """The time that this process has spent on compiling kernels and loading them."""
    return _Kernel.seconds


@contextlib.contextmanager
def _unique_symbol(function: Any, key: str) -> Iterator[None]:
    """Closures compiled in different processes would otherwise share one linker symbol."""
    name = function.__qualname__
    function.__qualname__ = f"{name}_{key}"
    try:
        yield
    finally:
        function.__qualname__ = name


@contextlib.contextmanager
def lock_missing_entry(path: Path) -> Iterator[None]:
    """Let one process compile while the others sleep, then load its work."""
    with contextlib.ExitStack() as held:
        if not os.path.exists(path):
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                lock = held.enter_context(open(path.with_suffix(".lock"), "wb"))
                fcntl.lockf(lock, fcntl.LOCK_EX)
        yield


class _Entry(caching.NullCache):
    """One compiled signature. Where the folder cannot be written, nothing is cached."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def load_overload(self, sig: Any, context: Any) -> Any:
        content = cache_files.read_entry(self.path)
        if content is None:
            return None
        payload = pickle.loads(content)
        rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *payload)

    def save_overload(self, sig: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:
            cache_files.write_entry(self.path, numba.core.serialize.dumps(result._reduce()))

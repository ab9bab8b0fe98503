"""Compiled steps, kept on disk beside the CPU's kernels."""

import functools
import importlib.metadata
from typing import Any

from ptmpi.backends.cuda.driver import Gpu
from ptmpi.kernels.cache_files import read_entry, write_entry
from ptmpi.kernels.compiler import get_cache_path, lock_missing_entry, track_compilation
from ptmpi.kernels.fingerprint import fingerprint


@functools.cache
def load_step(gpu: Gpu, kernel: Any, signature: tuple[Any, ...], max_threads: int) -> Any:
    """The driver's handle of a step. An entry is its entry point's name, a newline and its cubin."""
    version = importlib.metadata.version("numba-cuda-mlir")
    key = fingerprint(kernel.step, repr(signature), gpu.compute_capability, max_threads, version)
    path = get_cache_path(f"cuda_{kernel.step.__name__}", key)
    with track_compilation(), lock_missing_entry(path):
        entry = read_entry(path)
        if entry is None:
            from ptmpi.backends.cuda.translation import compile_step

            metadata = compile_step(kernel, signature, gpu.compute_capability, max_threads).metadata
            entry = metadata["func_name"].encode() + b"\n" + metadata["cubin"]
            write_entry(path, entry)
    name, _, cubin = entry.partition(b"\n")
    return gpu.load_function(cubin, name.decode())

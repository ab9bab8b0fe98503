"""Kernels that call steps, as lists of GPU launches.

Such a kernel runs once as plain Python, on device arrays, and its launches are recorded. Later calls
with the same arguments repeat the list. So its control flow must not depend on an array's values.
"""

import collections
import functools
import math
import types
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core.dispatcher import Dispatcher

from ptmpi.backends.cuda.arguments import replace_host_arrays
from ptmpi.backends.cuda.arrays import Buffer, DeviceArray
from ptmpi.backends.cuda.copying import copy_function
from ptmpi.backends.cuda.driver import Gpu
from ptmpi.kernels.linking import get_kernel_at, invoke

Command = Callable[[], None]
_OVERRIDES = {"BATCH_DOUBLES": 2**28}


class WorkspacePool:
    """Temporary arrays. Programs run one after another, so all of them share this memory."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._allocations: list[DeviceArray] = []
        self._free_pointers: dict[int, list[int]] = collections.defaultdict(list)

    def create_array(self, shape: tuple[int, ...], dtype: Any) -> DeviceArray:
        byte_count = math.prod(shape) * np.dtype(dtype).itemsize
        pointers = self._free_pointers[byte_count]
        if not pointers:
            self._allocations.append(DeviceArray.allocate(self._gpu, (byte_count,), np.uint8))
            pointers.append(self._allocations[-1].pointer)
        return DeviceArray(Buffer(self._gpu, pointers.pop(), pointers.append), shape, dtype)


class Program:
    """The launches of one call, and the device's copies of the NumPy arrays among its arguments."""

    def __init__(self, gpu: Gpu, host_arrays: list[np.ndarray]) -> None:
        self.commands: list[Command] = []
        self.constants = [
            DeviceArray.allocate(gpu, array.shape, array.dtype, writeable=False)
            for array in host_arrays
        ]
        self._uploaded: list[bytes | None] = [None] * len(host_arrays)

    def run(self, host_arrays: list[np.ndarray]) -> None:
        for index, array in enumerate(host_arrays):
            content = array.tobytes()
            if content != self._uploaded[index]:
                self.constants[index][:], self._uploaded[index] = array, content
        for command in self.commands:
            command()


class Recorder:
    """Fills a program. `prepare_launch(step, arguments)` returns the command that runs a step."""

    def __init__(
        self,
        gpu: Gpu,
        pool: WorkspacePool,
        prepare_launch: Callable[..., Command],
        program: Program,
    ) -> None:
        self._gpu, self._pool, self._prepare_launch = gpu, pool, prepare_launch
        self._program = program
        self._translated: dict[Any, Any] = {}
        self._numpy = types.SimpleNamespace(empty=self._create_empty, zeros=self._create_zeros)

    def record(self, kernel: Any, arguments: tuple[Any, ...]) -> None:
        self._translate(kernel)(*replace_host_arrays(arguments, iter(self._program.constants)))

    def _translate(self, value: Any) -> Any:
        if value is np:
            return self._numpy
        if value is invoke:
            return self._invoke
        if not isinstance(value, Dispatcher):
            return value
        if hasattr(value, "step"):
            return functools.partial(self._launch, value)
        if value not in self._translated:
            self._translated[value] = copy_function(value.py_func, self._translate, _OVERRIDES)
        return self._translated[value]

    def _invoke(self, bound: tuple[int, Any], arguments: tuple[Any, ...]) -> None:
        address, context = bound
        self._translate(get_kernel_at(address))(context, *arguments)

    def _launch(self, kernel: Any, *arguments: Any) -> None:
        if kernel.uses_queue:
            arguments = (self._create_zeros((1,), np.int64), *arguments)
        self._program.commands.append(self._prepare_launch(kernel, arguments))

    def _create_empty(self, shape: tuple[int, ...], dtype: Any = np.float64) -> DeviceArray:
        return self._pool.create_array(shape, dtype)

    def _create_zeros(self, shape: tuple[int, ...], dtype: Any = np.float64) -> DeviceArray:
        array = self._create_empty(shape, dtype)
        self._program.commands.append(
            functools.partial(self._gpu.fill_zeros, array.pointer, array.nbytes)
        )
        return array

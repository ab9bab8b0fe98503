"""Arrays in a GPU's memory. NumPy code that touches one copies that array alone, and only then."""

import math
import weakref
from typing import Any

import numpy as np

from ptmpi.backends.cuda.driver import Gpu


class Buffer:
    """Device memory, which `release(pointer)` takes back when the last array on it is gone."""

    def __init__(self, gpu: Gpu, pointer: int, release: Any) -> None:
        self.gpu, self.pointer = gpu, pointer
        weakref.finalize(self, release, pointer).atexit = False


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    """A C-contiguous array. Indexing its first axis gives a view; any other index a read-only copy."""

    def __init__(
        self,
        buffer: Buffer,
        shape: tuple[int, ...],
        dtype: Any,
        offset: int = 0,
        writeable: bool = True,
    ) -> None:
        self.buffer, self.shape, self.dtype = buffer, tuple(shape), np.dtype(dtype)
        self.offset, self.writeable = offset, writeable
        self.pointer = buffer.pointer + offset
        self.ndim, self.size = len(shape), math.prod(shape)
        self.nbytes = self.size * self.dtype.itemsize

    @classmethod
    def allocate(
        cls, gpu: Gpu, shape: tuple[int, ...], dtype: Any, writeable: bool = True
    ) -> "DeviceArray":
        pointer = gpu.allocate(math.prod(shape) * np.dtype(dtype).itemsize)
        return cls(Buffer(gpu, pointer, gpu.free), shape, dtype, writeable=writeable)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        values = np.empty(self.shape, self.dtype)
        self.buffer.gpu.download(values, self.pointer)
        return np.asarray(values, dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        inputs = tuple(np.asarray(x) if isinstance(x, DeviceArray) else x for x in inputs)
        (output,) = options.pop("out", (None,))
        result = getattr(ufunc, method)(*inputs, **options)
        if output is None:
            return result
        output[:] = result
        return output

    def reshape(self, shape: tuple[int, ...]) -> "DeviceArray":
        assert math.prod(shape) == self.size
        return self._create_view(0, shape)

    def _create_view(self, first_row: int, shape: tuple[int, ...]) -> "DeviceArray":
        offset = self.offset + first_row * math.prod(self.shape[1:]) * self.dtype.itemsize
        return DeviceArray(self.buffer, shape, self.dtype, offset, self.writeable)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and key.step is None:
            rows = range(len(self))[key]
            return self._create_view(rows.start, (len(rows), *self.shape[1:]))
        if isinstance(key, int) and self.ndim > 1:
            return self._create_view(range(len(self))[key], self.shape[1:])
        values = np.asarray(self)
        values.flags.writeable = False  # a write to the copy would be lost
        return values[key]

    def __setitem__(self, key: Any, values: Any) -> None:
        if isinstance(key, slice) and key == slice(None):
            updated = np.ascontiguousarray(np.broadcast_to(values, self.shape), self.dtype)
        else:
            updated = np.asarray(self)
            updated[key] = values
        self.buffer.gpu.upload(self.pointer, updated)

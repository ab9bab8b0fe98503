"""A stand-in for a GPU: its memory is the host's, and its steps run as the CPU's kernels."""

import ctypes
import functools
import re

import numpy as np

from ptmpi.backends.cuda.arguments import describe_type, pack_parameters
from ptmpi.backends.cuda.arrays import DeviceArray
from ptmpi.backends.cuda.backend import CudaBackend


class EmulatedGpu:
    name = "emulated"

    def __init__(self, free_bytes=10**10):
        self.free_bytes, self.allocations, self.downloaded_bytes = free_bytes, {}, 0

    def get_free_bytes(self):
        return self.free_bytes

    def allocate(self, byte_count):
        memory = np.full(byte_count + 1, 0xFF, np.uint8)  # NaN, so that no step relies on zeros
        self.allocations[memory.ctypes.data] = memory
        return memory.ctypes.data

    def free(self, pointer):
        del self.allocations[pointer]

    def fill_zeros(self, pointer, byte_count):
        ctypes.memset(pointer, 0, byte_count)

    def upload(self, pointer, source):
        ctypes.memmove(pointer, source.ctypes.data, source.nbytes)

    def download(self, destination, pointer):
        ctypes.memmove(destination.ctypes.data, pointer, destination.nbytes)
        self.downloaded_bytes += destination.nbytes


def view_on_host(value):
    if isinstance(value, DeviceArray):
        memory = (ctypes.c_char * value.nbytes).from_address(value.pointer)
        return np.frombuffer(memory, value.dtype).reshape(value.shape)
    if isinstance(value, tuple):
        items = map(view_on_host, value)
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    return value


@functools.cache
def compile_to_ptx(kernel, signature):
    from ptmpi.backends.cuda.translation import compile_step

    return compile_step(kernel, signature, (9, 0), 128).metadata["ptx"]


class EmulatedBackend(CudaBackend):
    """With `ptx_by_step`, a dict, it also compiles each step that it launches into that."""

    def __init__(self, gpu, ptx_by_step=None):
        super().__init__(gpu)
        self.ptx_by_step = ptx_by_step

    def prepare_launch(self, kernel, arguments):
        if self.ptx_by_step is not None:
            ptx = compile_to_ptx(kernel, tuple(map(describe_type, arguments)))
            declaration = re.search(r"\.entry [^)]*\)", ptx)[0]
            assert declaration.count(".param") == len(pack_parameters(arguments))
            self.ptx_by_step[kernel.step.__name__] = ptx
        return functools.partial(kernel, *view_on_host(arguments[kernel.uses_queue :]))

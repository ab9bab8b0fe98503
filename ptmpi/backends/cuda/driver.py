"""One GPU, through the CUDA driver. All work goes to its default stream, so it runs in order."""

import functools
import importlib.util
import os
from typing import Any, NamedTuple

import numpy as np

from ptmpi.errors import InputError, PtmpiError

# A launcher's own variable comes first: mpiexec inside a SLURM job leaves SLURM_LOCALID at 0.
_LOCAL_RANKS = (
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "PALS_LOCAL_RANKID",
    "SLURM_LOCALID",
)
_REMEDY = "Run on a node with an NVIDIA GPU, or pass --device cpu."
OUT_OF_MEMORY_REMEDY = "Lower --rungs or --ladders, or spread the run over more GPUs."


class Launch(NamedTuple):
    function: Any
    block_count: int
    block_shape: tuple[int, int, int]
    parameters: np.ndarray  # eight bytes for each
    parameter_pointers: np.ndarray


@functools.cache
def open_gpu(rank: int) -> "Gpu":
    if importlib.util.find_spec("numba_cuda_mlir") is None:
        raise InputError(
            '--device cuda needs the extra [cuda]. Install it with pip install ".[cuda]" in the '
            "checkout, or set PTMPI_EXTRAS=mpich,cuda for scripts/run."
        )
    from cuda.bindings import driver

    try:
        (status,) = driver.cuInit(0)
    except RuntimeError:
        raise InputError(f"--device cuda found no NVIDIA driver (libcuda). {_REMEDY}") from None
    if status:
        raise InputError(f"--device cuda found no usable GPU ({status.name}). {_REMEDY}")
    local_rank = next((os.environ[name] for name in _LOCAL_RANKS if name in os.environ), rank)
    return Gpu(driver, int(local_rank))


class Gpu:
    def __init__(self, driver: Any, local_rank: int) -> None:
        self._driver = driver
        self.visible_count = self._check(driver.cuDeviceGetCount())
        self.index = local_rank % self.visible_count
        self._handle = self._check(driver.cuDeviceGet(self.index))
        self._context = self._check(driver.cuDevicePrimaryCtxRetain(self._handle))
        self.name = self._call("cuDeviceGetName", 128, self._handle).split(b"\0")[0].decode()
        self.multiprocessor_count = self._get_attribute("MULTIPROCESSOR_COUNT")
        self.compute_capability = (
            self._get_attribute("COMPUTE_CAPABILITY_MAJOR"),
            self._get_attribute("COMPUTE_CAPABILITY_MINOR"),
        )

    def _check(self, reply: tuple[Any, ...]) -> Any:
        status, *values = reply
        if status == self._driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise InputError(f"GPU {self.index} ran out of memory. {OUT_OF_MEMORY_REMEDY}")
        if status:
            raise PtmpiError(
                f"the CUDA driver reported {status.name}. Check the GPU with nvidia-smi; "
                "`ptmpi resume STORE --device cpu` continues from any checkpoint."
            )
        return values[0] if values else None

    def _call(self, name: str, *arguments: Any) -> Any:
        self._driver.cuCtxSetCurrent(self._context)  # a context belongs to the calling thread
        return self._check(getattr(self._driver, name)(*arguments))

    def _get_attribute(self, name: str) -> int:
        attribute = getattr(self._driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(self._call("cuDeviceGetAttribute", attribute, self._handle))

    def get_free_bytes(self) -> int:
        return int(self._call("cuMemGetInfo"))

    def allocate(self, byte_count: int) -> int:
        return int(self._call("cuMemAlloc", max(byte_count, 1)))

    def free(self, pointer: int) -> None:
        """Ignores the status: after a failure of the device, which was reported, every call fails."""
        self._driver.cuCtxSetCurrent(self._context)
        self._driver.cuMemFree(pointer)

    def fill_zeros(self, pointer: int, byte_count: int) -> None:
        self._call("cuMemsetD8Async", pointer, 0, byte_count, 0)

    def upload(self, pointer: int, source: np.ndarray) -> None:
        self._call("cuMemcpyHtoD", pointer, source.ctypes.data, source.nbytes)

    def download(self, destination: np.ndarray, pointer: int) -> None:
        self._call("cuMemcpyDtoH", destination.ctypes.data, pointer, destination.nbytes)

    def load_function(self, cubin: bytes, name: str) -> Any:
        module = self._call("cuModuleLoadData", cubin)
        return self._call("cuModuleGetFunction", module, name.encode())

    def count_resident_blocks(self, function: Any, thread_count: int) -> int:
        """How many blocks of `thread_count` threads the whole GPU runs at once."""
        name = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
        return int(self._call(name, function, thread_count, 0)) * self.multiprocessor_count

    def launch(self, launch: Launch) -> None:
        shape = (launch.block_count, 1, 1, *launch.block_shape)
        pointers = launch.parameter_pointers.ctypes.data
        self._call("cuLaunchKernel", launch.function, *shape, 0, 0, pointers, 0)

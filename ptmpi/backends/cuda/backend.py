"""The CUDA back end."""

import functools
from typing import Any

import numpy as np

from ptmpi.backends.cpu import Backend
from ptmpi.backends.cuda.arguments import describe_type, flatten_values, pack_parameters
from ptmpi.backends.cuda.arrays import DeviceArray
from ptmpi.backends.cuda.cache import load_step
from ptmpi.backends.cuda.driver import OUT_OF_MEMORY_REMEDY, Gpu, Launch
from ptmpi.backends.cuda.programs import Command, Program, Recorder, WorkspacePool
from ptmpi.errors import InputError
from ptmpi.kernels.steps import MAX_TEAM_THREADS, Team, claim_jobs, queue_step

_BLOCK_THREADS = 128
_MAX_PROGRAMS = 32
_SWAP_ROWS = 16  # that a worker swaps for each job


class CudaBackend(Backend):
    is_host = False

    def __init__(self, gpu: Gpu) -> None:
        self.gpu, self._pool = gpu, WorkspacePool(gpu)
        self._programs: dict[Any, Program] = {}  # least recently used first

    def create_zeros(self, shape: tuple[int, ...], dtype: Any = np.float64) -> DeviceArray:
        array = DeviceArray.allocate(self.gpu, shape, dtype)
        self.gpu.fill_zeros(array.pointer, array.nbytes)
        return array

    def require_memory(self, byte_count: int, purpose: str) -> None:
        free_bytes = self.gpu.get_free_bytes()
        if byte_count > free_bytes:
            raise InputError(
                f"{purpose} would need {byte_count / 1e9:,.1f} GB, and the GPU ({self.gpu.name}) has "
                f"{free_bytes / 1e9:,.1f} GB free. {OUT_OF_MEMORY_REMEDY}"
            )

    def run(self, function: Any, *arguments: Any) -> None:
        """NumPy arrays among `arguments` are constants: they are uploaded whenever they change."""
        values = list(flatten_values(arguments))
        host_arrays = [value for value in values if isinstance(value, np.ndarray)]
        key = (function, *map(_identify_argument, values))
        program = self._programs.pop(key, None)
        if program is None:
            program = Program(self.gpu, host_arrays)
            Recorder(self.gpu, self._pool, self.prepare_launch, program).record(function, arguments)
        self._programs[key] = program
        if len(self._programs) > _MAX_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        program.run(host_arrays)

    def prepare_launch(self, kernel: Any, arguments: tuple[Any, ...]) -> Command:
        """The command that runs a step. A queue step has its queue as the first of `arguments`."""
        team = next((value for value in arguments if isinstance(value, Team)), None)
        signature = tuple(map(describe_type, arguments))
        function = load_step(
            self.gpu, kernel, signature, MAX_TEAM_THREADS if team else _BLOCK_THREADS
        )
        if kernel.uses_queue:
            block_shape = (_BLOCK_THREADS, 1, 1)
            resident_blocks = self.gpu.count_resident_blocks(function, _BLOCK_THREADS)
            block_count = min(-(-arguments[2].size // _BLOCK_THREADS), resident_blocks)
        else:
            packs, lanes = len(arguments[1]), arguments[1].shape[-1]
            block_shape = (lanes, 1, team.size) if team else (lanes, _BLOCK_THREADS // lanes, 1)
            block_count = -(-packs // block_shape[1])
        parameters = pack_parameters(arguments)
        pointers = parameters.ctypes.data + 8 * np.arange(len(parameters), dtype=np.uint64)
        launch = Launch(function, max(block_count, 1), block_shape, parameters, pointers)
        return functools.partial(self.gpu.launch, launch)

    def swap_states(self, array: Any, moves: np.ndarray, ladders: int) -> None:
        if len(moves) > ladders:
            self.run(_swap_replicas, moves, array, ladders)


def _identify_argument(value: Any) -> Any:
    """What a recorded launch depends on. The text of a scalar tells 1 from 1.0, and equals NaN's."""
    if isinstance(value, DeviceArray):
        return value.pointer, value.shape, value.dtype
    return (value.shape, value.dtype) if isinstance(value, np.ndarray) else repr(value)


@queue_step
def _swap_replicas(queue: Any, moves: Any, array: Any, ladders: int) -> None:
    """A job is some rows of one replica, so that neighbouring threads touch neighbouring lanes."""
    _, rows, lanes = array.shape
    replica_count = len(moves) - ladders
    job = claim_jobs(queue, 0, 1)
    while job // replica_count * _SWAP_ROWS < rows:
        lower, first_row = job % replica_count, job // replica_count * _SWAP_ROWS
        upper = lower + ladders
        if moves[lower] == 1:
            for row in range(first_row, min(first_row + _SWAP_ROWS, rows)):
                below = array[lower // lanes, row, lower % lanes]
                array[lower // lanes, row, lower % lanes] = array[
                    upper // lanes, row, upper % lanes
                ]
                array[upper // lanes, row, upper % lanes] = below
        job = claim_jobs(queue, job + 1, 1)

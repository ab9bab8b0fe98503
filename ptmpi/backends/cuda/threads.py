"""The thread operations of `kernels.steps` for a GPU.

A block is (lane, pack, member of a team). Workers of a queue lie along its x axis.
"""

from typing import Any

import numpy as np
from numba_cuda_mlir import cuda

from ptmpi.backends.cuda.operations import compile_device_function, like
from ptmpi.kernels.steps import MAX_TEAM_THREADS
from ptmpi.kernels.streams import short_random_bits

_WHOLE_WARP = 0xFFFFFFFF
_GOLDEN_RATIO = 0x9E3779B9


@compile_device_function
def claim_jobs(queue: Any, next_job: int, count: int) -> Any:
    return cuda.atomic.add(queue, 0, count)


@compile_device_function
def any_worker(condition: bool) -> Any:
    """The vote also reconverges the warp, so a thread that refills its lane rejoins the others."""
    return cuda.any_sync(_WHOLE_WARP, condition)


@compile_device_function
def get_member_index() -> Any:
    return np.int64(cuda.threadIdx.z)


@compile_device_function
def get_team_size() -> Any:
    return np.int64(cuda.blockDim.z)


@compile_device_function
def synchronize_team() -> None:
    cuda.syncthreads()


@compile_device_function
def sum_over_team(value: Any) -> Any:
    terms = cuda.shared.array(MAX_TEAM_THREADS, np.float64)
    totals = cuda.shared.array(MAX_TEAM_THREADS, np.float64)
    lane, lanes = cuda.threadIdx.x, cuda.blockDim.x
    terms[cuda.threadIdx.z * lanes + lane] = value
    cuda.syncthreads()
    if cuda.threadIdx.z == 0:
        total = 0.0
        for member in range(cuda.blockDim.z):
            total += terms[member * lanes + lane]
        totals[lane] = total
    cuda.syncthreads()
    return like(value, totals[lane])


@compile_device_function
def _hash_word(word: Any, key: int) -> Any:
    """The finalizer of MurmurHash3, a bijection in which every bit affects every other."""
    x = np.uint32(word + key * _GOLDEN_RATIO)
    x = np.uint32((x ^ (x >> 16)) * 0x85EBCA6B)
    x = np.uint32((x ^ (x >> 13)) * 0xC2B2AE35)
    return np.uint32(x ^ (x >> 16))


@compile_device_function
def fork_stream(stream: Any) -> Any:
    if get_team_size() == 1:
        return stream
    a, b, c, d = stream
    key = 4 * get_member_index()
    return (
        _hash_word(a, key + 1),
        _hash_word(b, key + 2),
        _hash_word(c, key + 3),
        _hash_word(d, key + 4),
    )


def join_stream(stream: Any, member_stream: Any) -> Any:
    """Left uncompiled, so that the translator also translates `short_random_bits`."""
    if get_team_size() == 1:
        return member_stream
    return short_random_bits(stream)[1]

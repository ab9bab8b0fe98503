"""Numerical steps that every back end runs, and the CPU's version of their thread operations.

A step allocates no array that it returns, calls nothing by address and owns no loop over packs.
The decorators here return the CPU's kernel for it; `backends.cuda` compiles the same source with
one thread for each lane. On a GPU a lane is a scalar, whose arithmetic widens, so a step restores a
narrow type with `like` or `convert` wherever overflow or rounding matters.
"""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ptmpi.kernels.compiler import helper, inline, kernel

BATCH_DOUBLES = 60_000  # that a kernel passes from step to step at once; a GPU has its own value
MAX_TEAM_THREADS = 1024  # lanes times members: one block of a GPU
_VECTOR_DOUBLES = 8  # in a cache line


class Team(NamedTuple):
    """The GPU threads that share each replica, in a step that takes this as an argument."""

    size: int
    phase_ends: np.ndarray  # the members synchronize after each of these runs of work items


def pack_step(function: Callable[..., None]) -> Any:
    """A kernel that calls `function(pack, ...)` for each pack of the kernel's second argument."""
    body = "for pack in range(len({names[1]})): step(pack, {arguments})"
    return _create_kernel(function, body, uses_queue=False)


def queue_step(function: Callable[..., None]) -> Any:
    """A kernel that calls `function(queue, ...)` on each worker: once on a CPU.

    Workers take the columns of the kernel's second argument from `queue` with `claim_jobs`.
    """
    return _create_kernel(function, "step(0, {arguments})", uses_queue=True)


def create_caller(
    function: Callable[..., None], body: str, namespace: dict[str, Any], prefix: str = ""
) -> Any:
    """A function of `prefix` and of all but the first parameter of `function`, which runs `body`.

    It is generated because Numba inlines no call with a starred argument.
    """
    names = list(inspect.signature(function).parameters)[1:]
    arguments = ", ".join(names)
    statement = body.format(names=names, arguments=arguments)
    namespace = {"__name__": __name__, **namespace}
    exec(f"def {function.__name__}({prefix}{arguments}):\n    {statement}", namespace)
    return namespace.pop(function.__name__)


def _create_kernel(function: Callable[..., None], body: str, uses_queue: bool) -> Any:
    caller = kernel(create_caller(function, body, {"step": helper(function, inline="always")}))
    caller.step, caller.uses_queue = function, uses_queue
    return caller


@inline
def claim_jobs(queue: Any, next_job: int, count: int) -> int:
    """The first of `count` consecutive jobs that no worker has taken. It may be past the last job.

    `next_job` is the one after this worker's latest, which is the answer for a single worker.
    """
    return next_job


@inline
def any_worker(condition: bool) -> bool:
    """Whether `condition` holds for any of the workers that execute in lockstep with this one."""
    return condition


@inline
def create_private_zeros(size: int) -> Any:
    """One worker's workspace of doubles, aligned to a cache line. `size` must be a constant."""
    memory = np.zeros(size + _VECTOR_DOUBLES)
    return memory[-np.intp(memory.ctypes.data >> 3) % _VECTOR_DOUBLES :]


@inline
def get_member_index() -> int:
    """This thread's index in the team that shares its replica."""
    return 0


@inline
def get_team_size() -> int:
    return 1


@inline
def synchronize_team() -> None:
    """Wait for all members, and make their writes visible. Every lane must reach this call."""


@inline
def sum_over_team(value: Any) -> Any:
    """The sum of the members' `value`, in member order. It synchronizes the team."""
    return value


@inline
def fork_stream(stream: Any) -> Any:
    """This member's own 32-bit stream, derived from the replica's."""
    return stream


@inline
def join_stream(stream: Any, member_stream: Any) -> Any:
    """The replica's stream after its members have used those from `fork_stream`."""
    return member_stream

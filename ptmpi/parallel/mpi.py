"""The ranks of an MPI job.

Every wait polls a non-blocking request. MPI's blocking calls spin, which costs hundreds of
milliseconds an exchange when ranks outnumber cores.
"""

import contextlib
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from ptmpi.errors import (
    EXIT_INTERRUPTED,
    InputError,
    PtmpiError,
    StoppedError,
    describe_error,
    out_of_memory,
)
from ptmpi.parallel.launcher import Launch
from ptmpi.parallel.world import T, World

_YIELD_SECONDS, _NAP_SECONDS = 0.02, 0.0005
_FAILURE_PATIENCE = 5.0  # seconds that a failed rank waits for the others before it aborts them


MAX_MESSAGE_BYTES = 2**30  # counts and displacements are 32-bit integers before MPI 4
WAIT_NOTICE_SECONDS = 10.0
_WAIT_NOTICE_FACTOR = 6  # other ranks than rank 0 wait this much longer, to keep the log short
_PTY_ADVICE = " In a shell from srun --pty, start the command with srun --overlap."
_DELAYED_PRINT = """
import select, sys
if not select.select([sys.stdin], [], [], float(sys.argv[1]))[0]:
    print(sys.argv[2], file=sys.stderr)
"""


def library_name() -> str | None:
    """The MPI library that mpi4py loads, or None if it finds none. Does not start MPI.

    Importing `mpi4py.MPI` here would stop the user's own import from initializing MPI, so a child
    process does it.
    """
    if "mpi4py.MPI" in sys.modules:
        return _load_library()
    script = "from ptmpi.parallel.mpi import _load_library; print(_load_library() or '')"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    child = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=environment, check=False
    )
    return child.stdout.strip() or None


def _load_library() -> str | None:
    import mpi4py

    if "mpi4py.MPI" not in sys.modules:
        mpi4py.rc.initialize, mpi4py.rc.finalize = False, True
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        return None
    return " ".join(MPI.Get_library_version().splitlines()[0].split(",")[0].split()).strip("\0")


def join_ranks(launch: Launch | None) -> World:
    library = _load_library()
    if library is None:
        _refuse(
            launch,
            "several ranks were launched, but mpi4py finds no MPI library. Load your cluster's MPI "
            "module, or install ptmpi with the extra [mpich].",
        )
    from mpi4py import MPI

    if launch and _speaks_no_pmix(MPI.Get_library_version()) and not MPI.Is_initialized():
        _refuse(launch, _mismatch(launch, library))  # it would abort with a message of its own
    if not MPI.Is_initialized():
        with (
            _announce_wait(launch.rank if launch else 0),
            _restore_default_signals(),
            warnings.catch_warnings(action="ignore"),  # mpi4py's hint, on every rank
        ):
            MPI.Init_thread(MPI.THREAD_SERIALIZED)
    size = MPI.COMM_WORLD.size
    if launch and size == 1 and launch.has_several_processes:
        _refuse(launch, _mismatch(launch, library))
    if size == 1:
        return World()
    world = MpiWorld(MPI, library, MPI.COMM_WORLD)
    world.install_exception_hook()
    world.wait_for_ranks()
    _unlink_mpich_segments()
    return world


@contextlib.contextmanager
def open_communicator(comm: Any) -> Iterator[World]:
    """The ranks of a user's communicator, on a duplicate that is freed afterwards."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not isinstance(comm, mpi.Intracomm) or comm == mpi.COMM_NULL:
        raise InputError(
            "comm must be an mpi4py intracommunicator that contains this rank, such as "
            f"MPI.COMM_SELF, not {comm!r}."
        )
    if not mpi.Is_initialized() or mpi.Is_finalized():
        raise InputError("comm needs a running MPI. Call ptmpi between MPI.Init and MPI.Finalize.")
    if comm.size == 1:
        yield World()
        return
    world = MpiWorld(mpi, _load_library(), comm)
    try:
        yield world
    finally:
        world.comm.Free()


@contextlib.contextmanager
def _restore_default_signals() -> Iterator[None]:
    """Let SIGINT and SIGTERM end the process: Python's handlers cannot run during MPI_Init."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
    handlers = {number: signal.signal(number, signal.SIG_DFL) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def _unlink_mpich_segments() -> None:
    """Remove the names of the shared memory that this rank has mapped. All ranks must have it.

    MPICH 5 names it after SLURM's job and step numbers, and removes it only in MPI_Finalize. A
    job that is killed and requeued has the same numbers, so its MPI_Init would attach to the
    stale memory, lose messages and abort with exit status 142 or 15.
    """
    with contextlib.suppress(OSError):
        mappings = Path("/proc/self/maps").read_bytes()
        for path in set(re.findall(rb"/dev/shm/mpich_(?:shm|vci)_\w+$", mappings, re.MULTILINE)):
            with contextlib.suppress(FileNotFoundError):  # another rank of this host was first
                os.unlink(path)


def _get_wait_notice(rank: int) -> tuple[float, str]:
    """The delay in seconds, and the text."""
    seconds = WAIT_NOTICE_SECONDS * (_WAIT_NOTICE_FACTOR if rank else 1)
    return seconds, (
        f"ptmpi: rank {rank} has waited {seconds:g} s for the other ranks to call ptmpi, and is "
        "still waiting. Every rank must make the same call; to run on some ranks only, pass "
        "their communicator, such as comm=MPI.COMM_SELF."
    )


@contextlib.contextmanager
def _announce_wait(rank: int) -> Iterator[None]:
    """MPI_Init blocks while it holds the GIL, so a child process prints the notice."""
    seconds, text = _get_wait_notice(rank)
    command = [sys.executable, "-I", "-S", "-c", _DELAYED_PRINT, str(seconds), text]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as child:
        try:
            yield
        finally:
            child.kill()


def _speaks_no_pmix(version: str) -> bool:
    offered = "PMIX_RANK" in os.environ and "PMI_RANK" not in os.environ
    return offered and version.startswith("MPICH") and "pmix" not in version.lower()


def _mismatch(launch: Launch, library: str) -> str:
    return (
        f"{launch.launcher} started {launch.size or 'several'} processes, which {library} cannot "
        "join: the launcher belongs to a different MPI. Use the mpiexec that came with that "
        "library, or srun --mpi=pmi2 for MPICH and srun --mpi=pmix for Open MPI."
        + (_PTY_ADVICE if "SLURM_PTY_PORT" in os.environ else "")
    )


def _refuse(launch: Launch | None, message: str) -> NoReturn:
    if launch and launch.rank > 0:
        time.sleep(2)  # a launcher kills rank 0 at the first exit, perhaps before it has spoken
        raise SystemExit(InputError.exit_status)
    raise InputError(message)


def _split_message(array: np.ndarray) -> list[np.ndarray]:
    """The bytes of a contiguous array, as views of at most MAX_MESSAGE_BYTES."""
    data = array.reshape(-1).view(np.uint8)
    starts = range(0, len(data), MAX_MESSAGE_BYTES)
    return [data[start : start + MAX_MESSAGE_BYTES] for start in starts]


class MpiWorld(World):
    def __init__(self, mpi: Any, library: str | None, parent: Any) -> None:
        self.mpi, self.library = mpi, library
        self.rank, self.size = parent.rank, parent.size
        self.allows_worker_thread = mpi.Query_thread() >= mpi.THREAD_SERIALIZED
        self._failure: PtmpiError | None = None
        self._shared: BaseException | None = None
        self._deadline = np.inf
        self._flags = np.zeros((2, 1), np.int32)
        self.comm, request = parent.Idup()
        self._wait_with_notice(request)

    def install_exception_hook(self) -> None:
        self._report_uncaught, sys.excepthook = sys.excepthook, self._uncaught

    def _wait(self, *requests: Any) -> None:
        began = time.monotonic()
        while not self.mpi.Request.Testall(requests):
            now = time.monotonic()
            if now - began < _YIELD_SECONDS:
                os.sched_yield()
            elif self._failure and now > self._deadline:
                self._abort(self._failure)
            else:
                time.sleep(_NAP_SECONDS)

    def _wait_with_notice(self, request: Any) -> None:
        seconds, text = _get_wait_notice(self.rank)
        notice_time = time.monotonic() + seconds
        while not request.Test():
            if time.monotonic() > notice_time:
                print(text, file=sys.stderr, flush=True)
                self._wait(request)
                return
            time.sleep(_NAP_SECONDS)

    def wait_for_ranks(self) -> None:
        self._wait_with_notice(self.comm.Ibarrier())

    def any_rank(self, condition: bool) -> bool:
        count = np.array([condition], np.int32)
        self._wait(self.comm.Iallreduce(self.mpi.IN_PLACE, count))
        return bool(count[0])

    def gather(self, value: T) -> list[T]:
        data = np.frombuffer(pickle.dumps(value), np.uint8)
        sizes = np.zeros(self.size, np.int64)
        size = np.array([len(data)], np.int64)
        self._wait(self.comm.Iallgather(size, sizes))
        inbox = np.empty(sizes.sum() if self.is_coordinator else 0, np.uint8)
        parts = np.split(inbox, np.cumsum(sizes)[:-1]) if self.is_coordinator else []
        if sizes.sum() <= MAX_MESSAGE_BYTES:
            self._wait(self.comm.Igatherv(data, (inbox, sizes) if self.is_coordinator else None))
        else:
            self._transfer({0: data}, dict(enumerate(parts)))
        return [pickle.loads(part.data) for part in parts]

    def broadcast(self, value: T) -> T:
        data = np.frombuffer(pickle.dumps(value if self.is_coordinator else None), np.uint8)
        size = np.array([len(data)], np.int64)
        self.announce(size)
        data = data if self.is_coordinator else np.empty(size[0], np.uint8)
        self._wait(*map(self.comm.Ibcast, _split_message(data)))
        return value if self.is_coordinator else pickle.loads(data.data)

    def _transfer(self, outgoing: dict[int, np.ndarray], incoming: dict[int, np.ndarray]) -> None:
        """Send and receive arrays of any size, by peer rank."""
        requests = []
        for start_request, arrays in ((self.comm.Irecv, incoming), (self.comm.Isend, outgoing)):
            for peer, array in arrays.items():
                requests += [start_request(piece, peer) for piece in _split_message(array)]
        self._wait(*requests)

    def collect(self, rows: np.ndarray, inbox: np.ndarray, bounds: np.ndarray, flags: int) -> int:
        mine, everyone = self._flags
        mine[0] = flags
        target = (inbox, np.diff(bounds) * rows.shape[1]) if self.is_coordinator else None
        self._wait(
            self.comm.Igatherv(rows, target), self.comm.Ireduce(mine, everyone, self.mpi.BOR)
        )
        return int(everyone[0])

    def announce(self, array: np.ndarray) -> None:
        self._wait(self.comm.Ibcast(array))

    def trade(self, parcels: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
        received = {peer: np.empty_like(parcel) for peer, parcel in parcels.items()}
        self._transfer(parcels, received)
        return received

    def hold(self, failure: Exception) -> None:
        if self._failure is None:
            self._failure = self._explain(failure)
            # After a stop request, the watchdogs limit the wait.
            timeout = _FAILURE_PATIENCE + 3 * self.longest_work_seconds
            is_stop = isinstance(failure, StoppedError)
            self._deadline = np.inf if is_stop else time.monotonic() + timeout

    @property
    def has_failed(self) -> bool:
        return self._failure is not None

    def share_failure(self) -> None:
        if self.any_rank(self.has_failed):
            failures = filter(None, self.gather(self._failure))
            # An error takes precedence over a stop.
            first = min(failures, key=lambda item: isinstance(item, StoppedError), default=None)
            first = self.broadcast(first)
            assert first is not None
            self._failure, self._shared = None, first
            raise first

    def is_shared(self, failure: BaseException) -> bool:
        return failure is self._shared

    def mark_shared(self, failure: BaseException) -> None:
        self._shared = failure

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except BaseException as failure:  # sys.exit on one rank would hang the others too
            if failure is self._shared:
                raise
            self._abort(self._explain(failure))

    def _explain(self, failure: BaseException) -> PtmpiError:
        if isinstance(failure, PtmpiError):
            return failure
        if isinstance(failure, MemoryError):
            return out_of_memory()
        if isinstance(failure, KeyboardInterrupt):
            interrupted = PtmpiError("interrupted. Any store keeps its last checkpoint.")
            interrupted.exit_status = EXIT_INTERRUPTED
            return interrupted
        trace = "".join(traceback.format_exception(failure)).rstrip()
        return PtmpiError(f"rank {self.rank} of {self.size} failed:\n{trace}")

    def _abort(self, failure: PtmpiError) -> None:
        print(f"ptmpi: error: {describe_error(failure)}", file=sys.stderr, flush=True)
        time.sleep(0.2)  # lets the launcher forward the message
        # On another communicator MPICH only exits, and its launcher may report the kill instead.
        self.mpi.COMM_WORLD.Abort(failure.exit_status)
        time.sleep(_FAILURE_PATIENCE)  # MPICH returns, and the launcher's kill follows
        os._exit(failure.exit_status)

    def _uncaught(self, kind: Any, failure: BaseException, trace: Any) -> None:
        """A script that dies on one rank would leave the others waiting for ever."""
        if failure is not self._shared:
            self._abort(self._explain(failure))
        elif self.is_coordinator:
            self._report_uncaught(kind, failure, trace)

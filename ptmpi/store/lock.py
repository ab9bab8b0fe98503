"""The lock that lets one job write a store. The system drops it when the job dies.

It is a POSIX record lock, the kind that NFS, Lustre and GPFS share between hosts. The coordinator
holds one byte alone. The other ranks share a second, so that a new job also waits for the last
rank of a dying one. On a file system without record locks, the coordinator holds a lease instead.
"""

import errno
import fcntl
import os
import time
from pathlib import Path

from ptmpi.errors import InputError
from ptmpi.store.lease import Lease, is_leased

_NAME = ".lock"
_LEADER, _FOLLOWERS = 0, 1
_PATIENCE = 3.0  # seconds
_UNSUPPORTED_LOCK_ERRORS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
# A process loses its record locks when it closes any descriptor of the file, so it never
# opens one that it holds.
_held: set[tuple[int, int]] = set()


def _identity(store: Path) -> tuple[int, int]:
    status = store.stat()
    return status.st_dev, status.st_ino


def _try_lock(descriptor: int, kind: int, byte: int) -> bool:
    try:
        fcntl.lockf(descriptor, kind | fcntl.LOCK_NB, 1, byte)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EAGAIN):
            raise
        return False
    return True


class StoreLock:
    def __init__(self, store: Path, leader: bool) -> None:
        in_use = InputError(f"{store} is in use by another job. Wait for it to end, or stop it.")
        self.identity = _identity(store)
        if self.identity in _held:
            raise in_use
        self.file = open(store / _NAME, "a+b")  # noqa: SIM115
        self._lease: Lease | None = None
        deadline = time.monotonic() + _PATIENCE
        while not self._acquire(store, leader):
            if time.monotonic() > deadline:
                self.file.close()
                raise in_use
            time.sleep(0.05)
        _held.add(self.identity)

    def _acquire(self, store: Path, leader: bool) -> bool:
        try:
            # The holder of a lease may be on a host that has no record locks.
            return self._lock_records(leader) and not (leader and is_leased(store))
        except OSError as error:
            if error.errno not in _UNSUPPORTED_LOCK_ERRORS:
                raise
        if not leader:
            return True
        self._lease = Lease.try_acquire(store)
        return self._lease is not None

    def _lock_records(self, leader: bool) -> bool:
        descriptor = self.file.fileno()
        if not leader:
            return _try_lock(descriptor, fcntl.LOCK_SH, _FOLLOWERS)
        if not all(_try_lock(descriptor, fcntl.LOCK_EX, byte) for byte in (_LEADER, _FOLLOWERS)):
            return False
        fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, _FOLLOWERS)
        return True

    def release(self) -> None:
        if self._lease:
            self._lease.release()
        self.file.close()
        _held.discard(self.identity)


def is_being_written(store: Path) -> bool:
    if _identity(store) in _held or is_leased(store):
        return True
    if not os.access(store / _NAME, os.R_OK):
        return False
    with open(store / _NAME, "rb") as file:
        try:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH, _LEADER)
        except OSError as error:
            if error.errno not in _UNSUPPORTED_LOCK_ERRORS:
                raise
            return False

"""Exclusive access to a store on a file system without record locks.

The holder creates `.lease-N`, with N one more than the newest, and renews its modification time.
Exclusive creation lets only one job take over an expired lease.
"""

import contextlib
import os
import threading
import time
from pathlib import Path

EXPIRY_SECONDS = 60.0
_RENEWAL_INTERVAL_SECONDS = 5.0
_PREFIX = ".lease-"


class Lease:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor  # stays valid when a new store is renamed
        self._released = threading.Event()
        self._thread = threading.Thread(target=self._renew, daemon=True)
        self._thread.start()

    @classmethod
    def try_acquire(cls, store: Path) -> "Lease | None":
        generation = _find_newest_generation(store)
        if _is_current(store, generation):
            return None
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            return cls(os.open(store / f"{_PREFIX}{generation + 1}", flags, 0o666))
        except FileExistsError:
            return None

    def _renew(self) -> None:
        while not self._released.wait(_RENEWAL_INTERVAL_SECONDS):
            with contextlib.suppress(OSError):
                os.utime(self._descriptor)

    def release(self) -> None:
        self._released.set()
        self._thread.join()
        with contextlib.suppress(OSError):
            os.utime(self._descriptor, (0, 0))
        os.close(self._descriptor)


def is_leased(store: Path) -> bool:
    return _is_current(store, _find_newest_generation(store))


def _find_newest_generation(store: Path) -> int:
    suffixes = (path.name.removeprefix(_PREFIX) for path in store.glob(f"{_PREFIX}*"))
    return max((int(suffix) for suffix in suffixes if suffix.isdecimal()), default=0)


def _is_current(store: Path, generation: int) -> bool:
    if generation == 0:
        return False
    # Opening the file makes a network file system refresh its cached attributes.
    with open(store / f"{_PREFIX}{generation}", "rb") as file:
        return time.time() - os.fstat(file.fileno()).st_mtime < EXPIRY_SECONDS

"""The files of the kernel cache: checksummed entries, evicted by least recent use."""

import contextlib
import hashlib
import os
import re
import time
import uuid
from pathlib import Path

MAX_CACHE_BYTES = 1e9
_EVICTION_INTERVAL_SECONDS = 60.0
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_MIN_FILE_BYTES = 4096  # so that empty lock files count too
# PTMPI_CACHE_DIR may hold other files, which must never be deleted.
_DIRECTORY_NAME = re.compile(r".+-[0-9a-f]{16}")
_FILE_NAME = re.compile(r".+-[0-9a-f]{32}(\.lock|\.[0-9a-f]{32})?")

_last_eviction_times: dict[Path, float] = {}


def read_entry(path: Path) -> bytes | None:
    """The content of an entry, or None if it is absent or corrupt."""
    try:
        data = path.read_bytes()
    except OSError:
        return None
    checksum, content = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
    if checksum != _compute_checksum(path, content):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # marks it as recently used
    return content


def write_entry(path: Path, content: bytes) -> None:
    """Replace an entry atomically, unless the cache cannot be written."""
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        partial.write_bytes(_compute_checksum(path, content) + content)
        partial.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            partial.unlink()
    root, now = path.parent.parent, time.monotonic()
    if now - _last_eviction_times.get(root, -float("inf")) > _EVICTION_INTERVAL_SECONDS:
        _last_eviction_times[root] = now
        with contextlib.suppress(OSError):
            _evict_entries(root)


def _compute_checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(os.fsencode(path.name) + content).digest()


def _evict_entries(root: Path) -> None:
    """Delete the least recently used files beyond MAX_CACHE_BYTES. Others may do so at once."""
    files = []
    for path in root.glob("*/*"):
        if _DIRECTORY_NAME.fullmatch(path.parent.name) and _FILE_NAME.fullmatch(path.name):
            with contextlib.suppress(OSError):
                status = path.stat()
                files.append((status.st_mtime, max(status.st_size, _MIN_FILE_BYTES), path))
    total_bytes = 0
    for _, size, path in sorted(files, reverse=True):
        total_bytes += size
        if total_bytes > MAX_CACHE_BYTES:
            with contextlib.suppress(OSError):
                path.unlink()
                path.parent.rmdir()  # fails unless that was its last file

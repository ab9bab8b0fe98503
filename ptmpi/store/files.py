"""Writing files so that neither a kill nor a power cut leaves half of one."""

import contextlib
import errno
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from ptmpi.errors import StoreError

PARTIAL = ".partial"
_WRITERS = 16  # syncs overlap, since each mostly waits for the disk
_UNSUPPORTED_SYNC_ERRORS = (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP, errno.EBADF)

File = tuple[str, Callable[[], bytes]]


@contextlib.contextmanager
def explained_write_errors(store: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"cannot write to {store}: {error.strerror}. Its last checkpoint is intact: free some "
            "space or restore write access, then continue it with `ptmpi resume`."
        ) from None


def replace_file(path: Path, content: bytes, durable: bool = True) -> None:
    partial = path.with_name(path.name + PARTIAL)
    try:
        with open(partial, "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network and FUSE file systems cannot sync a directory.
        if error.errno not in _UNSUPPORTED_SYNC_ERRORS:
            raise
    finally:
        os.close(descriptor)


def write_files(store: Path, files: Iterable[File]) -> None:
    """Replace files of `store`, each with what its function returns, and sync them to disk."""
    contents = {store / key: content for key, content in files}
    keys = (folder.relative_to(store) for folder in {path.parent for path in contents})
    folders = sorted(store / up for up in {up for key in keys for up in (key, *key.parents)})
    for folder in folders[1:]:
        folder.mkdir(exist_ok=True)
    _on_writers(lambda path: replace_file(path, contents[path]()), contents)
    _on_writers(sync_folder, folders)


class BackgroundWriter:
    """Writes a batch of files while the caller goes on. Every later call raises a failure."""

    def __init__(self, store: Path) -> None:
        self.store, self._thread = store, ThreadPoolExecutor(1)
        self._batch: Future[None] | None = None

    def start(self, files: Iterable[File]) -> None:
        self.finish()
        try:
            self._batch = self._thread.submit(write_files, self.store, list(files))
        except Exception as error:  # no commit may follow a batch that was never written
            self._batch = Future()
            self._batch.set_exception(error)
            raise

    def finish(self) -> None:
        if self._batch:
            with explained_write_errors(self.store):
                self._batch.result()

    def close(self) -> None:
        """Before the store's lock is given up."""
        self._thread.shutdown()


@functools.cache
def _writers(process: int) -> ThreadPoolExecutor:
    """Starting threads costs more than a small commit. A forked process needs its own."""
    return ThreadPoolExecutor(_WRITERS)


def _on_writers(work: Callable[[Path], None], paths: Iterable[Path]) -> None:
    """No write is left running, even if one fails. A job for each file would cost more than it."""
    listed = list(paths)
    waiting = iter(listed)  # shared, so that each path goes to one writer

    def write() -> None:
        for path in waiting:
            work(path)

    jobs = [_writers(os.getpid()).submit(write) for _ in range(min(_WRITERS, len(listed)))]
    try:
        wait(jobs)
    finally:
        listed.clear()
        wait(jobs)
    for job in jobs:
        job.result()

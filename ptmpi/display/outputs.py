"""Where a figure, a page or a table goes, so that it destroys no file of the user's."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from ptmpi.display.options import PROBLEMS
from ptmpi.display.run import Run
from ptmpi.errors import InputError

MARK = "Made by ptmpi"  # near the start of a figure or a page
_START_BYTES = 1000

Out = str | os.PathLike[str] | None


def output_path(run: Run, out: Out, ending: str) -> Path:
    """By default next to the store, and named after it."""
    return Path(out) if out else run.path.with_name(run.path.name.removesuffix(".zarr") + ending)


@contextlib.contextmanager
def writing(run: Run, path: Path, chosen: bool) -> Iterator[None]:
    """A file that the user has not `chosen` is replaced only if it bears the mark. No table does."""
    try:
        if path.is_file():
            inputs = (run.model.get(key) for key in PROBLEMS)
            if any(name and os.path.isfile(name) and path.samefile(name) for name in inputs):
                raise InputError(f"{path} is this run's input. Choose another --out.")
            with open(path, "rb") as file:
                start = file.read(_START_BYTES)
            if not chosen and MARK.encode() not in start:
                raise InputError(
                    f"{path} exists, and may hold your own work. "
                    "Choose another --out, or name it in --out to replace it."
                )
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another --out.") from None

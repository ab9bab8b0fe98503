"""The text of a user's file: UTF-8, UTF-16 or Windows-1252, optionally compressed."""

import fileinput
import logging
import zlib
from pathlib import Path

from ptmpi.errors import InputError

_COMPRESSION_SUFFIXES = (".gz", ".bz2")

# The decoder logs its failures, which `read_text` reports itself.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


def read_text(path: Path) -> str:
    from bs4 import UnicodeDammit

    try:
        with fileinput.hook_compressed(path, "rb") as stream:
            data = stream.read()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from None
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise InputError(
            f"{path} is not a text file. Save it as CSV in UTF-8; a compressed file must be "
            f"named {' or '.join(_COMPRESSION_SUFFIXES)}."
        )
    return text


def get_format_suffix(path: Path) -> str:
    """Return the suffix before any compression suffix, in lower case: ".csv" for "a.CSV.gz"."""
    uncompressed = path.with_suffix("") if path.suffix in _COMPRESSION_SUFFIXES else path
    return uncompressed.suffix.lower()

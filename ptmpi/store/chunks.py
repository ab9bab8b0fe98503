"""The chunks that ranks write for themselves.

They are encoded with numcodecs and written directly: zarr's own calls take milliseconds each,
never sync, and read a missing chunk as the fill value.
"""

import functools
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numcodecs import Zstd

from ptmpi.errors import StoreError
from ptmpi.store.files import File

# Sampled doubles are nearly incompressible; this level squeezes only repeats and padding, fast.
COMPRESSION: dict[str, Any] = {"level": -1, "checksum": True}
_CODEC = Zstd(**COMPRESSION)


class Chunked(NamedTuple):
    """A Zarr array, by its place in the store and how it is cut."""

    path: str
    shape: tuple[int, ...]
    chunk: tuple[int, ...]
    dtype: str
    dimensions: tuple[str, ...]

    @classmethod
    def from_metadata(cls, path: str, metadata: dict[str, Any]) -> "Chunked":
        chunk = metadata["chunk_grid"]["configuration"]["chunk_shape"]
        names = metadata.get("dimension_names") or ()
        return cls(
            path, tuple(metadata["shape"]), tuple(chunk), metadata["data_type"], tuple(names)
        )

    def metadata(self) -> dict[str, Any]:
        """The array's zarr.json."""
        kind = np.dtype(self.dtype)
        order = {"configuration": {"endian": sys.byteorder}} if kind.itemsize > 1 else {}
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(map(int, self.shape)),
            "data_type": kind.name,
            "chunk_grid": {
                "name": "regular",
                "configuration": {"chunk_shape": list(map(int, self.chunk))},
            },
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": "NaN" if np.isnan(self.fill_value) else kind.type(0).item(),
            "codecs": [{"name": "bytes", **order}, {"name": "zstd", "configuration": COMPRESSION}],
            "attributes": {},
            "storage_transformers": [],
            **({"dimension_names": list(self.dimensions)} if self.dimensions else {}),
        }

    @property
    def fill_value(self) -> float:
        return np.nan if self.dtype == "float64" else 0

    def key(self, index: tuple[int, ...]) -> str:
        padded = index + (0,) * (len(self.shape) - len(index))
        return ".".join([f"{self.path}/c", *map(str, padded)])

    def indices(self) -> Iterator[tuple[int, ...]]:
        counts = (-(-size // length) for size, length in zip(self.shape, self.chunk, strict=True))
        return itertools.product(*map(range, counts))

    def file(self, index: tuple[int, ...], values: np.ndarray) -> File:
        """An item for `write_files`. `values` fills the chunk from its first corner."""
        return self.key(index), functools.partial(self._encode, values)

    def _encode(self, values: np.ndarray) -> bytes:
        if values.shape == self.chunk:
            return bytes(_CODEC.encode(np.ascontiguousarray(values, self.dtype)))
        block = np.full(self.chunk, self.fill_value, self.dtype)
        block[tuple(map(slice, values.shape))] = values
        return bytes(_CODEC.encode(block))

    def read(self, store: Path, index: tuple[int, ...]) -> np.ndarray:
        try:
            data = _CODEC.decode((store / self.key(index)).read_bytes())
            return np.frombuffer(data, self.dtype).reshape(self.chunk)
        except FileNotFoundError:
            raise damaged(store, self.key(index), "missing") from None
        except (RuntimeError, ValueError):
            raise damaged(store, self.key(index), "truncated or corrupt") from None

    def read_whole(self, store: Path) -> np.ndarray:
        """The values of an array that is a single chunk."""
        if 0 in self.shape:
            return np.zeros(self.shape, self.dtype)
        return self.read(store, ())[tuple(map(slice, self.shape))].copy()


def damaged(store: Path, key: str, fault: str) -> StoreError:
    return StoreError(
        f"{store} is damaged: {key} is {fault}. Restore that file from a copy, or repeat the run "
        "with the same seed and settings."
    )

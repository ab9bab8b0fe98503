"""Reading a store as of its last commit. Nothing in a store is ever run."""

import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from ptmpi.errors import InputError
from ptmpi.store.chunks import Chunked, damaged

FORMAT_VERSION = 1
METADATA = "zarr.json"
PROGRESS = "progress"
EXHIBITS = "exhibits"
CHECKPOINT_PREFIX = "checkpoint_"
QUICK_CHECK_BYTES = 400e6  # of draws decoded on loading; the rest are only checked to exist
DRAW_GROUPS = ("chains", "posterior")


class Snapshot:
    """The root's consolidated metadata: one consistent view, even while a job writes."""

    def __init__(self, store: Path) -> None:
        self.path = store
        root = _read_root(store)
        self.attributes: dict[str, Any] = root["attributes"]
        self.nodes: dict[str, Any] = root["consolidated_metadata"]["metadata"]

    def group(self, path: str) -> dict[str, Any]:
        return dict(self.nodes[path]["attributes"])

    def arrays(self, group: str) -> dict[str, Chunked]:
        """The arrays directly inside `group`, by name."""
        return {
            path.rpartition("/")[2]: Chunked.from_metadata(path, node)
            for path, node in self.nodes.items()
            if path.rpartition("/")[0] == group and node["node_type"] == "array"
        }

    def checkpointed(self, group: str) -> dict[str, np.ndarray]:
        """The arrays of the last checkpoint's "ledger", "memory" or "exhibits"."""
        arrays = self.arrays(f"{CHECKPOINT_PREFIX}{self.attributes['commits']}/{group}")
        return {name: array.read_whole(self.path) for name, array in arrays.items()}

    def last_rung(self, variable: str, first_draw: int = 0) -> np.ndarray:
        """A variable's draws on the last rung, as (draw, chain, ...)."""
        array = self.arrays("chains")[variable]
        (rungs, ladders, draws, *shape), (_, tile, length, *_) = array.shape, array.chunk
        values = np.empty((draws, ladders, *shape))
        for rung, place, number, *_ in array.indices():
            if rung == rungs - 1:
                part = values[number * length :, place * tile :][:length, :tile]
                chunk = array.read(self.path, (rung, place, number))[0].swapaxes(0, 1)
                part[:] = chunk[: len(part), : part.shape[1]]
        return values[first_draw:]

    def live_progress(self) -> dict[str, Any]:
        """What the job last published, which may be newer than the commit."""
        return dict(json.loads((self.path / PROGRESS / METADATA).read_bytes())["attributes"])

    def verify_draws(self, most_bytes: float = math.inf, share: slice = slice(None)) -> None:
        """Report any missing chunk of draws, and any corrupt one among the first `most_bytes`."""
        arrays = [array for group in DRAW_GROUPS for array in self.arrays(group).values()]
        chunks = [(array, index) for array in arrays for index in array.indices()]
        for array, index in chunks[share]:
            most_bytes -= 8 * math.prod(array.chunk)
            if most_bytes >= 0:
                array.read(self.path, index)
            elif not os.path.exists(self.path / array.key(index)):
                raise damaged(self.path, array.key(index), "missing")


def _read_root(store: Path) -> dict[str, Any]:
    remedy = "Give the folder that a run wrote with --out."
    if not os.path.lexists(store):
        raise InputError(f"{store} does not exist. {remedy}")
    try:
        root = json.loads((store / METADATA).read_bytes())
        version = root["attributes"]["ptmpi_format"]
    except (FileNotFoundError, NotADirectoryError, KeyError, TypeError):
        raise InputError(f"{store} is not a ptmpi store. {remedy}") from None
    except OSError as error:
        raise InputError(f"cannot read {store}: {error.strerror}.") from None
    except ValueError:
        raise damaged(store, METADATA, "truncated or corrupt") from None
    if version != FORMAT_VERSION:
        raise InputError(
            f"{store} has store format {version}, and this ptmpi reads format {FORMAT_VERSION}. "
            "Upgrade ptmpi."
        )
    if not root.get("consolidated_metadata"):
        raise damaged(store, METADATA, "without its consolidated metadata")
    return dict(root)

"""The coordinator's part in writing a store: creating it, and committing what ranks wrote."""

import json
import os
import shutil
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ptmpi.errors import InputError
from ptmpi.store import files
from ptmpi.store.chunks import Chunked
from ptmpi.store.lock import StoreLock
from ptmpi.store.reader import CHECKPOINT_PREFIX, METADATA, PROGRESS


@dataclass
class Contents:
    """Everything that a store holds at one commit."""

    groups: dict[str, dict[str, Any]]  # attributes by path; "" is the root
    arrays: list[Chunked] = field(default_factory=list)
    chunks: list[Any] = field(default_factory=list)  # those of the arrays that `add` made

    def add(
        self,
        path: str,
        values: np.ndarray,
        dimensions: tuple[str, ...] = (),
        chunk: tuple[int, ...] = (),
    ) -> None:
        """Add a small array as a single chunk."""
        name = path.rpartition("/")[2]
        dimensions = dimensions or tuple(f"{name}_dim_{axis}" for axis in range(values.ndim))
        chunk = chunk or tuple(max(size, 1) for size in values.shape)
        array = Chunked(path, values.shape, chunk, values.dtype.name, dimensions)
        self.arrays.append(array)
        self.chunks += [array.file((), values)] if values.size else []


def _group(attributes: dict[str, Any]) -> dict[str, Any]:
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


def _consolidated(group: dict[str, Any], nodes: dict[str, Any]) -> dict[str, Any]:
    inline = {"kind": "inline", "must_understand": False, "metadata": nodes}
    return group | {"consolidated_metadata": inline}


def _documents(contents: Contents) -> dict[str, bytes]:
    """Each node's zarr.json, by key. The root's holds a consolidated copy of all the others.

    zarr itself takes longer to make them than a short run takes to sample.
    """
    groups = {path: _group(attributes) for path, attributes in contents.groups.items() if path}
    arrays = {array.path: array.metadata() for array in contents.arrays}
    listed = {path: _consolidated(group, {}) for path, group in groups.items()} | arrays
    # Readers expect the nodes of each group together, and parents first.
    order = sorted(listed, key=lambda path: (path.count("/"), path))
    root = _consolidated(_group(contents.groups[""]), {path: listed[path] for path in order})
    documents = {f"{path}/{METADATA}": node for path, node in (groups | arrays).items()}
    return {key: json.dumps(node).encode() for key, node in ({METADATA: root} | documents).items()}


def commit(store: Path, contents: Contents) -> None:
    """Make `contents` the store's state, by one rename of the root's metadata."""
    documents = [(key, data.__bytes__) for key, data in _documents(contents).items()]
    files.write_files(store, contents.chunks)
    files.write_files(store, [item for item in documents if item[0] == METADATA])
    files.write_files(store, [item for item in documents if item[0] != METADATA])
    for folder in store.glob(f"{CHECKPOINT_PREFIX}*"):
        if folder.name not in contents.groups:
            shutil.rmtree(folder)


def create(store: Path, contents: Contents) -> StoreLock:
    """Make a new store, whole or not at all, and lock it."""
    if os.path.lexists(store):
        raise InputError(
            f"{store} already exists and is never overwritten. Choose another --out, or continue "
            "that run with `ptmpi resume`."
        )
    draft = store.with_name(f".ptmpi-{uuid.uuid4().hex}{files.PARTIAL}")
    try:
        draft.mkdir(parents=True)
        lock = StoreLock(draft, leader=True)
        commit(draft, contents)
        draft.rename(store)
        files.sync_folder(store.parent)
    except OSError as error:
        shutil.rmtree(draft, ignore_errors=True)
        raise InputError(
            f"cannot create {store}: {error.strerror}. Choose another --out."
        ) from None
    return lock


def publish_progress(store: Path, attributes: dict[str, Any]) -> None:
    """Tell readers how far the job is. Nothing depends on it, so it is not synced."""
    document = json.dumps(_group(attributes)).encode()
    files.replace_file(store / PROGRESS / METADATA, document, durable=False)

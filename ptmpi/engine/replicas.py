"""A block of replicas, in packs of lanes."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ptmpi.backends import CPU, Backend
from ptmpi.kernels.streams import fill_uniform

_BAND_ROWS = 4096


@dataclass
class Replicas:
    """Arrays are (pack, lane) or (pack, row, lane), so that a row of a pack is one vector."""

    state: np.ndarray  # the state and its energy move in a swap; the rest stay on their rung
    energy: np.ndarray
    streams: np.ndarray
    tallies: dict[str, np.ndarray]
    beta: np.ndarray
    rung: np.ndarray
    live: np.ndarray  # False in the lanes that only fill up the last pack
    memory: dict[str, np.ndarray]  # the same on every rank; read-only while exploring
    backend: Backend = CPU  # holds all arrays but `rung`, `live` and `memory`
    allows_teams: bool = True  # whether several threads of a GPU may share a replica

    def uniform(self) -> np.ndarray:
        """A number strictly between 0 and 1 for each replica, from its own stream."""
        values = np.empty(self.energy.shape)
        fill_uniform(self.streams, values)
        return values

    def normal(self) -> np.ndarray:
        """A standard normal for each replica, from its own stream."""
        return np.asarray(np.sqrt(-2 * np.log(self.uniform())) * np.cos(2 * np.pi * self.uniform()))

    def mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> "Replicas":
        """With `change` applied to each array that has packs."""
        rung, live = change(self.rung), change(self.live)
        return self._map_backend_arrays(change, rung=rung, live=live)

    def copy_to(self, backend: Backend) -> "Replicas":
        def copy_array(array: np.ndarray) -> Any:
            copy = backend.create_zeros(array.shape, array.dtype)
            copy[:] = array
            return copy

        return self._map_backend_arrays(copy_array, backend=backend)

    def _map_backend_arrays(self, change: Callable[[np.ndarray], Any], **fields: Any) -> "Replicas":
        for name in ("state", "energy", "streams", "beta"):
            fields[name] = change(getattr(self, name))
        tallies = {name: change(value) for name, value in self.tallies.items()}
        return dataclasses.replace(self, **fields, tallies=tallies)

    def moving(self) -> dict[str, np.ndarray]:
        return {"state": self.state, "energy": self.energy}

    def saved(self) -> dict[str, np.ndarray]:
        """All that a checkpoint must hold of these replicas."""
        tallies = {f"tally_{name}": value for name, value in self.tallies.items()}
        return {**self.moving(), "streams": self.streams, **tallies}


def by_replica(packed: np.ndarray) -> np.ndarray:
    """(pack, ..., lane) as (replica, ...)."""
    packed = np.asarray(packed)
    return np.moveaxis(packed, -1, 1).reshape(len(packed) * packed.shape[-1], *packed.shape[1:-1])


def by_pack(values: np.ndarray, lanes: int) -> np.ndarray:
    """(replica, ...) as (pack, ..., lane), the last replica repeated to fill its pack."""
    packs = -(-len(values) // lanes)
    filled = values[np.minimum(np.arange(packs * lanes), len(values) - 1)]
    return np.ascontiguousarray(np.moveaxis(filled.reshape(packs, lanes, *values.shape[1:]), 1, -1))


def record_type(arrays: dict[str, np.ndarray]) -> np.dtype:
    """The type of one replica's entries in `arrays`, side by side."""
    return np.dtype([(name, array.dtype, array.shape[1:-1]) for name, array in arrays.items()])


def _bands(array: np.ndarray) -> list[Any]:
    """The rows in bands that stay in the cache while lane after lane is picked out."""
    if array.ndim == 2:
        return [()]
    return [(slice(top, top + _BAND_ROWS),) for top in range(0, array.shape[1], _BAND_ROWS)]


def _locate_replicas(arrays: dict[str, np.ndarray], replicas: np.ndarray) -> tuple[slice, Any, Any]:
    """The packs that hold `replicas`, which are all that a GPU copies; each one's pack there; its lane."""
    pack, lane = np.divmod(replicas, arrays["energy"].shape[1])
    packs = slice(int(pack.min()), int(pack.max()) + 1) if len(pack) else slice(0, 0)
    return packs, pack - packs.start, lane


def take_records(arrays: dict[str, np.ndarray], kind: np.dtype, replicas: np.ndarray) -> np.ndarray:
    """The entries of some replicas as bytes, (replica, byte)."""
    records = np.empty(len(replicas), kind)
    packs, pack, lane = _locate_replicas(arrays, replicas)
    for name, array in arrays.items():
        values = np.asarray(array[packs])
        for rows in _bands(array):
            records[name][:, *rows] = values[pack, *rows, lane]
    return records.view(np.uint8).reshape(len(replicas), kind.itemsize)


def put_records(
    arrays: dict[str, np.ndarray], kind: np.dtype, replicas: np.ndarray, data: np.ndarray
) -> None:
    """Write back what `take_records` gave."""
    records = data.view(kind)[:, 0]
    packs, pack, lane = _locate_replicas(arrays, replicas)
    for name in kind.names or ():
        destination = arrays[name][packs]
        values = np.asarray(destination)
        for rows in _bands(values):
            values[pack, *rows, lane] = records[name][:, *rows]
        if values is not destination:
            destination[:] = values

"""Keeping a rank's draws until a chunk is full, and writing them."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ptmpi.engine.layout import Layout
from ptmpi.engine.model import Arrays, Model
from ptmpi.engine.replicas import Replicas
from ptmpi.engine.target_draws import TargetDraws, select_variables
from ptmpi.parallel.world import World
from ptmpi.store.chunks import Chunked
from ptmpi.store.files import File
from ptmpi.store.variables import ENERGY, assign_array_names, encode_key

_BUFFER_BYTES = 32e6  # for the whole grid, so that chunks do not depend on the number of ranks
_FEWEST_DRAWS, _ROOM_TO_EXTEND = 32, 256

Shapes = dict[str, list[int]]


def recorded(model: Model, replicas: Replicas) -> Arrays:
    """The energy and the model's variables, by key."""
    variables = {encode_key(name): values for name, values in model.record(replicas).items()}
    return {ENERGY: replicas.energy, **variables}


def recorded_shapes(model: Model, replicas: Replicas) -> Shapes:
    """The shape of one replica's draw of each variable."""
    return {name: list(values.shape[1:-1]) for name, values in recorded(model, replicas).items()}


def bytes_per_replica(shapes: Shapes) -> int:
    return 8 * sum(math.prod(shape) for shape in shapes.values())


def choose_chunk_draws(bytes_per_draw: int, draws: int) -> int:
    affordable = int(_BUFFER_BYTES / bytes_per_draw)
    return min(max(affordable, min(draws, _FEWEST_DRAWS), 1), max(draws, _ROOM_TO_EXTEND))


class Draws:
    def __init__(
        self,
        layout: Layout,
        lanes: int,
        shapes: Shapes,
        chunk_draws: int,
        posterior: bool,
        max_summary_quantities: float = 0,
    ) -> None:
        self.layout, self.lanes, self.shapes, self.chunk_draws = layout, lanes, shapes, chunk_draws
        self.posterior = [name for name in shapes if name != ENERGY] if posterior else []
        self._chain_names = assign_array_names(shapes, "chains")
        self._posterior_names = assign_array_names(shapes, "posterior")
        first_target = max((layout.rungs - 1) * layout.ladders - layout.first, 0)
        self._target_replicas = slice(min(first_target, layout.count), layout.count)
        self._target_draws = TargetDraws(
            {key: shapes[key] for key in select_variables(shapes, max_summary_quantities)},
            layout.ladders,
            layout.count - self._target_replicas.start,
        )
        packs = -(-layout.count // lanes)
        # (draw, pack, lane, ...): the replicas of a tile are then a plain slice.
        self._buffers = {
            name: np.empty((chunk_draws, packs, lanes, *shape)) for name, shape in shapes.items()
        }
        self._as_recorded = {
            name: np.moveaxis(buffer, 2, -1) for name, buffer in self._buffers.items()
        }

    def keep(self, draw: int, packs: slice, values: Arrays) -> None:
        for name, buffer in self._as_recorded.items():
            buffer[draw % self.chunk_draws, packs] = values[name]

    def arrays(self, draws: int) -> dict[str, Chunked]:
        """The store's arrays of draws, by path, when `draws` are committed."""
        layout, arrays = self.layout, []
        for name, shape in self.shapes.items():
            extra = tuple(self._get_dimension_name(name, axis) for axis in range(len(shape)))
            size, chunk = (layout.ladders, draws, *shape), (layout.tile, self.chunk_draws, *shape)
            names = ("chain", "draw", *extra)
            arrays.append(
                Chunked(
                    self._get_chain_path(name),
                    (layout.rungs, *size),
                    (1, *chunk),
                    "float64",
                    ("rung", *names),
                )
            )
            if name in self.posterior:
                arrays.append(
                    Chunked(self._get_posterior_path(name), size, chunk, "float64", names)
                )
        return {array.path: array for array in arrays}

    def _get_chain_path(self, key: str) -> str:
        return f"chains/{self._chain_names[key]}"

    def _get_posterior_path(self, key: str) -> str:
        return f"posterior/{self._posterior_names[key]}"

    def _get_dimension_name(self, key: str, axis: int) -> str:
        name = f"{self._posterior_names[key]}_dim_{axis}"
        while name in self._posterior_names.values():  # xarray would take that for a coordinate
            name += "_"
        return name

    def _pieces(self, draws: int) -> Iterator[tuple[str, tuple[int, int, int], np.ndarray]]:
        """The chunks that hold the last of `draws`: variable, index, and (ladder, draw, ...)."""
        number, last = divmod(draws - 1, self.chunk_draws)
        for rung, place, replicas in self.layout.tiles() if draws else ():
            for name, buffer in self._buffers.items():
                flat = buffer.reshape(self.chunk_draws, -1, *self.shapes[name])
                yield name, (rung, place, number), flat[: last + 1, replicas].swapaxes(0, 1)

    def files(self, draws: int, copy: bool) -> Iterator[File]:
        """This rank's newest chunks, for `write_files`."""
        self._retain_target_draws(draws)  # the buffers are reused once they are written
        arrays = self.arrays(draws)
        for name, index, values in self._pieces(draws):
            values = values.copy() if copy else values
            yield arrays[self._get_chain_path(name)].file(index, values[np.newaxis])
            if name in self.posterior and index[0] == self.layout.rungs - 1:
                yield arrays[self._get_posterior_path(name)].file(index[1:], values)

    def gather_target_draws(self, world: World, draws: int) -> Arrays:
        """Return `Round.target_draws` when `draws` have been kept. Collective."""
        self._retain_target_draws(draws)
        return self._target_draws.gather_ladders(world, draws)

    def _retain_target_draws(self, draws: int) -> None:
        chunk = {}
        for key in self._target_draws.values:
            buffer = self._buffers[key]
            shape = (self.chunk_draws, buffer.shape[1] * self.lanes, *self.shapes[key])
            chunk[key] = buffer.reshape(shape)[:, self._target_replicas]
        first_draw = (draws - 1) // self.chunk_draws * self.chunk_draws
        self._target_draws.add_chunk(first_draw, draws, chunk)

    def reload(self, store: Path, draws: int) -> None:
        """Take up the chunks that an earlier job left part-filled, and the last rung's draws."""
        arrays, last_rung = self.arrays(draws), self.layout.rungs - 1

        def read_chunk(name: str, index: tuple[int, int, int], values: np.ndarray) -> None:
            chunk = arrays[self._get_chain_path(name)].read(store, index)
            values[:] = chunk[0, : len(values), : values.shape[1]]

        for end_draw in range(self.chunk_draws, draws, self.chunk_draws):
            for name, index, values in self._pieces(end_draw):
                if index[0] == last_rung and name in self._target_draws.values:
                    read_chunk(name, index, values)
            self._retain_target_draws(end_draw)
        for name, index, values in self._pieces(draws):
            read_chunk(name, index, values)
        self._retain_target_draws(draws)

"""The stored draws of the last rung, kept in memory for convergence diagnostics."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ptmpi.engine.model import Arrays
from ptmpi.parallel.world import World
from ptmpi.store.variables import ENERGY

_MAX_VALUES = 2**20  # over all ladders and variables; beyond it the draws are thinned
_MIN_CAPACITY = 32  # draws of each ladder


def select_variables(shapes: Mapping[str, Sequence[int]], max_quantities: float) -> list[str]:
    """Return the keys of the energy and of the variables that fit into `max_quantities` numbers."""
    if not max_quantities:
        return []
    keys, remaining = [ENERGY], max_quantities
    for key, shape in shapes.items():
        if key != ENERGY and math.prod(shape) <= remaining:
            keys.append(key)
            remaining -= math.prod(shape)
    return keys


class TargetDraws:
    """Every `stride`-th draw of this rank's ladders on the last rung.

    The stride is a power of two that depends only on the number of draws, so the contents do not
    depend on the ranks, the chunks or the resumes.
    """

    def __init__(
        self, shapes: Mapping[str, Sequence[int]], ladder_count: int, local_ladder_count: int
    ) -> None:
        values_per_draw = ladder_count * sum(math.prod(shape) for shape in shapes.values())
        self._capacity = max(_MAX_VALUES // max(values_per_draw, 1), _MIN_CAPACITY)
        self.values = {
            key: np.empty((0, local_ladder_count, *shape)) for key, shape in shapes.items()
        }
        self.draw_count, self.stride = 0, 1

    def add_chunk(self, first_draw: int, end_draw: int, chunk: Arrays) -> None:
        """Add the new draws before `end_draw`; `chunk` is (draw, ladder, ...) from `first_draw`."""
        if end_draw <= self.draw_count:
            return
        stride = self.stride
        while end_draw > stride * self._capacity:
            stride *= 2
        next_draw = -(-self.draw_count // stride) * stride
        new_draws = slice(next_draw - first_draw, end_draw - first_draw, stride)
        self.values = {
            key: np.concatenate([values[:: stride // self.stride], chunk[key][new_draws]])
            for key, values in self.values.items()
        }
        self.draw_count, self.stride = end_draw, stride

    def gather_ladders(self, world: World, end_draw: int) -> Arrays:
        """Return all ladders' draws before `end_draw`, as (draw, ladder, ...), on the coordinator."""
        if not self.values or not end_draw:
            return {}
        row_count = -(-end_draw // self.stride)
        parts = world.gather({key: values[:row_count] for key, values in self.values.items()})
        if not world.is_coordinator:
            return {}
        return {key: np.concatenate([part[key] for part in parts], axis=1) for key in self.values}

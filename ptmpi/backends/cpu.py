"""The CPU back end, whose methods are the interface of every back end."""

import functools
from typing import Any

import numpy as np

from ptmpi.kernels.compiler import kernel
from ptmpi.kernels.lanes import aligned_zeros, load, select, store

_ROWS_AT_ONCE = 32


class Backend:
    """Arrays are NumPy's, and a kernel runs on the calling thread."""

    is_host = True

    def create_zeros(self, shape: tuple[int, ...], dtype: Any = np.float64) -> Any:
        return aligned_zeros(shape, dtype)

    def require_memory(self, byte_count: int, purpose: str) -> None:
        """Raise InputError unless the device has `byte_count` bytes free. The host is checked apart."""

    def run(self, function: Any, *arguments: Any) -> None:
        """Run a step, or a kernel that only allocates workspaces, calls steps and invokes kernels."""
        function(*arguments)

    def swap_states(self, array: Any, moves: np.ndarray, ladders: int) -> None:
        """In `array` (pack, row, lane), swap replicas r and r + `ladders` where `moves[r]` is 1."""
        _create_swap_kernel(array.shape[-1])(array, moves, ladders)


CPU = Backend()


@functools.cache
def _create_swap_kernel(lanes: int) -> Any:
    def swap(array: Any, moves: Any, ladders: int) -> None:
        """Lay some rows out by replica, where a partner is `ladders` along, and blend them back."""
        packs, rows, _ = array.shape
        ways, swaps = np.zeros(packs * lanes, np.int8), False
        for replica in range(len(moves) - ladders):
            if moves[replica] == 1:
                ways[replica], ways[replica + ladders], swaps = 1, -1, True
        reach = min(ladders, len(ways))
        lines = np.empty((min(rows, _ROWS_AT_ONCE), len(ways) + 2 * reach), array.dtype)
        for top in range(0, rows * swaps, _ROWS_AT_ONCE):
            height = min(_ROWS_AT_ONCE, rows - top)
            for pack in range(packs):
                for row in range(height):
                    store(lines, (row, reach + pack * lanes), load(array, (pack, top + row), lanes))
            for pack in range(packs):
                at = pack * lanes
                way = load(ways, at, lanes)
                for row in range(height):
                    below = load(lines, (row, at), lanes)
                    above = load(lines, (row, at + 2 * reach), lanes)
                    own = load(array, (pack, top + row), lanes)
                    store(
                        array,
                        (pack, top + row),
                        select(way > 0, above, select(way < 0, below, own)),
                    )

    return kernel(swap)

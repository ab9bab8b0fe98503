"""Which rank owns which cells of the grid. Cell number = rung * ladders + ladder."""

from collections.abc import Iterator

import numpy as np


def choose_tile(rungs: int, ladders: int, lanes: int, ranks: int) -> int:
    """The ladders in a tile. It shapes the store's chunks, never the values in them.

    Files cost more than steps do, so a rung is cut in two, or into as many as there are ranks to
    share it; but not within `lanes`, which one rank steps as fast as a single replica.
    """
    packs = -(-ladders // lanes)
    return min(max(packs // max(2, -(-ranks // rungs)), 1) * lanes, ladders)


class Layout:
    """Ranks own whole rungs or, when they outnumber the rungs, whole tiles of one rung.

    A tile is `tile` neighbouring ladders of a rung, and one chunk of the store. So no two ranks
    ever share a chunk, and ranks beyond the number of tiles own nothing.
    """

    def __init__(self, rungs: int, ladders: int, tile: int, ranks: int, rank: int) -> None:
        self.rungs, self.ladders, self.tile = rungs, ladders, tile
        tiles = -(-ladders // tile)
        self.busy_ranks = min(ranks, rungs * tiles)
        if ranks <= rungs:
            starts = [-(-r * rungs // ranks) * ladders for r in range(ranks)]
        else:
            sharers = np.diff(np.arange(rungs + 1) * self.busy_ranks // rungs)
            starts = [
                rung * ladders + part * tiles // count * tile
                for rung, count in enumerate(sharers)
                for part in range(count)
            ]
        self.bounds = np.array(starts + [rungs * ladders] * (ranks + 1 - len(starts)))
        self.first, self.end = int(self.bounds[rank]), int(self.bounds[rank + 1])
        self.count = self.end - self.first

    def owners(self, cells: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.bounds, cells, side="right") - 1

    def tiles(self) -> Iterator[tuple[int, int, slice]]:
        """This rank's tiles: the rung, the place along it, and which of the rank's replicas."""
        cell = self.first
        while cell < self.end:
            rung, ladder = divmod(cell, self.ladders)
            end = cell + min(self.tile, self.ladders - ladder)
            yield rung, ladder // self.tile, slice(cell - self.first, end - self.first)
            cell = end

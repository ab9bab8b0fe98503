"""Carrying out the swaps that the coordinator accepted."""

import numpy as np

from ptmpi.engine.layout import Layout
from ptmpi.engine.replicas import Replicas, put_records, record_type, take_records
from ptmpi.parallel.world import World


class Trader:
    def __init__(self, world: World, layout: Layout, replicas: Replicas) -> None:
        self.world, self.layout, self.replicas = world, layout, replicas
        self._moving = replicas.moving()
        packs, lanes = replicas.energy.shape
        self._rows = (replicas.state, replicas.energy.reshape((packs, 1, lanes)))
        self._kind = record_type(self._moving)
        # For each neighbouring rank: the way to it, and which replicas here have partners there.
        self._borders: dict[int, tuple[int, np.ndarray]] = {}
        cells = np.arange(layout.first, layout.end)
        for way in (-1, 1):
            owners = layout.owners(cells + way * layout.ladders)
            for peer in set(owners.tolist()) - {-1, world.rank, world.size}:
                self._borders[peer] = way, np.flatnonzero(owners == peer)

    def trade(self, all_moves: np.ndarray) -> None:
        """`all_moves` says for each cell of the grid which way its state goes."""
        moves = all_moves[self.layout.first : self.layout.end]
        for array in self._rows:
            self.replicas.backend.swap_states(array, moves, self.layout.ladders)
        if not self._borders:
            return
        leaving = {peer: near[moves[near] == way] for peer, (way, near) in self._borders.items()}
        parcels = {
            peer: take_records(self._moving, self._kind, replicas)
            for peer, replicas in leaving.items()
            if len(replicas)
        }
        for peer, parcel in self.world.trade(parcels).items():
            put_records(self._moving, self._kind, leaving[peer], parcel)

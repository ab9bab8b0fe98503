"""The kernels that supply a fit with samples: snapshots of sweeps, and short chains from the data.

A snapshot is a state at eight sites to the byte. Each replica keeps its latest ones in a ring.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ptmpi.kernels.compiler import helper, inline, kernel
from ptmpi.kernels.lanes import add, convert, like, load, mask_bits, select, store
from ptmpi.kernels.streams import uniform_in
from ptmpi.kernels.sweeps import SPINS


class Camera(NamedTuple):
    film: np.ndarray  # (pack, slot * byte, lane)
    clock: np.ndarray  # (pack, 1, lane): steps of this round
    beta: np.ndarray  # only packs with a replica at beta = 1 are filmed
    stride: int  # steps from one snapshot to the next
    slots: int


def bytes_a_state(size: int) -> int:
    return -(-size // 8)


def developed(film: np.ndarray, size: int) -> np.ndarray:
    """Snapshots (..., byte) as rows of 0 and 1."""
    flat = film.reshape(-1, bytes_a_state(size))
    return np.unpackbits(flat, axis=1, count=size, bitorder="little")


@inline
def _tick(camera: Camera, pack: int) -> int:
    """Count a step. Returns the slot that it fills, or -1."""
    add(camera.clock, pack, like(load(camera.clock, pack, SPINS), 1.0))
    taken, early = divmod(int(camera.clock[pack, 0, 0]), camera.stride)
    return -1 if early else (taken - 1) % camera.slots


@inline
def _shoot(film: Any, state: Any, pack: int, slot: int) -> None:
    size = state.shape[1]
    width = (size + 7) // 8
    for byte in range(width):
        bits = like(convert(load(state, pack, SPINS), np.uint8), 0)
        for site in range(8 * byte, min(8 * byte + 8, size)):
            bits = select(load(state, (pack, site), SPINS) > 0, bits | (1 << site % 8), bits)
        store(film, (pack, slot * width + byte), bits)


@helper
def film_sweep(camera: Camera, state: Any, energy: Any, pack: int) -> None:
    slot = _tick(camera, pack)
    if slot >= 0 and mask_bits(load(camera.beta, pack, SPINS) == 1.0):
        _shoot(camera.film, state, pack, slot)


@functools.partial(helper, fastmath={"reassoc"})
def _pull(couplings: Any, site: int, spins: Any) -> float:
    total = 0.0
    for other in range(len(spins)):
        total += couplings[site, other] * spins[other]
    return total


@inline
def _update_at_random(
    machine: Any, spins: Any, updates: int, streams: Any, pack: int, lane: int
) -> None:
    fields, couplings = machine
    for _ in range(updates):
        site = int(uniform_in(streams, pack, lane) * len(spins))
        field = fields[site] + _pull(couplings, site, spins)
        up = uniform_in(streams, pack, lane) * (1 + math.exp(-2 * field)) < 1
        spins[site] = 2.0 * up - 1.0


@kernel
def film_from_data(
    camera: Camera, origins: Any, machine: Any, rows: Any, updates: int, replicas: Any, steps: int
) -> None:
    """For each snapshot: a random row, kept in `origins`, and then Gibbs `updates` of random sites."""
    state, streams = replicas
    spins, ends = np.empty(state.shape[1]), np.empty((state.shape[1], SPINS), np.int8)
    for pack in range(len(state)):
        for _ in range(steps):
            slot = _tick(camera, pack)
            if slot < 0:
                continue
            for lane in range(SPINS):
                row = int(uniform_in(streams, pack, lane) * len(rows))
                for site in range(len(spins)):
                    spins[site] = state[pack, site, lane] = 2 * np.int8(rows[row, site]) - 1
                _update_at_random(machine, spins, updates, streams, pack, lane)
                for site in range(len(spins)):
                    ends[site, lane] = spins[site]
            _shoot(origins, state, pack, slot)
            for site in range(len(spins)):
                store(state, (pack, site), load(ends, site, SPINS))
            _shoot(camera.film, state, pack, slot)

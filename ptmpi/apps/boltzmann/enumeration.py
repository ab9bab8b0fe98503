"""Sums over all 2^d states, one cached block at a time, so that memory does not grow with d.

A machine is an upper triangular `form` with theta on its diagonal: the energy of x is x' form x.
Bit i of a state's number is x[i]. The lowest four bits are lanes, and the highest number the block.
"""

import functools
from typing import Any

import numpy as np

from ptmpi.kernels import maths
from ptmpi.kernels.compiler import helper, kernel
from ptmpi.kernels.lanes import PACK, add, aligned_zeros, like, load, store
from ptmpi.kernels.streams import uniform_in

_LANE_BITS, _BLOCK_BITS = 4, 15
_NEVER = 1e4  # the theta of the variables that fill up a machine smaller than the lanes
_LANES = np.arange(PACK)
_SUPERSETS = (_LANES[:, None] & _LANES == _LANES).astype(float)


@helper
def _fill_linear(fields: Any, base: float, out: Any) -> None:
    """out[state] = base + fields . state"""
    out[0] = base
    for bit in range(len(fields)):
        half = 1 << bit
        if half < PACK:
            for state in range(half):
                out[half + state] = out[state] + fields[bit]
        else:
            for state in range(0, half, PACK):
                store(out, half + state, load(out, state, PACK) + fields[bit])


@kernel
def _fill_inner(form: Any, bits: int, inner: Any) -> None:
    """The energies of the states of the first block."""
    fields = np.empty(bits)
    for bit in range(bits):
        for other in range(bit):
            fields[other] = form[other, bit]
        _fill_linear(fields[:bit], form[bit, bit], inner[1 << bit :])
        for state in range(1 << bit):
            inner[(1 << bit) + state] += inner[state]


@helper
def _fill_weights(machine: Any, block: int, weights: Any) -> float:
    form, inner, bits, origin = machine
    fields, base = np.zeros(bits), -origin
    for high in range(bits, len(form)):
        if block >> (high - bits) & 1:
            for low in range(bits):
                fields[low] += form[low, high]
            for other in range(bits, high + 1):
                base += form[other, high] * (block >> (other - bits) & 1)
    _fill_linear(fields, base, weights)
    sums = like(load(weights, 0, PACK), 0.0)
    for state in range(0, len(weights), PACK):
        weight = maths.exp(-(load(weights, state, PACK) + load(inner, state, PACK)))
        store(weights, state, weight)
        sums += weight
    by_lane, total = np.empty(PACK), 0.0
    store(by_lane, 0, sums)
    for lane in range(PACK):
        total += by_lane[lane]
    return total


@kernel
def _sum_blocks(machine: Any, weights: Any, sets: Any, sums: Any, totals: Any) -> None:
    """Each block's total and, for each of `sets` of the bits above the lanes, its states' weights."""
    bits = machine[2] - _LANE_BITS
    for block in range(len(totals)):
        totals[block] = _fill_weights(machine, block, weights)
        half = PACK
        while len(sets) and half < len(weights):  # the zeta transform: sums over supersets
            for first in range(0, len(weights), 2 * half):
                for state in range(first, first + half, PACK):
                    add(weights, state, load(weights, state + half, PACK))
            half *= 2
        for place in range(len(sets)):
            if (sets[place] >> bits) & ~block == 0:
                add(sums, place, load(weights, (sets[place] & ((1 << bits) - 1)) * PACK, PACK))


@kernel
def _draw(machine: Any, running: Any, streams: Any, state: Any) -> None:
    weights, bits = np.empty(len(machine[1])), machine[2]
    for pack in range(len(state)):
        for lane in range(state.shape[2]):
            mark, block, stride = uniform_in(streams, pack, lane) * running[-1], 0, len(running)
            while stride > 1:
                stride //= 2
                block += stride * (running[block + stride - 1] < mark)
            rest, low = uniform_in(streams, pack, lane) * _fill_weights(machine, block, weights), 0
            while rest > weights[low] and low < len(weights) - 1:
                rest, low = rest - weights[low], low + 1
            for site in range(state.shape[1]):
                state[pack, site, lane] = ((block << bits) + low) >> site & 1


def _machine(form: np.ndarray, origin: float, most_bits: int) -> tuple[Any, ...]:
    """Weights are exp(origin - energy)."""
    padded = _NEVER * np.eye(max(len(form), _LANE_BITS))
    padded[: len(form), : len(form)] = form
    bits = min(len(padded), max(most_bits, _LANE_BITS))
    _fill_inner(padded, bits, inner := aligned_zeros((1 << bits,)))
    return padded, inner, bits, float(origin)


def _summed(machine: tuple[Any, ...], sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    form, inner, bits, _ = machine
    sums, totals = aligned_zeros((len(sets), PACK)), np.empty(1 << (len(form) - bits))
    _sum_blocks(machine, aligned_zeros(inner.shape), sets, sums, totals)
    return sums, totals


@functools.lru_cache(maxsize=4)
def _products(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The sets that products of two features need, and where each product is among their sums."""
    first, second = np.triu_indices(size)
    features = (1 << first) | (1 << second)
    products = features[:, None] | features
    sets, places = np.unique(products >> _LANE_BITS, return_inverse=True)
    return sets, places.reshape(products.shape) * PACK + products % PACK


def feature_moments(form: np.ndarray, origin: float) -> tuple[float, np.ndarray]:
    """log Z + origin, and the mean products of the features x[i] x[j], i <= j.

    An `origin` at the data's mean energy keeps the sum above 1, so it can only fail by overflow.
    """
    sets, places = _products(len(form))
    sums, totals = _summed(_machine(form, origin, _BLOCK_BITS), sets)
    with np.errstate(all="ignore"):
        total = totals.sum()
        return float(np.log(total)), (sums @ _SUPERSETS / total).ravel()[places]


class ExactDraws:
    """Independent draws: first a block by its total weight, then a state within it."""

    def __init__(self, form: np.ndarray, origin: float) -> None:
        self._machine = _machine(form, origin, len(form) // 2)
        self._running = np.cumsum(_summed(self._machine, np.empty(0, np.int64))[1])

    def fill(self, streams: np.ndarray, state: np.ndarray) -> None:
        _draw(self._machine, self._running, streams, state)

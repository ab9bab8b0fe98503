"""Random streams: one xoshiro256++ generator (Blackman and Vigna) for each cell of the grid.

In a kernel a stream is a tuple of four words, scalars or lanes. Each draw returns the value and
the stream that follows it.
"""

import math
from typing import Any

import numpy as np

from ptmpi.kernels import maths
from ptmpi.kernels.compiler import inline, kernel
from ptmpi.kernels.lanes import PACK, like, load, reinterpret, store

WORDS = 4
# Families of streams that one seed gives. Replicas take even ones, and their swaps the next.
REPLICAS, REGRIDDED = 0, 2
_ONE_BITS = np.float64(1).view(np.uint64)


def seed_streams(seed: int, family: int, first: int, count: int) -> np.ndarray:
    """Starting words, shape (count, 4), for streams `first` onwards of one family."""
    key = np.random.SeedSequence(seed, spawn_key=(family,)).generate_state(2, np.uint64)
    counter = np.random.Philox(key=key, counter=first)
    return np.asarray(counter.random_raw(WORDS * count)).reshape(count, WORDS)


@inline
def load_streams(streams: Any, pack: int) -> Any:
    return (
        load(streams, (pack, 0), PACK),
        load(streams, (pack, 1), PACK),
        load(streams, (pack, 2), PACK),
        load(streams, (pack, 3), PACK),
    )


@inline
def store_streams(streams: Any, pack: int, stream: Any) -> None:
    for word in range(WORDS):
        store(streams, (pack, word), stream[word])


@inline
def random_bits(stream: Any) -> Any:
    a, b, c, d = stream
    total = a + d
    bits = ((total << np.uint64(23)) | (total >> np.uint64(41))) + a
    c, d = c ^ a, d ^ b
    rotated = (d << np.uint64(45)) | (d >> np.uint64(19))
    return bits, (a ^ d, b ^ c, c ^ (b << np.uint64(17)), rotated)


@inline
def short_random_bits(stream: Any) -> Any:
    """xoshiro128++, on lanes of 32 bits: the low halves of a stream's words."""
    a, b, c, d = stream
    total = like(a, a + d)
    c, d = like(a, c ^ a), like(a, d ^ b)
    bits = like(a, like(a, (total << 7) | (total >> 25)) + a)
    rotated = like(a, (d << 11) | (d >> 21))
    return bits, (like(a, a ^ d), like(a, b ^ c), like(a, c ^ (b << 9)), rotated)


@inline
def uniform(stream: Any) -> Any:
    """Uniform on 2^52 points strictly between 0 and 1, symmetric about a half."""
    bits, stream = random_bits(stream)
    return reinterpret((bits >> np.uint64(12)) | _ONE_BITS, np.float64) - (1 - 2.0**-53), stream


@inline
def normal_pair(stream: Any) -> Any:
    """Two independent standard normals on lanes (Box and Muller)."""
    u, stream = uniform(stream)
    v, stream = uniform(stream)
    radius, angle = math.sqrt(-2.0 * maths.log(u)), 2 * math.pi * v
    return radius * maths.cos(angle), radius * maths.sin(angle), stream


@inline
def uniform_in(streams: Any, row: int, lane: int) -> float:
    """A draw from the single stream `streams[row, :, lane]`, which it advances."""
    u, words = uniform(
        (streams[row, 0, lane], streams[row, 1, lane], streams[row, 2, lane], streams[row, 3, lane])
    )
    for word in range(WORDS):
        streams[row, word, lane] = words[word]
    return u


@kernel
def fill_uniform(streams: Any, out: Any) -> None:
    for pack in range(len(out)):
        for lane in range(out.shape[1]):
            out[pack, lane] = uniform_in(streams, pack, lane)

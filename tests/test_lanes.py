"""Vector maths and random streams."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ptmpi.engine.replicas import by_pack
from ptmpi.kernels import streams
from ptmpi.kernels.compiler import kernel
from ptmpi.kernels.lanes import PACK, load, store
from ptmpi.testing import assert_same_distribution


@kernel
def _apply(x, out):
    for first in range(0, len(x), PACK):
        v = load(x, first, PACK)
        store(out, (0, first), math.exp(v))
        store(out, (1, first), np.log(v))
        store(out, (2, first), math.sin(v))
        store(out, (3, first), np.cos(v))
        store(out, (4, first), math.tanh(v))
        store(out, (5, first), v**2)
        store(out, (6, first), abs(v) ** 0.3)


REFERENCES = [
    np.exp,
    np.log,
    np.sin,
    np.cos,
    np.tanh,
    np.square,
    lambda x: abs(x) ** np.float64(0.3),
]


def apply(x):
    x = np.resize(np.asarray(x, float), -(-len(x) // PACK) * PACK)
    out = np.empty((len(REFERENCES), len(x)))
    _apply(x, out)
    return x, out


def assert_within_two_ulps(x):
    x, out = apply(x)
    for found, reference in zip(out, REFERENCES, strict=True):
        with np.errstate(all="ignore"):
            exact = reference(x.astype(np.longdouble)).astype(float)
        finite = np.isfinite(exact)
        np.testing.assert_array_equal(found[~finite], exact[~finite])
        np.testing.assert_array_max_ulp(found[finite], exact[finite], 2)


@pytest.mark.parametrize("scale", [1e-310, 1e-8, 1, 30, 700, 1e5, 1e18])
def test_functions_are_within_two_ulps(scale):
    assert_within_two_ulps(np.random.default_rng(0).uniform(-1, 1, 50_000) * scale)


def test_functions_at_their_edges():
    assert_within_two_ulps(
        [0, np.inf, -np.inf, np.nan, 709.7, 709.9, -745, -746, 5e-324, 1 + 1e-15]
    )
    assert_within_two_ulps(np.arange(4000) * np.pi / 2)


@given(st.lists(st.floats(), min_size=1, max_size=PACK))
def test_a_lane_does_not_depend_on_its_neighbours(values):
    together, alone = apply(values)[1], apply(values[:1])[1]
    np.testing.assert_array_equal(together[:, 0], alone[:, 0])


@kernel
def _draw(words, bits, uniforms, normals):
    stream = streams.load_streams(words, 0)
    for i in range(len(bits)):
        value, stream = streams.random_bits(stream)
        store(bits, i, value)
    for i in range(len(uniforms)):
        u, stream = streams.uniform(stream)
        a, b, stream = streams.normal_pair(stream)
        store(uniforms, i, u)
        store(normals, (i, 0), a)
        store(normals, (i, 1), b)


def draw(words, n):
    out = np.empty((4, PACK), np.uint64), np.empty((n, PACK)), np.empty((n, 2, PACK))
    _draw(by_pack(words, PACK), *out)
    return out


def test_the_generator_is_xoshiro256_plus_plus():
    bits = draw(np.array([[1, 2, 3, 4]], np.uint64), 0)[0][:, 0]
    assert bits.tolist() == [41943041, 58720359, 3588806011781223, 3591011842654386]


def test_draws_have_their_distributions_and_streams_are_unrelated():
    _, uniforms, normals = draw(streams.seed_streams(0, streams.REPLICAS, 0, PACK), 20_000)
    generator = np.random.default_rng(0)
    assert_same_distribution(uniforms, generator.random(uniforms.shape))
    assert stats.kstest(normals.ravel(), "norm").pvalue > 1e-4
    correlations = np.corrcoef(np.c_[uniforms, normals.reshape(len(normals), -1)].T)
    assert np.abs(np.triu(correlations, 1)).max() * np.sqrt(len(uniforms)) < 5


@given(st.integers(0, 2**128), st.integers(0, 50))
def test_a_stream_depends_only_on_the_seed_and_its_cell(seed, first):
    whole = streams.seed_streams(seed, streams.REPLICAS, 0, 60)
    np.testing.assert_array_equal(
        streams.seed_streams(seed, streams.REPLICAS, first, 5), whole[first : first + 5]
    )
    assert not np.isin(streams.seed_streams(seed, streams.REPLICAS + 1, 0, 60), whole).any()

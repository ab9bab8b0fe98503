"""The metadata that ptmpi writes for itself is what zarr would write."""

import json

import pytest
import zarr
from zarr.codecs import ZstdCodec

from ptmpi.store.chunks import COMPRESSION, Chunked


@pytest.mark.parametrize(
    "dtype", ["float64", "float32", "int8", "uint8", "int64", "uint64", "bool"]
)
@pytest.mark.parametrize("shape", [(), (0,), (3, 5)])
def test_arrays(dtype, shape):
    array, files = Chunked("a", shape, (2,) * len(shape), dtype, ("i", "j")[: len(shape)]), {}
    zarr.create_array(
        zarr.storage.MemoryStore(files),
        shape=shape,
        chunks=array.chunk,
        dtype=dtype,
        fill_value=array.fill_value,
        dimension_names=array.dimensions,
        compressors=ZstdCodec(**COMPRESSION),
        chunk_key_encoding={"name": "default", "separator": "."},
    )
    assert array.metadata() == json.loads(files["zarr.json"].to_bytes())


def test_the_consolidated_copy_matches_the_nodes(short_run):
    def nodes(consolidated):
        root = zarr.open_group(short_run.path, mode="r", use_consolidated=consolidated)
        members = root.members(max_depth=None)
        return {
            path: json.dumps([dict(node.attrs), getattr(node, "shape", None)])
            for path, node in members
        }

    with pytest.warns(UserWarning, match=".lock"):
        assert nodes(True) == nodes(False)
    assert "checkpoint_1/ledger/stones" in nodes(True)

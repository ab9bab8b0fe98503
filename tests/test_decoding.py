"""Every reader accepts the encodings that Excel writes, and compressed files."""

import bz2
import gzip
from pathlib import Path

import pytest
from support import assert_refused, cli

import ptmpi
from ptmpi.apps.boltzmann.data import read_data
from ptmpi.apps.decoding import read_text
from ptmpi.apps.pedigree.files import read_people
from ptmpi.apps.spins.files import read_terms

NAMES = ["Zoë", "Šárka €"]
READERS = {
    "source\ttarget\r\n{}\t{}\r\n": lambda path: read_terms(path).labels,
    "id;father;mother;abo\r\n{};;;A\r\n{};;;B\r\n": lambda path: read_people(path).labels,
    "{},{}\r\n1,0\r\n0,1\r\n": lambda path: read_data(path, None, None).names,
}
COMPRESSORS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_names_survive_each_encoding(encoding, suffix):
    path = Path(f"table.csv{suffix}")
    for template, read_names in READERS.items():
        path.write_bytes(COMPRESSORS[suffix](template.format(*NAMES).encode(encoding)))
        assert read_names(str(path)) == NAMES


def test_a_compressed_csv_of_bare_pairs_has_no_counts():
    Path("edges.csv.gz").write_bytes(gzip.compress(b"3,2\n1,2\n1,3\n"))
    assert len(read_terms("edges.csv.gz").weights) == 3


@pytest.mark.parametrize("data", [gzip.compress(b"1,2\n" * 99)[:-12], b"1,2\n"])
def test_a_damaged_archive_is_refused(data):
    Path("edges.gz").write_bytes(data)
    with pytest.raises(ptmpi.InputError, match=r"cannot read edges\.gz"):
        read_text(Path("edges.gz"))


def test_a_workbook_is_refused_in_one_line_under_a_utf16_config():
    Path("edges.xlsx").write_bytes(b"PK\x03\x04\x14\x00\x81\x8d\xff")
    Path("settings.toml").write_text("steps = 50\n", "utf-16")
    process = cli("maxcut", "edges.xlsx", "--config=settings.toml")
    assert_refused(process, "edges.xlsx is not a text file")
    assert len(process.stderr.splitlines()) == 1

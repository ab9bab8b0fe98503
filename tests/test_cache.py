"""Compiled kernels are reused, and never when they are out of date."""

import enum
import json
import os
import platform
from pathlib import Path

import numpy as np
import pytest
from support import cli, python

from ptmpi.kernels import cache_files, compiler
from ptmpi.kernels.compiler import kernel
from ptmpi.kernels.fingerprint import fingerprint

SCRIPT = """
import numpy as np
import settings
from ptmpi.kernels.integrator import Integrator

TABLE = np.array([{table}])

def helper(x):
    return x * {helper}

def rhs(t, u, p):
    return (helper(TABLE[0]) + settings.OFFSET,)

print(Integrator(rhs, [], [1], 1e-8).velocity(np.zeros((1, 1)))[0, 0])
"""


def test_an_edit_anywhere_is_compiled_afresh():
    for table, helper, offset in [
        (1.0, 2, 0),
        (3.0, 2, 0),
        (3.0, 5, 0),
        (3.0, 5, 100),
        (1.0, 2, 0),
    ]:
        Path("settings.py").write_text(f"OFFSET = {offset}")
        Path("model.py").write_text(SCRIPT.format(table=table, helper=helper))
        assert float(python("-B", "model.py").stdout) == table * helper + offset


def test_an_enum_counts_by_its_values():
    def using(value):
        limits = enum.Enum("Limits", {"CUT": value})
        return lambda: limits.CUT.value

    assert fingerprint(using(1.0)) == fingerprint(using(1.0)) != fingerprint(using(2.0))


def test_closures_and_data_count_in_a_fingerprint():
    def scaled(factor):
        return lambda x: factor * x

    assert fingerprint(scaled(np.ones(3))) == fingerprint(scaled(np.ones(3)))
    variants = [np.ones(3), np.ones(4), np.ones(3, int), 1.0, 1, (1.0,), scaled(1), scaled(2)]
    assert len({fingerprint(scaled(factor)) for factor in variants}) == len(variants)


@pytest.mark.parametrize("preset", ["default", "classic"])
def test_a_second_process_compiles_nothing(preset):
    script = f"""
import ptmpi
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    ptmpi.lorenz(preset={preset!r}, steps=600, seed=1, progress=False)
print(len(compiled.buffer))
"""
    python("-c", script)
    assert python("-c", script).stdout == "0\n"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize("processor", ["haswell", "x86-64"])
def test_other_processors_find_the_same_orbits_with_no_cache(processor, lorenz_run):
    Path("file").touch()
    env = {
        "NUMBA_CPU_NAME": processor,
        "NUMBA_CPU_FEATURES": "",
        "PTMPI_CACHE_DIR": "file/unwritable",
    }
    orbits = json.loads(
        cli("lorenz", "--max-period=4", "--steps=400", "--seed=1", "--json", env=env).stdout
    )["orbits"]
    expected = [orbit["period"] for orbit in lorenz_run.orbits if orbit["period"] <= 4]
    np.testing.assert_allclose([orbit["period"] for orbit in orbits], expected, atol=1e-10, rtol=0)


def create_kernel(offset):
    return kernel(lambda x: x + offset)


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    directory = tmp_path / "cache" / f"processor-{'0' * 16}"
    monkeypatch.setattr(compiler, "_cache_folder", lambda: directory)
    return directory


@pytest.mark.parametrize("damage", ["zeros", "truncated", "empty"])
def test_a_corrupt_entry_is_compiled_again(damage, cache_directory):
    assert create_kernel(1)(1) == 2
    (entry,) = (path for path in cache_directory.iterdir() if not path.suffix)
    data = entry.read_bytes()
    zeroed = data[:200] + bytes(1000) + data[1200:]
    entry.write_bytes({"zeros": zeroed, "truncated": data[:-9], "empty": b""}[damage])
    for expected_hit_count in (0, 1):
        function = create_kernel(1)
        assert function(1) == 2
        assert sum(function._cache_hits.values()) == expected_hit_count


def test_the_cache_evicts_its_least_recently_used_entries(cache_directory, monkeypatch):
    monkeypatch.setattr(cache_files, "MAX_CACHE_BYTES", 35_000)
    monkeypatch.setattr(cache_files, "_EVICTION_INTERVAL_SECONDS", -1)
    cache_directory.mkdir(parents=True)
    unrelated = cache_directory / "notes.txt"
    unrelated.write_bytes(bytes(50_000))
    os.utime(unrelated, (0, 0))
    entries = [cache_directory / f"kernel-{index:032x}" for index in range(4)]
    for age, entry in enumerate(entries[:3]):
        cache_files.write_entry(entry, bytes(10_000))
        os.utime(entry, (age, age))
    assert cache_files.read_entry(entries[0]) == bytes(10_000)
    cache_files.write_entry(entries[3], bytes(10_000))
    assert [path.exists() for path in (*entries, unrelated)] == [True, False, True, True, True]

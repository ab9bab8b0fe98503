"""What earlier releases stored still opens, whole, and resumes."""

import json
import tarfile

import numpy as np
import pytest
from stored_runs import RUNS
from support import TESTS, chains

import ptmpi


@pytest.mark.filterwarnings("ignore::ptmpi.errors.RunWarning")
@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_of_each_kind_opens_and_resumes(name):
    store, problem = f"{name}.zarr", RUNS[name][1]
    with tarfile.open(TESTS / "stores" / "every-kind-format-1.tar.xz") as archive:
        archive.extractall(members=[m for m in archive if m.name.startswith(store)], filter="data")
    old, before = ptmpi.load(store), chains(store)
    stored = json.loads((old.path / "results" / "zarr.json").read_text())["attributes"]
    assert stored.items() <= old.result.items()
    assert "Finished" in str(old)
    assert len(ptmpi.export(old).read_text().splitlines()) > 1
    given = None if isinstance(problem, str) else problem
    ptmpi.resume(store, given, steps=2 * old.run["steps"], progress=False)
    after = chains(store)
    assert after.sizes["draw"] > before.sizes["draw"]
    assert after.isel(draw=slice(before.sizes["draw"])).identical(before)
    assert np.isfinite(after["energy"]).all()


def test_a_store_of_format_1_opens_and_resumes():
    with tarfile.open(TESTS / "stores" / "lorenz-format-1.tar.gz") as archive:
        archive.extractall(filter="data")
    old, before = ptmpi.load("lorenz.zarr"), chains("lorenz.zarr")
    assert (old.status, dict(before.sizes)) == ("finished", {"rung": 4, "chain": 20, "draw": 15})
    assert old.orbits[0]["period"] == pytest.approx(2.3059072639398, abs=1e-11)
    assert "LLR" in str(old)
    assert "Orbits in three dimensions" in ptmpi.report(old).read_text()
    assert len(ptmpi.export(old, trajectories=True).read_text().splitlines()) > 200
    new, after = ptmpi.resume("lorenz.zarr", steps=400, progress=False), chains("lorenz.zarr")
    assert after.isel(draw=slice(15)).identical(before)
    assert after.sizes["draw"] == 35
    assert np.isfinite(after.to_dataarray()).all()
    assert {orbit["word"] for orbit in new.orbits} >= {orbit["word"] for orbit in old.orbits}

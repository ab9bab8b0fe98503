"""Any parameter name works in the store and in every output."""

import csv
import json

import numpy as np
import pytest
import xarray
from scipy import stats
from support import assert_same_run, cli

import ptmpi
from ptmpi.store.variables import assign_array_names, encode_key

NAMES = [
    *("Rp/Rs", "Rp_Rs", "[Fe/H]", r"$\Omega_m$", "energy", "energy_", "__energy", "beta", "beta_"),
    *("chain", "draw", "zarr.json", "../up", "..", "", "=1+1", "<script>x</script>", "é" * 200),
    "a/b_dim_0",
]
MEANS = {name: 10.0 * index for index, name in enumerate(NAMES)}
OPTIONS = {"seed": 1, "progress": False, "rungs": 3, "ladders": 4, "burn_in": 50, "thin": 2}


def create_model():
    prior = {name: stats.norm(mean, 0.1) for name, mean in MEANS.items()}
    return ptmpi.Posterior(lambda x: -1e-3 * x.sum(), prior | {"a/b": stats.norm([0, 0])})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("names") / "run.zarr"
    return ptmpi.sample(create_model(), out=out, steps=200, **OPTIONS)


def test_each_name_keeps_its_own_draws(run):
    assert list(run.summary) == [*NAMES, "a/b[0]", "a/b[1]"]
    assert [path.name for path in run.path.parent.iterdir()] == ["run.zarr"]
    tree = run.to_datatree()
    by_name = {array.attrs["long_name"]: array for array in tree["posterior"].data_vars.values()}
    for name, mean in MEANS.items():
        assert np.abs(by_name[name].values - mean).max() < 1
    for name in ("energy", "beta", r"$\Omega_m$", "Rp_Rs"):
        assert tree["posterior"][name].attrs["long_name"] == name
    total = sum(array.values.reshape(4, 75, -1).sum(axis=2) for array in by_name.values())
    np.testing.assert_allclose(tree["chains"]["energy"][-1], 1e-3 * total)
    assert len(xarray.open_datatree(run.path, engine="zarr")["posterior"].data_vars) == len(by_name)


def test_arviz_summarises_every_parameter(run):
    table = pytest.importorskip("arviz").summary(run.to_datatree(), kind="stats")
    assert len(table) == len(run.summary)
    assert {"[Fe_H]", r"$\Omega_m$", "energy"} <= set(table.index)


def test_resume_is_bitwise_identical(run):
    ptmpi.sample(create_model(), out="resumed", steps=120, **OPTIONS)
    ptmpi.resume("resumed", create_model(), steps=200, progress=False)
    assert_same_run("resumed", run.path)


def test_names_stay_text_in_every_output(run):
    shown = cli("show", run.path).stdout
    assert all(name in shown for name in NAMES)
    assert json.loads(cli("show", run.path, "--json").stdout)["summary"] == run.summary
    page = ptmpi.report(run, "report.html").read_text()
    assert "&lt;script&gt;x" in page and "<script>x" not in page
    with open(ptmpi.export(run, "draws.csv", draws=True), encoding="utf-8") as file:
        headings, first_row, *_ = csv.reader(file)
    assert headings == [name.replace("=", "'=") for name in run.summary]
    assert np.rint(np.array(first_row[: len(NAMES)], float)).tolist() == list(MEANS.values())


def test_a_search_may_have_such_names():
    search = ptmpi.Search(lambda x: (x**2).sum(), {"energy": (-1, 1), "a/b": (-1, 1)})
    assert ptmpi.plot(ptmpi.search(search, steps=100, seed=1, progress=False)).exists()


def test_names_that_release_0_2_stored_keep_their_arrays():
    names = ["beta", "Beta", "rung", "x", "X", "a b", "_a", "%2F", "x" * 255]
    keys = list(map(encode_key, names))
    assert keys == names
    assert assign_array_names(keys, "posterior") == dict(zip(names, names, strict=True))
    chains = assign_array_names(keys, "chains")
    assert [chains[key] for key in keys] == ["beta_", "Beta_", "rung_", *names[3:]]

"""Launching ptmpi as users do, and comparing stores."""

import functools
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import xarray

import ptmpi

TESTS = Path(__file__).parent
SHORT = {"seed": 7, "steps": 400, "rungs": 7, "ladders": 40}


def flags(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def finished_lorenz(out, **options):
    return ptmpi.lorenz(out=out, progress=False, **(SHORT | options))


@functools.cache
def mpiexec():
    beside_python = shutil.which("mpiexec", path=Path(sys.executable).parent)
    found = beside_python or shutil.which("mpiexec")
    if found is None:
        return None
    version = subprocess.run([found, "--version"], capture_output=True, text=True).stdout
    return [found] if "HYDRA" in version else [found, "--oversubscribe", "--allow-run-as-root"]


def python_command(*arguments, ranks=None):
    if ranks and mpiexec() is None:
        assert not os.environ.get("PTMPI_TESTS_NEED_MPI"), "there is no mpiexec"
        pytest.skip("there is no mpiexec")
    launcher = [*mpiexec(), "-n", str(ranks)] if ranks else []
    return [*launcher, sys.executable, *map(str, arguments)]


def python(*arguments, ranks=None, env=None):
    environment = os.environ | {"PYTHONPATH": str(TESTS)} | (env or {})
    command = python_command(*arguments, ranks=ranks)
    return subprocess.run(command, capture_output=True, text=True, timeout=300, env=environment)


def cli(*arguments, **launch):
    return python("-m", "ptmpi", *arguments, **launch)


def start_cli(*arguments, ranks=None):
    command = python_command("-m", "ptmpi", *arguments, ranks=ranks)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    return subprocess.Popen(command, text=True, start_new_session=True, **pipes)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def chains(store):
    return xarray.open_datatree(store, engine="zarr")["chains"].to_dataset().load()


def findings(store):
    """All of a result that must not depend on how the run was carried out."""
    return {
        key: value
        for key, value in ptmpi.load(store).result.items()
        if key not in ("run", "warnings")
    }


def assert_same_run(store, expected):
    found, wanted = chains(store), chains(expected)
    assert set(found.variables) == set(wanted.variables)
    for name in wanted.variables:
        assert found[name].shape == wanted[name].shape
        assert found[name].values.tobytes() == wanted[name].values.tobytes(), name
    assert findings(store) == findings(expected)


def assert_refused(done, *words, status=2):
    """One message, once, with no traceback."""
    assert done.returncode == status, done.stderr
    assert done.stderr.count("ptmpi: error:") == 1, done.stderr
    assert "Traceback" not in done.stderr
    assert done.stdout == ""
    for word in words:
        assert word in done.stderr


def contents(store):
    return {path: path.read_bytes() for path in Path(store).rglob("*") if path.is_file()}


def z_score(values, expected):
    """How many standard errors the mean of independent `values` lies from `expected`."""
    return (np.mean(values) - expected) / (np.std(values, ddof=1) / np.sqrt(len(values)))

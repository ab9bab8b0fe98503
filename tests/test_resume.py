"""Stops, kills, damage and resuming."""

import dataclasses
import errno
import json
import os
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from kills import campaign, ranks_of
from support import (
    SHORT,
    assert_refused,
    assert_same_run,
    chains,
    cli,
    contents,
    finished_lorenz,
    flags,
    python,
    python_command,
    start_cli,
    wait_for,
)
from toy_models import Bowl, Signalling

import ptmpi
from ptmpi.engine import draws
from ptmpi.store import files

ENDLESS = flags(SHORT | {"steps": 10**7, "burn_in": 100, "thin": 10, "out": "run"})
QUIET = {"seed": 1, "threads": 1, "progress": False}


def has_checkpoint(store="run"):
    return Path(store).exists() and ptmpi.load(store).run["checkpoint_step"] > 200


def test_kills_change_no_bit(tmp_path):
    python_command(ranks=2)
    assert campaign(tmp_path, 8, ["lorenz", *flags(SHORT | {"steps": 2000})])["kills"] == 8


def test_a_run_stopped_at_every_exchange_ends_the_same(monkeypatch):
    monkeypatch.setattr(draws, "_BUFFER_BYTES", 0)  # so that the run spans several chunks
    options = QUIET | {"steps": 170, "burn_in": 61, "thin": 1, "exchange_every": 7, "ladders": 17}
    run, stops = ptmpi.sample(Bowl(), out="run", max_time=1e-9, **options), 0
    while run.status == "stopped":
        run, stops = ptmpi.resume("run", Bowl(), max_time=1e-9, progress=False), stops + 1
    assert stops > 170 // 7
    assert_same_run("run", ptmpi.sample(Bowl(), **options).path)


def test_a_finished_run_is_extended_as_if_it_had_never_ended(short_run):
    finished_lorenz("run", steps=253, burn_in=short_run.settings["burn_in"])
    assert cli("resume", "run", "--steps=400").returncode == 0
    assert_same_run("run", short_run.path)


def test_resuming_a_finished_run_only_prints_it(short_run):
    before = contents(short_run.path)
    done = cli("resume", short_run.path)
    assert (done.returncode, done.stdout) == (0, f"{short_run}\n")
    assert_refused(cli("resume", short_run.path, "--steps=300"), "new total")
    with pytest.raises(ptmpi.InputError, match="--seed is fixed"):
        ptmpi.resume(short_run.path, seed=3)
    assert contents(short_run.path) == before


@pytest.mark.parametrize(
    ("number", "ranks"),
    [
        (signal.SIGINT, None),
        (signal.SIGTERM, None),
        (signal.SIGUSR1, None),
        (signal.SIGUSR1, 2),
        (signal.SIGTERM, 3),
    ],
)
def test_a_signal_stops_cleanly(number, ranks):
    job = start_cli("lorenz", *ENDLESS, "--checkpoint-every=0.2", ranks=ranks)
    wait_for(has_checkpoint)
    ranks_of(job)[-1].send_signal(number)
    output = job.communicate(timeout=60)[0]
    assert job.returncode == 75
    assert "1.55865221072" in output
    assert f"python -m ptmpi resume {Path('run').absolute()}" in output
    steps = ptmpi.load("run").run["step"] + 55
    ptmpi.resume("run", steps=steps, progress=False)
    assert_same_run("run", finished_lorenz("whole", steps=steps, burn_in=100, thin=10).path)


def test_max_time_stops_with_status_75():
    done = cli("lorenz", *ENDLESS, "--max-time=0.5", "--json")
    assert (done.returncode, json.loads(done.stdout)["run"]["status"]) == (75, "stopped")
    assert "ptmpi resume" in done.stderr


def test_in_python_ctrl_c_returns_the_run_and_sigterm_ends_the_script():
    handler = signal.getsignal(signal.SIGINT)
    run = ptmpi.sample(Signalling(500, signal.SIGINT), burn_in=100, **QUIET)
    assert run.status == "stopped"
    assert 0 < chains(run.path).sizes["draw"] < 1900
    assert signal.getsignal(signal.SIGINT) is handler
    with pytest.raises(SystemExit) as stop:
        ptmpi.sample(Signalling(5, signal.SIGTERM), out="run", **QUIET)
    assert (stop.value.code, ptmpi.load("run").status) == (75, "stopped")


def test_a_running_job_can_be_shown_but_not_resumed():
    job = start_cli("lorenz", *ENDLESS, "--checkpoint-every=0.5")
    try:
        wait_for(has_checkpoint)
        shown = cli("show", "run").stdout
        for words in ("Running: step", " left", "Swap rates", "round trips", "1.55865221072"):
            assert words in shown
        assert_refused(cli("resume", "run"), "in use by another job")
    finally:
        job.kill()
        job.communicate()
    assert ptmpi.load("run").status == "stopped"
    assert cli("resume", "run", "--max-time=0.1").returncode == 75


@pytest.mark.parametrize("fault", [errno.ENOSPC, errno.EROFS])
@pytest.mark.parametrize(
    "victim", ["chains/x/c.", "cells/c.", "run/zarr.json", "chains/x/zarr.json"]
)
def test_a_failed_write_is_explained_and_the_store_resumes(fault, victim, monkeypatch):
    options = QUIET | {"steps": 60, "burn_in": 10}
    ptmpi.sample(Bowl(), out="run", **(options | {"steps": 30}))
    replace = os.replace

    def failing(source, target):
        if victim in str(target):
            raise OSError(fault, os.strerror(fault))
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(files.os, "replace", failing)
        with pytest.raises(ptmpi.PtmpiError, match=os.strerror(fault)):
            ptmpi.resume("run", Bowl(), steps=50)
    assert not list(Path("run").rglob("*.partial"))
    ptmpi.resume("run", Bowl(), steps=60)
    assert_same_run("run", ptmpi.sample(Bowl(), **options).path)


@pytest.mark.parametrize("chunk", [0, 3, 4])
def test_a_chunk_that_fails_in_the_background_is_never_committed(chunk, monkeypatch):
    options, replace = QUIET | {"steps": 20, "burn_in": 0}, os.replace
    monkeypatch.setattr(Bowl, "plan", dataclasses.replace(Bowl.plan, chunk_draws=4))

    def failing(source, target):
        if f"chains/x/c.0.0.{chunk}" in str(target):
            raise OSError(errno.ENOSPC, "full")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(files.os, "replace", failing)
        with pytest.raises(ptmpi.PtmpiError, match="full"):
            ptmpi.sample(Bowl(), out="run", **options)
    assert ptmpi.load("run").run["checkpoint_step"] == 0
    ptmpi.resume("run", Bowl())
    assert_same_run("run", ptmpi.sample(Bowl(), **options).path)


def test_a_slow_disk_gets_the_draws_as_they_were(monkeypatch):
    options, write = QUIET | {"steps": 20, "burn_in": 0}, files.write_files
    expected = ptmpi.sample(Bowl(), **options)
    monkeypatch.setattr(Bowl, "plan", dataclasses.replace(Bowl.plan, chunk_draws=4))
    monkeypatch.setattr(files, "write_files", lambda *given: time.sleep(0.05) or write(*given))
    assert_same_run(ptmpi.sample(Bowl(), **options).path, expected.path)


def test_a_really_full_or_read_only_disk(short_run):
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("cannot make a mount namespace")
    ptmpi_on_ranks = shlex.join(python_command("-m", "ptmpi", ranks=2))
    script = f"""
        mkdir disk && mount -t tmpfs -o size=300k tmpfs disk
        {ptmpi_on_ranks} lorenz {shlex.join(flags(SHORT))} --out disk/run; echo $?
        mount -o remount,ro disk
        {ptmpi_on_ranks} resume disk/run; echo $?
        mount -o remount,rw,size=50m disk
        {ptmpi_on_ranks} resume disk/run >/dev/null; echo $?
        cp -r disk/run run
    """
    done = subprocess.run([*private, "sh", "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["1", "1", "0"], done.stderr
    assert done.stderr.count("No space left") == done.stderr.count("Read-only file system") == 1
    assert_same_run("run", short_run.path)


def test_a_file_size_limit_on_one_rank_ends_all_with_one_message():
    script = """
import resource, sys
from ptmpi.cli.main import main
from ptmpi.parallel.world import current_world
if current_world().rank == 1:
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
sys.exit(main(sys.argv[1:]))
"""
    done = python("-c", script, "lorenz", *flags(SHORT), "--out=run", ranks=3)
    assert_refused(done, "File too large", "ptmpi resume", status=1)
    assert ptmpi.resume("run", progress=False).status == "finished"


@pytest.mark.parametrize("chunk", ["chains/period/c.3.1.0", "checkpoint_1/cells/c.0.0.0"])
@pytest.mark.parametrize("damage", ["missing", "truncated", "empty", "flipped"])
def test_a_damaged_chunk_is_reported(chunk, damage, short_run):
    path = shutil.copytree(short_run.path, Path("run")) / chunk
    data = path.read_bytes()
    path.unlink()
    if damage != "missing":
        flipped = data[:99] + bytes([data[99] ^ 1]) + data[100:]
        path.write_bytes(
            {"truncated": data[: len(data) // 2], "empty": b"", "flipped": flipped}[damage]
        )
    before = contents("run")
    with pytest.raises(ptmpi.PtmpiError, match=f"damaged: {chunk}"):
        ptmpi.resume("run", steps=500)
    assert contents("run") == before
    if chunk.startswith("chains"):
        with pytest.raises(ptmpi.PtmpiError, match=f"damaged: {chunk}"):
            ptmpi.load("run")


def test_to_xarray_alone_a_missing_chunk_is_nan(short_run):
    (shutil.copytree(short_run.path, Path("run")) / "chains/x/c.0.0.0").unlink()
    assert np.isnan(chains("run")["x"][0, :16]).all()


def test_a_newer_format_is_refused_untouched(short_run):
    root = shutil.copytree(short_run.path, Path("run")) / "zarr.json"
    root.write_text(root.read_text().replace('"ptmpi_format": 1', '"ptmpi_format": 99'))
    before = contents("run")
    assert_refused(cli("resume", "run", "--steps=900"), "format 99", "Upgrade")
    assert contents("run") == before


def test_a_changed_or_absent_model_is_refused_untouched():
    ptmpi.sample(Bowl(), out="run", max_time=1e-9, **QUIET)
    before = contents("run")
    with pytest.raises(ptmpi.InputError, match="has changed"):
        ptmpi.resume("run", Bowl(stiffness=2.0))
    assert_refused(cli("resume", "run"), "ptmpi.resume(store, model)")
    assert contents("run") == before

"""Killing a job at random moments and resuming it. Also a script, for long campaigns:

python tests/kills.py FOLDER KILLS [COMMAND AND ITS OPTIONS]
"""

import collections
import contextlib
import glob
import os
import random
import signal
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from support import assert_same_run, chains, cli, start_cli, wait_for

MOMENTS = ("start-up", "sampling", "sampling", "writing", "commit")
VICTIMS = ("one rank", "coordinator", "all")


def ranks_of(job):
    """The job's Python processes, in order of rank."""
    ranks = {}
    with contextlib.suppress(psutil.Error):
        launcher = psutil.Process(job.pid)
        for process in [launcher, *launcher.children(recursive=True)]:
            if process.cmdline()[:1] == [sys.executable] and "-I" not in process.cmdline():
                variables = process.environ()
                ranks[int(variables.get("PMI_RANK", variables.get("PMIX_RANK", 0)))] = process
    return [ranks[rank] for rank in sorted(ranks)]


def assert_only_sampled_draws(store, expected):
    """Whatever xarray sees is the beginning of the uninterrupted run. Returns how many draws."""
    if not store.exists():
        return 0
    seen = chains(store)
    for name, values in seen.data_vars.items() if seen.sizes["draw"] else ():  # tuning moves rungs
        np.testing.assert_array_equal(values, expected[name].isel(draw=slice(seen.sizes["draw"])))
    return seen.sizes["draw"]


def await_moment(moment, job, store, expected, generator):
    def stamp():
        return (store / "zarr.json").stat().st_mtime_ns if store.exists() else None

    def spin_until(condition):
        while job.poll() is None and not condition():
            time.sleep(0.0002)

    if moment == "start-up":
        time.sleep(generator.uniform(0, 0.8))
        return
    first = stamp()
    spin_until(lambda: stamp() != first)
    if moment == "sampling":
        until = time.monotonic() + generator.uniform(0, 0.4)
        while time.monotonic() < until:
            assert_only_sampled_draws(store, expected)
        return
    # A checkpoint's cells are the last that ranks write; the commit follows at once.
    pattern = "*/*/*.partial" if moment == "writing" else "checkpoint_*/ledger"
    # Unlike Path.glob, this passes over a folder that a commit has just removed.
    older = set(glob.glob(pattern, root_dir=store))
    spin_until(lambda: set(glob.glob(pattern, root_dir=store)) - older)
    time.sleep(generator.uniform(0, 0.002 if moment == "writing" else 0.03))


def kill(job, victim, size, generator):
    """Returns whether the job was still alive."""
    wait_for(lambda: len(ranks_of(job)) == size or job.poll() is not None)
    ranks = ranks_of(job)
    chosen = {
        "all": ranks,
        "coordinator": ranks[:1],
        "one rank": generator.sample(ranks, len(ranks[:1])),
    }
    for process in chosen[victim]:
        with contextlib.suppress(psutil.Error):
            process.kill()
    if victim == "all":
        with contextlib.suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)
    # Survivors may fail in any way, since MPI can hand them garbage from a rank that has died.
    errors = job.communicate(timeout=60)[1]
    assert ranks or job.returncode == 0, errors
    return job.returncode != 0


def campaign(folder, kills, arguments, seed=0):
    """Kill runs `kills` times in all, and compare each with one that was left alone."""
    generator, tally, size = random.Random(seed), collections.Counter(), 1
    reference = Path(folder) / "reference"
    assert cli(*arguments, "--out", reference).returncode == 0
    expected, runs = chains(reference), 0
    while tally["kills"] < kills:
        runs += 1
        store, finished = Path(folder) / f"killed-{runs}", False
        while not finished:
            size = generator.choice([other for other in (1, 2, 3, 4, 5) if other != size])
            command = ["resume", store] if store.exists() else [*arguments, "--out", store]
            job = start_cli(*command, "--checkpoint-every=0.05", ranks=size if size > 1 else None)
            if tally["kills"] < kills:
                moment, victim = generator.choice(MOMENTS), generator.choice(VICTIMS)
                await_moment(moment, job, store, expected, generator)
                if kill(job, victim, size, generator):
                    draws = assert_only_sampled_draws(store, expected)
                    tally.update(
                        ["kills", moment, victim, "past burn-in" if draws else "before any draw"]
                    )
            else:
                errors = job.communicate()[1]
                assert job.returncode == 0, errors
            finished = job.returncode == 0
        assert_same_run(store, reference)
    return dict(tally, runs=runs)


if __name__ == "__main__":
    print(
        campaign(
            sys.argv[1], int(sys.argv[2]), sys.argv[3:] or ["lorenz", "--seed=1", "--steps=1200"]
        )
    )

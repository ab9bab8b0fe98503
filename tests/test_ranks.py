"""Runs under a real mpiexec."""

import json
import time
from pathlib import Path

import pytest
from support import (
    SHORT,
    assert_refused,
    assert_same_run,
    cli,
    finished_lorenz,
    flags,
    python,
    python_command,
)
from toy_models import Bowl

import ptmpi


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_threads_change_no_bit(threads, short_run):
    assert_same_run(finished_lorenz("run", threads=threads).path, short_run.path)


@pytest.mark.parametrize("ranks", [2, 5, 10])
def test_ranks_change_no_bit(ranks, short_run):
    done = cli("lorenz", *flags(SHORT), "--out=run", "--json", ranks=ranks)
    assert json.loads(done.stdout)["run"]["ranks"] == ranks
    assert_same_run("run", short_run.path)


def test_the_headline_command(lorenz_run):
    done = cli("lorenz", "--seed=1", "--out=run", ranks=31)
    assert done.returncode == 0
    assert done.stdout.count("47 periodic orbits") == 1
    assert_same_run("run", lorenz_run.path)


def test_spare_ranks_wait_and_every_rank_gets_the_run():
    options = {"seed": 1, "rungs": 3, "ladders": 5, "steps": 300}
    script = f"""
import ptmpi, toy_models
print(ptmpi.sample(toy_models.Bowl(), out="run", **{options}).warnings)
"""
    assert python("-c", script, ranks=4).stdout.count("1 of 4 ranks had no replicas") == 4
    assert_same_run("run", ptmpi.sample(Bowl(), **options).path)


@pytest.mark.parametrize("arguments", ["--steps=0", "--stepz=1", "--out=.", "--max-period=-1"])
def test_bad_input_is_reported_once(arguments):
    assert_refused(cli("lorenz", arguments, ranks=3))


@pytest.mark.parametrize("stall", [False, True])
def test_an_exception_on_one_rank_ends_all_and_names_it(stall):
    ptmpi.sample(Bowl(), steps=10)  # compiles
    began = time.monotonic()
    script = f"import ptmpi, toy_models; ptmpi.sample(toy_models.Failing(50, {stall}), steps=1e9)"
    done = python("-c", script, ranks=3)
    assert done.returncode == 1
    assert (
        done.stderr.count("rank 2 of 3 failed")
        == done.stderr.count("ZeroDivisionError: a fault")
        == 1
    )
    assert time.monotonic() - began < 60  # the stalled ranks would sleep for 200 s


def test_an_exit_inside_a_model_ends_all():
    script = """
import sys, ptmpi, toy_models
class Exiting(toy_models.Bowl):
    def explore(self, replicas, steps):
        if (replicas.beta == 1).any():
            sys.exit("gave up")
ptmpi.sample(Exiting())
"""
    done = python("-c", script, ranks=2)
    assert done.returncode == 1
    assert done.stderr.count("called sys.exit('gave up')") == 1


def test_a_script_that_dies_on_one_rank_ends_all():
    script = """
import ptmpi
from ptmpi.parallel.world import current_world
assert current_world().rank != 1
ptmpi.lorenz()
"""
    done = python("-c", script, ranks=2)
    assert done.returncode == 1
    assert "rank 1 of 2 failed" in done.stderr


def test_a_launcher_from_another_mpi_is_explained():
    python_command(ranks=2)  # skips where there is no MPI
    launch = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}
    assert_refused(cli("lorenz", env=launch), "srun started 4 processes", "different MPI")
    if "MPICH" in json.loads(cli("doctor", "--json").stdout)["mpi_library"]:
        open_mpi = {"OMPI_COMM_WORLD_SIZE": "3", "PMIX_RANK": "0"}
        assert_refused(cli("lorenz", env=open_mpi), "Open MPI's mpiexec", "different MPI")
    silent = cli("lorenz", env=launch | {"SLURM_PROCID": "3"})
    assert (silent.returncode, silent.stderr) == (2, "")
    assert not list(Path().iterdir())


def test_one_process_needs_no_mpi_but_a_launch_does():
    no_library = {"MPI4PY_LIBMPI": "/nowhere/libmpi.so"}
    assert cli("lorenz", *flags(SHORT), env=no_library | {"SLURM_NTASKS": "8"}).returncode == 0
    assert_refused(
        cli("lorenz", env=no_library | {"PMI_SIZE": "2", "PMI_RANK": "0"}), "no MPI library"
    )
    assert json.loads(cli("doctor", "--json", env=no_library).stdout)["mpi_library"] is None


def test_doctor_describes_a_sound_launch():
    done = cli("doctor", "--json", ranks=3)
    report = json.loads(done.stdout)
    assert (done.returncode, report["problems"]) == (0, [])
    assert report["ranks"] == sum(report["hosts"].values()) == 3
    assert report["launcher_matches"] and report["output_folder_shared"]
    assert not list(Path().iterdir())


def test_doctor_finds_a_foreign_launcher_and_a_missing_folder(tmp_path):
    python_command(ranks=2)
    ours = json.loads(cli("doctor", "--json").stdout)["mpi_library"]
    foreign = tmp_path / "mpiexec"
    foreign.write_text(
        f"#!/bin/sh\necho '{'HYDRA' if 'Open MPI' in ours else 'mpiexec (Open MPI) 5'}'"
    )
    foreign.chmod(0o755)
    done = cli("doctor", "--out=nowhere", env={"PATH": str(tmp_path)})
    assert done.returncode == 1
    assert "does not belong to" in done.stdout
    assert "cannot hold a store" in done.stdout


@pytest.mark.parametrize("ranks", [None, 2])
def test_running_out_of_memory_is_one_clear_error(ranks):
    Path("greedy.py").write_text(
        "import numpy as np\nfrom toy_models import Bowl\n"
        "class Greedy(Bowl):\n    def explore(self, replicas, steps):\n        np.empty(2**58)\n"
    )
    done = cli("sample", "greedy.py:Greedy", ranks=ranks)
    assert_refused(done, "ran out of memory", status=1)


def test_ranks_that_build_different_models_are_refused():
    script = """
import numpy as np, ptmpi, toy_models
from mpi4py import MPI
from scipy import stats
rank = MPI.COMM_WORLD.rank
data = np.random.default_rng(rank).normal(size=6)

class WithoutIdentity(toy_models.Bowl):
    def identity(self):
        return None

class HiddenData:
    def __call__(self, x):
        return 1e9 - np.sum((data - x[0]) ** 2)

def use_scratch_directory(x):
    return -x[0] ** 2 + 0 * len(f"scratch-{rank}")

prior = {"x": stats.norm()}
calls = {
    "data": (ptmpi.sample, ptmpi.Posterior(lambda x, y: -y[0] * x[0] ** 2, prior, data, compile=False)),
    "object": (ptmpi.sample, ptmpi.Posterior(HiddenData(), prior)),
    "subclass": (ptmpi.sample, WithoutIdentity(stiffness=1 + data[0] ** 2)),
    "qubo": (ptmpi.qubo, np.diag(data)),
    "arguments": (ptmpi.lorenz, 28 + data[0]),
    "harmless": (ptmpi.sample, ptmpi.Posterior(use_scratch_directory, prior, compile=False)),
}
for name, (function, problem) in calls.items():
    try:
        outcome = function(problem, out=name, steps=4, seed=1, progress=False).status
    except ptmpi.InputError as error:
        outcome = "refused" if "default_rng(1)" in str(error) else error
    if rank == 0:
        print(name, outcome)
"""
    done = python("-c", script, ranks=2)
    refused = [f"{name} refused" for name in ("data", "object", "subclass", "qubo", "arguments")]
    assert done.stdout.splitlines() == [*refused, "harmless finished"], done.stderr
    assert [path.name for path in Path().iterdir()] == ["harmless"]


def test_comm_selects_the_ranks_of_a_call():
    options = {"seed": 1, "steps": 60, "progress": False}
    script = f"""
import ptmpi, toy_models
from mpi4py import MPI
rank = MPI.COMM_WORLD.rank
group = MPI.COMM_WORLD.Split(rank // 2)
run = ptmpi.sample(toy_models.Bowl(), out=f"group{{rank // 2}}", comm=group, **{options})
assert run.run["ranks"] == ptmpi.doctor(comm=group)["ranks"] == group.size
if rank == 1:
    ptmpi.sample(toy_models.Bowl(), out="alone", comm=MPI.COMM_SELF, max_time=1e-9, **{options})
    ptmpi.resume("alone", toy_models.Bowl(), comm=MPI.COMM_SELF)
"""
    done = python("-c", script, ranks=3)
    assert done.returncode == 0, done.stderr
    expected = ptmpi.sample(Bowl(), **options)
    for store in ("group0", "group1", "alone"):
        assert_same_run(store, expected.path)
    with pytest.raises(ptmpi.InputError, match="intracommunicator"):
        ptmpi.sample(Bowl(), comm="world")


@pytest.mark.parametrize("preamble", ["", "from mpi4py import MPI"])
def test_a_rank_says_what_it_waits_for(preamble):
    script = f"""
{preamble}
import os, ptmpi, support
from ptmpi.parallel import launcher, mpi
if launcher.detect_launch().rank == 0:
    mpi.WAIT_NOTICE_SECONDS = 0.1
    os.dup2(os.open("errors", os.O_WRONLY | os.O_CREAT), 2)
else:
    support.wait_for(lambda: os.path.exists("errors") and os.path.getsize("errors"))
ptmpi.doctor()
"""
    assert python("-c", script, ranks=2).returncode == 0
    assert "comm=MPI.COMM_SELF" in Path("errors").read_text()


def test_long_messages_are_split_and_no_shared_memory_can_be_left_behind():
    script = """
import re
import numpy as np
from ptmpi.parallel import mpi, world
mpi.MAX_MESSAGE_BYTES = 1000
ranks = world.current_world()
values = [np.arange(700.0 * rank + 1) for rank in range(3)]
np.testing.assert_equal(ranks.broadcast(ranks.gather(values[ranks.rank])), values)
peers = set(range(3)) - {ranks.rank}
received = ranks.trade({peer: np.full((30, 90), ranks.rank, np.uint8) for peer in peers})
assert all((received[peer] == peer).all() for peer in peers)
assert not re.search(r"mpich_shm_\\w+$", open("/proc/self/maps").read(), re.MULTILINE)
"""
    done = python("-c", script, ranks=3)
    assert (done.returncode, done.stderr) == (0, "")

"""Launchers, file systems and cgroups that differ from a laptop's."""

import errno
import fcntl
import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from support import TESTS, assert_same_run, cli, mpiexec, python, python_command
from toy_models import Bowl

import ptmpi
from ptmpi.engine import resources
from ptmpi.parallel.launcher import choose_srun_plugin, detect_launch
from ptmpi.store import lease, lock

OPTIONS = {"seed": 1, "steps": 60, "burn_in": 10, "progress": False}


def raise_os_error(number):
    raise OSError(number, os.strerror(number))


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"PALS_RANKID": "0", "PALS_LOCAL_SIZE": "4"}, (0, None, True)),
        ({"PALS_RANKID": "3", "SLURM_STEP_NUM_TASKS": "1"}, (3, None, True)),
        ({"PALS_RANKID": "0", "PALS_LOCAL_SIZE": "1"}, (0, None, False)),
        ({"PMI_PORT": "host:1", "PMI_ID": "2"}, (2, None, True)),
    ],
)
def test_launchers_without_a_size_are_detected(variables, expected, monkeypatch):
    monkeypatch.setattr(os, "environ", variables)
    launch = detect_launch()
    assert (launch.rank, launch.size, launch.has_several_processes) == expected


def test_ranks_join_under_pmi_port():
    command = python_command("-m", "ptmpi", "doctor", "--json", ranks=2)
    if len(mpiexec()) > 1:
        pytest.skip("-pmi-port is an option of MPICH's launcher")
    command.insert(1, "-pmi-port")
    assert json.loads(subprocess.check_output(command, timeout=300))["ranks"] == 2


@pytest.mark.parametrize(
    ("library", "variables", "expected"),
    [
        ("Open MPI v5.0.3", {}, "pmix"),
        ("MPICH Version: 5.0.2", {}, "pmi2"),
        ("MPICH Version: 5.0.2", {"SLURM_MPI_TYPE": "pmix"}, None),
        ("MPI VERSION : CRAY MPICH version 8.1.28.15 (ANL base 3.4a2)", {}, None),
        ("Intel(R) MPI Library 2021.11 for Linux* OS", {}, None),
        ("Intel(R) MPI Library 2021.11", {"I_MPI_PMI_LIBRARY": "/usr/lib64/libpmi.so"}, None),
        ("Intel(R) MPI Library 2021.11", {"I_MPI_PMI_LIBRARY": "/usr/lib64/libpmi2.so"}, "pmi2"),
    ],
)
def test_srun_gets_the_plugin_of_the_library(library, variables, expected, monkeypatch):
    monkeypatch.setattr(os, "environ", variables)
    assert choose_srun_plugin(library) == expected


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"SLURM_MPI_TYPE": "cray_shasta"}, "--cpus-per-task=1"),
        ({"PTMPI_SRUN_MPI": "x"}, "--mpi=x"),
    ],
)
def test_the_requeue_script_passes_a_plugin_only_if_there_is_one(variables, expected):
    script = 'srun() { echo "$1"; }; source "$0"; run_until_finished run lorenz'
    command = ["bash", "-c", script, TESTS.parent / "slurm" / "requeue.sh"]
    environment = os.environ | variables | {"PTMPI_PYTHON": sys.executable}
    assert subprocess.check_output(command, env=environment, text=True).strip() == expected


def test_help_and_show_work_in_a_shell_from_srun(short_run):
    shell = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0", "SLURM_PTY_PORT": "1"}
    assert "usage:" in cli("lorenz", "--help", env=shell).stdout
    assert "periodic orbits" in cli("show", short_run.path, env=shell).stdout


def test_mpi4py_works_after_doctor():
    python_command(ranks=2)
    script = "import ptmpi; ptmpi.doctor(); from mpi4py import MPI; print(MPI.COMM_WORLD.size)"
    assert python("-c", script).stdout == "1\n"


def test_doctor_finds_locks_that_do_not_exclude():
    script = """
import fcntl, ptmpi
fcntl.lockf = lambda *arguments: None  # as between hosts on Lustre with localflock
print(ptmpi.doctor()["problems"])
"""
    assert "does not exclude" in python("-c", script, ranks=2).stdout


def test_a_store_works_without_record_locks_or_directory_sync(monkeypatch):
    expected, sync_file = ptmpi.sample(Bowl(), **OPTIONS), os.fsync

    def sync_files_only(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise_os_error(errno.EINVAL)
        sync_file(descriptor)

    monkeypatch.setattr(os, "fsync", sync_files_only)
    monkeypatch.setattr(fcntl, "lockf", lambda *arguments: raise_os_error(errno.ENOSYS))
    monkeypatch.setattr(lock, "_PATIENCE", 0)
    ptmpi.sample(Bowl(), out="run", **OPTIONS | {"steps": 30})
    assert ptmpi.load("run").status == "finished"

    other_job = lease.Lease.try_acquire(Path("run"))
    try:
        assert ptmpi.load("run").status == "running"
        with pytest.raises(ptmpi.InputError, match="in use"):
            ptmpi.resume("run", Bowl(), steps=60)
        with monkeypatch.context() as patch:
            patch.setattr(lease, "EXPIRY_SECONDS", -1)  # as if that job had been killed
            ptmpi.resume("run", Bowl(), steps=60)
    finally:
        other_job.release()
    assert_same_run("run", expected.path)


@pytest.mark.parametrize(
    ("membership", "mount", "limits"),
    [
        (
            "0::/pod/job/step",
            "cgroup2 cgroup2 rw",
            {
                "job/memory.max": "2000000000",
                "job/step/memory.max": "max",
                "job/cpu.max": "250000 100000",
                "job/step/cpu.max": "max 100000",
            },
        ),
        (
            "4:cpu,memory:/pod/job/step",
            "cgroup cgroup rw,cpu,memory",
            {
                "job/step/memory.limit_in_bytes": "2000000000",
                "job/cpu.cfs_quota_us": "250000",
                "job/cpu.cfs_period_us": "100000",
                "job/step/cpu.cfs_quota_us": "-1",
                "job/step/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_limits_follow_the_cgroup(membership, mount, limits, tmp_path, monkeypatch):
    Path("job/step").mkdir(parents=True)
    Path("cgroup").write_text(membership)
    Path("mountinfo").write_text(f"30 20 0:26 /pod {tmp_path} rw shared:4 - {mount}")
    for name, value in limits.items():
        Path(name).write_text(value)
    monkeypatch.setattr(resources, "_PROCESS_DIRECTORY", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64))
    assert resources.usable_cores() == 3
    resources.require_memory(1.9e9, "the grid", "")
    with pytest.raises(ptmpi.InputError, match=r"cgroup allows 2\.0 GB"):
        resources.require_memory(2.1e9, "the grid", "")

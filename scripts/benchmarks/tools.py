"""Timing and printing."""

import contextlib
import json
import os
import subprocess
import sys
import time

from ptmpi.display.tables import table


def show(headings, rows):
    print(table(headings, [list(map(str, row)) for row in rows], left=headings[:1]), flush=True)


def timed(work, *arguments, **keywords):
    began = time.perf_counter()
    result = work(*arguments, **keywords)
    return time.perf_counter() - began, result


def until_last_discovery(run, command, *arguments, **keywords):
    """The seconds of the same search for orbits, ended there or else just after its burn-in."""
    burn_in = run.settings["burn_in"]
    same = {"seed": run.settings["seed"], "burn_in": burn_in, "threads": 1, "progress": False}
    steps = max(run.discovery["step"][-1], burn_in + 1)
    return timed(command, *arguments, steps=steps, **same, **keywords)[0]


@contextlib.contextmanager
def one_core():
    cores = os.sched_getaffinity(0)
    tasks = [int(task) for task in os.listdir("/proc/self/task")]
    for task in tasks:
        os.sched_setaffinity(task, {max(cores)})
    try:
        yield
    finally:
        for task in map(int, os.listdir("/proc/self/task")):
            os.sched_setaffinity(task, cores)


def python_command(arguments, ranks=1):
    launcher = ["mpiexec", "-n", str(ranks)] if ranks > 1 else []
    return [*launcher, sys.executable, *map(str, arguments)]


def python_json(arguments, ranks=1, **environment):
    """The JSON document that a Python process, or rank 0 of several, prints."""
    command = python_command(arguments, ranks)
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)

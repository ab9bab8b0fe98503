"""Checking an installation and a launch before a long job relies on them."""

import collections
import contextlib
import os
import platform
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from ptmpi.backends.cuda.driver import open_gpu
from ptmpi.engine.resources import usable_cores
from ptmpi.errors import PtmpiError
from ptmpi.kernels.compiler import cache_root, processor
from ptmpi.parallel.launcher import detect_launch
from ptmpi.parallel.mpi import library_name
from ptmpi.parallel.world import World, current_world
from ptmpi.store.lock import StoreLock, is_being_written

_VECTOR_UNITS = {"avx512f": "AVX-512", "avx2": "AVX2", "sve": "SVE", "neon": "NEON", "sse2": "SSE2"}


def examine(folder: Path, world: World | None = None) -> dict[str, Any]:
    world = world or current_world()
    world.wait_for_ranks()
    with world.guarded():
        ranks = world.gather(world.together(_describe_rank, world.rank))
        unshared = _folder_problems(world, folder.absolute())
        return world.on_coordinator(_report, world, ranks, folder.absolute(), unshared)


def _describe_gpu(rank: int) -> str:
    """The GPU that this rank would take, or why there is none."""
    try:
        gpu = open_gpu(rank)
    except PtmpiError as error:
        return f"none: {str(error).partition('. ')[0]}"
    capability = ".".join(map(str, gpu.compute_capability))
    return f"{gpu.name} (compute capability {capability}), device {gpu.index} on {socket.gethostname()}"


def _describe_rank(rank: int) -> dict[str, Any]:
    name, features = processor()
    units = (
        unit for feature, unit in _VECTOR_UNITS.items() if f"+{feature}" in features.split(",")
    )
    with contextlib.suppress(OSError):
        cache_root().mkdir(parents=True, exist_ok=True)
    return {
        "host": socket.gethostname(),
        "processor": name,
        "gpu": _describe_gpu(rank),
        "vector_unit": next(units, "unknown"),
        "cache_writable": os.access(cache_root(), os.W_OK),
    }


def _folder_problems(world: World, folder: Path) -> list[str]:
    """The coordinator makes and locks a folder as it would a store; the other ranks join it."""
    problems: list[str] = []
    with contextlib.ExitStack() as cleanup:
        trial = None
        try:
            if world.is_coordinator:
                trial = cleanup.enter_context(
                    tempfile.TemporaryDirectory(prefix=".ptmpi-", dir=folder)
                )
                cleanup.callback(StoreLock(Path(trial), leader=True).release)
        except OSError as error:
            trial = None
            problems.append(f"{folder} cannot hold a store: {error.strerror}.")
        trial = world.broadcast(trial)
        try:
            if trial and not world.is_coordinator:
                StoreLock(Path(trial), leader=False).release()
                if not is_being_written(Path(trial)):
                    problems.append(
                        f"A lock that rank 0 holds in {folder} does not exclude "
                        f"{socket.gethostname()}, so two jobs could corrupt one store. Use a file "
                        "system with locks across hosts: Lustre needs the mount option flock, not "
                        "localflock, and NFS must not have nolock or local_lock."
                    )
        except OSError:
            problems.append(
                f"{socket.gethostname()} does not share {folder} with rank 0. Use a shared file system."
            )
        return sorted({problem for theirs in world.gather(problems) for problem in theirs})


def _family(description: str) -> str:
    return "Open MPI" if any(mark in description for mark in ("Open MPI", "OpenRTE")) else "MPICH"


def _launcher(world: World, library: str | None) -> tuple[str | None, bool | None]:
    """The launcher in use or else the one on the path, and whether it suits the library."""
    launch, command = detect_launch(), shutil.which("mpiexec")
    if launch and world.size > 1:
        return launch.launcher, True  # ranks that do not find each other never get this far
    if command is None or library is None:
        return command, None
    version = subprocess.run([command, "--version"], capture_output=True, text=True, check=False)
    return command, _family(version.stdout) == _family(library)


def _report(
    world: World, ranks: list[dict[str, Any]], folder: Path, unshared: list[str]
) -> dict[str, Any]:
    library = world.library or library_name()
    launcher, matches = _launcher(world, library)
    processors = sorted({rank["processor"] for rank in ranks})
    problems, warnings = list(unshared), []
    if matches is False:
        problems.append(
            f"{launcher} does not belong to {library}. Put that library's mpiexec first on PATH."
        )
    if library is None:
        warnings.append(
            "There is no MPI library, so runs use one process. The extra [mpich] brings one."
        )
    if len(processors) > 1:
        warnings.append("The hosts' processors differ, so the last bits depend on where ranks run.")
    if not all(rank["cache_writable"] for rank in ranks):
        warnings.append(
            f"{cache_root()} cannot be written, so every run compiles. Set PTMPI_CACHE_DIR."
        )
    return {
        "python": platform.python_version(),
        "mpi_library": library,
        "launcher": launcher,
        "launcher_matches": matches,
        "ranks": world.size,
        "hosts": dict(collections.Counter(rank["host"] for rank in ranks)),
        "cores": usable_cores(),
        "processor": ", ".join(processors),
        "vector_unit": ", ".join(sorted({rank["vector_unit"] for rank in ranks})),
        "gpus": dict(collections.Counter(rank["gpu"] for rank in ranks)),
        "cache_folder": str(cache_root()),
        "output_folder": str(folder),
        "output_folder_shared": not unshared,
        "problems": problems,
        "warnings": warnings,
    }

"""The cores and the memory that this process may use."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

from ptmpi.errors import InputError

_PROCESS_DIRECTORY = Path("/proc/self")


def usable_cores() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    core_count = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    for directory in _find_cgroup_directories("cpu"):
        quota_and_period = _read_integers(directory / "cpu.max") or [
            *_read_integers(directory / "cpu.cfs_quota_us"),
            *_read_integers(directory / "cpu.cfs_period_us"),
        ]
        if len(quota_and_period) == 2 and min(quota_and_period) > 0:
            quota, period = quota_and_period
            core_count = min(core_count, math.ceil(quota / period))
    return core_count


def require_memory(size: float, purpose: str, remedy: str) -> None:
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    cgroup_limits = [
        limit
        for directory in _find_cgroup_directories("memory")
        for name in ("memory.max", "memory.limit_in_bytes")
        for limit in _read_integers(directory / name)
    ]
    available = min([installed, *cgroup_limits])
    if size > available:
        holder = "this machine has" if available == installed else "this job's cgroup allows"
        raise InputError(
            f"{purpose} would need {size / 1e9:,.1f} GB, and {holder} "
            f"{available / 1e9:,.1f} GB. {remedy}"
        )


def _read_integers(path: Path) -> list[int]:
    """The numbers in a cgroup file; none if it is absent or says "max"."""
    try:
        return [int(word) for word in path.read_text().split()]
    except (OSError, ValueError):
        return []


def _find_cgroup_directories(controller: str) -> Iterator[Path]:
    """This process's cgroup and its ancestors, whose limits all apply, in cgroup v1 and v2."""
    with contextlib.suppress(OSError):
        cgroup_paths = {}
        for line in (_PROCESS_DIRECTORY / "cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                cgroup_paths["cgroup" if controllers else "cgroup2"] = Path(path)
        for line in (_PROCESS_DIRECTORY / "mountinfo").read_text("latin-1").splitlines():
            mount, _, file_system = line.partition(" - ")
            kind, *_, options = file_system.split()
            if kind not in cgroup_paths or (
                kind == "cgroup" and controller not in options.split(",")
            ):
                continue
            mount_root, mount_point = mount.split()[3:5]
            for cgroup in (cgroup_paths[kind], *cgroup_paths[kind].parents):
                if cgroup.is_relative_to(mount_root):
                    yield mount_point / cgroup.relative_to(mount_root)

"""Starting a run and resuming one: all that comes before and after the loop."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import logging
import math
import os
import platform
import secrets
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ptmpi.engine import draws, fallback, stopping
from ptmpi.engine.checkpoint import Archive
from ptmpi.engine.consistency import require_same_model_on_all_ranks
from ptmpi.engine.layout import choose_tile
from ptmpi.engine.loop import Loop
from ptmpi.engine.model import Model
from ptmpi.engine.monitor import Listener, Monitor
from ptmpi.engine.resources import usable_cores
from ptmpi.engine.sampler import Sampler
from ptmpi.engine.settings import Options, Settings, choose_settings, flag
from ptmpi.engine.watchdog import Watchdog, start_watchdog
from ptmpi.errors import InputError, StoppedError, out_of_memory
from ptmpi.kernels.compiler import processor
from ptmpi.kernels.fingerprint import FINGERPRINT_VERSION, use_fingerprint_version
from ptmpi.kernels.verification import CompiledMismatchError
from ptmpi.parallel.cancellation import create_stopped_error, shield
from ptmpi.parallel.launcher import detect_launch
from ptmpi.parallel.world import World, current_world
from ptmpi.store import files
from ptmpi.store.lock import StoreLock
from ptmpi.store.reader import PROGRESS, QUICK_CHECK_BYTES, Snapshot

_PACKAGES = ("ptmpi", "numpy", "numba", "zarr")
_INCIDENTAL = {"out", "threads", "max_time", "checkpoint_every"}  # they change no bit
_OPEN_ON_RESUME = {"steps", "device", *_INCIDENTAL} - {"out"}
_MIN_PREPARATION_SECONDS = 10.0  # --max-time lets a job try this long to get to a store
_version = functools.cache(importlib.metadata.version)


def start_run(
    make_model: Callable[[], Model],
    given: dict[str, Any],
    listener: Listener | None,
    world: World | None = None,
    ends_at_max_time: bool = False,
) -> Snapshot:
    """`ends_at_max_time` anticipates the model's plan, for the time that `make_model` takes."""
    with _job(given, world) as job:
        job.set_deadline(ends_at_max_time, _MIN_PREPARATION_SECONDS)
        return _start_model(job, job.prepare_model(make_model), listener)


def _start_model(job: "_Job", model: Model, listener: Listener | None) -> Snapshot:
    """Run a prepared model, and run it again in Python if its compiled code proves to differ."""
    try:
        return _run_model(job, model, listener)
    except CompiledMismatchError as mismatch:
        store = job.release_store()
        fallback.fall_back_to_python(job.world, model, mismatch, store)
    return _run_model(job, model, listener)


def _run_model(job: "_Job", model: Model, listener: Listener | None) -> Snapshot:
    world, options = job.world, job.options
    settings = world.on_coordinator(
        choose_settings, options, model.plan_for(options), model.first_betas
    )
    tile = (
        1
        if model.plan.slow
        else choose_tile(settings.rungs, settings.ladders, model.lanes, world.size)
    )
    sampler = job.sampler(model, settings, tile)
    is_started = job.initialize(sampler, sampler.start)

    shapes = world.on_coordinator(draws.recorded_shapes, model, sampler.block.replicas)
    world.together(sampler.plan_draws, shapes)
    if is_started:
        is_finite = bool(np.isfinite(sampler.block.replicas.energy).any())
        world.on_coordinator(_require_finite_start, world.any_rank(is_finite))

    path = world.broadcast(Path(options.out or _fresh_name(model)).absolute())
    origin = world.on_coordinator(_origin, model, tile, shapes, options)
    archive = Archive(sampler, path, origin)
    monitor = Monitor(sampler, path, options, job.launched, listener)
    job.lock(path, lambda: archive.create(monitor.progress("running")))
    if is_started:
        job.run_loop(sampler, archive, monitor)
    return job.read_snapshot(path)


def resume_run(
    store: str | os.PathLike[str],
    remake_model: Callable[[dict[str, Any]], Model],
    given: dict[str, Any],
    listener: Listener | None,
    world: World | None = None,
) -> Snapshot:
    with _job(given, world) as job:
        world, path = job.world, Path(store).absolute()
        snapshot = job.read_snapshot(path)
        if world.together(_is_complete, snapshot, job.options):
            return world.on_coordinator(_verified, snapshot)
        job.lock(path, lambda: _lock_for_writing(path))
        snapshot = job.read_snapshot(path)  # another job may have gone on meanwhile
        if world.together(_is_complete, snapshot, job.options):
            return world.on_coordinator(_verified, snapshot)

        root = snapshot.attributes
        try:
            with use_fingerprint_version(
                root.get("fingerprint_version", 1), root["versions"]["python"]
            ):
                _continue_run(job, snapshot, lambda: remake_model(root["model"]), listener)
        except StoppedError:
            if job.options.steps:  # the store does not hold the new total yet
                raise
        except CompiledMismatchError as mismatch:
            job.release_store()
            model = job.prepare_model(lambda: remake_model(root["model"]))
            fallback.fall_back_to_python(world, model, mismatch, path, is_resumed=True)
            job.options = fallback.restore_options(snapshot, job.options)
            return _run_model(job, model, listener)
        return job.read_snapshot(path)


def _continue_run(
    job: "_Job", snapshot: Snapshot, make_model: Callable[[], Model], listener: Listener | None
) -> None:
    world, path, root = job.world, snapshot.path, snapshot.attributes
    model = job.prepare_model(make_model)
    world.together(fallback.restore_compilation_mode, model, snapshot)
    world.on_coordinator(_require_same_model, model, snapshot)
    settings = Settings(**root["settings"])
    changes_device = job.options.device not in (None, settings.device)
    settings = dataclasses.replace(settings, device=job.options.device or settings.device)
    if job.options.steps:
        settings = dataclasses.replace(
            settings, steps=job.options.steps, until_ess=None, open_ended=False, time_limit=None
        )
    options, seconds = job.options, snapshot.group(PROGRESS)["seconds"]
    if model.plan.ends_at_max_time and options.max_time:
        settings = dataclasses.replace(settings, time_limit=seconds + options.max_time)
    elif settings.time_limit:
        left = max(settings.time_limit - seconds, 1e-9)
        options = dataclasses.replace(options, max_time=left)
    sampler = job.sampler(model, settings, root["tile"])
    world.together(sampler.plan_draws, root["variables"], root["chunk_draws"])
    origin = {key: root[key] for key in root.keys() - {"ptmpi_format"}}
    origin["extended"] = bool(job.options.steps or root.get("extended"))
    origin["changed_device"] = bool(changes_device or root.get("changed_device"))
    archive = Archive(sampler, path, origin, root["commits"])
    if not job.initialize(sampler, lambda: archive.restore(snapshot)):
        world.together(_raise_stopped_error)
    monitor = Monitor(sampler, path, options, job.launched, listener, seconds)
    job.run_loop(sampler, archive, monitor)


class _Job:
    def __init__(
        self, given: dict[str, Any], world: World, watchdog: Watchdog, cleanup: contextlib.ExitStack
    ) -> None:
        self.launched = time.monotonic()
        self.world, self.watchdog, self.cleanup = world, watchdog, cleanup
        self.options = world.together(Options.checked, given)
        self._locked_path: Path | None = None

    def set_deadline(self, ends_at_max_time: bool, min_seconds: float = 0.0) -> None:
        """Where reaching --max-time finishes a run, it limits sampling and cancels nothing."""
        max_time = None if ends_at_max_time else self.options.max_time
        self.watchdog.deadline = self.launched + max(max_time or math.inf, min_seconds)

    def prepare_model(self, make_model: Callable[[], Model]) -> Model:
        def prepare() -> Model:
            model = _require_model(make_model())
            self.set_deadline(model.plan.ends_at_max_time, _MIN_PREPARATION_SECONDS)
            model.prepare()
            return model

        return self.world.together(prepare)

    def sampler(self, model: Model, settings: Settings, tile: int) -> Sampler:
        launch = detect_launch()
        is_alone = self.world.size == 1 and not (launch and launch.has_several_processes)
        threads = self.options.threads or (usable_cores() if is_alone else 1)
        sampler = self.world.together(Sampler, model, settings, self.world, tile, threads)
        self.cleanup.callback(sampler.close)
        return sampler

    def initialize(self, sampler: Sampler, fill_replicas: Callable[[], None]) -> bool:
        """Compare the ranks' models, and start or restore the replicas. False if cancelled."""
        world, model = self.world, sampler.model

        def compare_and_fill() -> None:
            require_same_model_on_all_ranks(world, model, sampler.settings)
            world.together(fill_replicas)

        self.set_deadline(model.plan.ends_at_max_time)
        self.watchdog.restart_grace_period()
        try:
            world.run_cancellable(compare_and_fill, model.plan.slow)
        except StoppedError:
            return False
        finally:
            self.watchdog.deadline = math.inf  # the store is about to exist, and is worth the wait
            self.watchdog.restart_grace_period()
        return True

    def lock(self, path: Path, lead: Callable[[], StoreLock]) -> None:
        world = self.world

        def take(lock: StoreLock) -> None:
            self.cleanup.callback(lock.release)

        with shield():
            world.on_coordinator(lambda: take(lead()))
            world.together(
                lambda: None if world.is_coordinator else take(_follow(path, world.rank))
            )
        self._locked_path = path

    def release_store(self) -> Path | None:
        """Close the sampler and the store on all ranks. Returns the store's path, if one is open."""
        self.world.together(self.cleanup.close)
        path, self._locked_path = self._locked_path, None
        return path

    def run_loop(self, sampler: Sampler, archive: Archive, monitor: Monitor) -> None:
        if self.world.is_coordinator and (notice := sampler.model.notice(sampler.settings)):
            logging.getLogger("ptmpi").warning(notice)
        self.cleanup.callback(archive.writer.close)
        self.set_deadline(sampler.model.plan.ends_at_max_time)
        create_sampler = functools.partial(self.sampler, sampler.model, tile=sampler.tile)
        Loop(sampler, archive, monitor, self.watchdog, create_sampler).run()

    def read_snapshot(self, path: Path) -> Snapshot:
        with shield():
            return self.world.on_coordinator(Snapshot, path)


@contextlib.contextmanager
def _job(given: dict[str, Any], world: World | None) -> Iterator[_Job]:
    world = world or current_world()
    world.wait_for_ranks()
    with stopping.catching_signals() as owns_signals:
        try:
            # BLAS sums in an order that depends on its threads, which would also compete with ours.
            with (
                world.guarded(),
                start_watchdog(stopping.is_command_line.get()) as watchdog,
                threadpool_limits(1),
                contextlib.ExitStack() as cleanup,
            ):
                try:
                    yield _Job(given, world, watchdog, cleanup)
                except MemoryError as error:
                    explained = out_of_memory()
                    explained.__notes__ = getattr(error, "__notes__", [])
                    raise explained from None
        except StoppedError:
            _exit_if_terminated(world, owns_signals)
            raise
        _exit_if_terminated(world, owns_signals)


def _exit_if_terminated(world: World, owns_signals: bool) -> None:
    """SIGTERM or SIGUSR1 on any rank is meant for the whole script, even if the run has finished."""
    if world.any_rank(stopping.is_termination_requested()) and owns_signals:
        stopping.received.clear()
        raise SystemExit(stopping.EXIT_STOPPED)


def _raise_stopped_error() -> None:
    raise create_stopped_error()


def _require_model(model: Model) -> Model:
    if not isinstance(model, Model):
        raise InputError(
            f"{model!r} is not a model. Give a ptmpi.Posterior, a ptmpi.Gibbs or a ptmpi.Model."
        )
    return model


def _require_finite_start(found: bool) -> None:
    if not found:
        raise InputError(
            "no starting point was found: the likelihood is zero (the energy infinite) at every "
            "point tried. Check it, or narrow the prior to where it is finite."
        )


def _fresh_name(model: Model) -> str:
    command = model.recipe["kind"].replace("python", "sample")
    return f"{command}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}.zarr"


def _origin(model: Model, tile: int, shapes: draws.Shapes, options: Options) -> dict[str, Any]:
    versions = {name: _version(name) for name in _PACKAGES}
    return {
        "model": dict(model.recipe),
        "options": {
            k: v for k, v in vars(options).items() if v is not None and k not in _INCIDENTAL
        },
        "model_identity": model.identity(),
        "fingerprint_version": FINGERPRINT_VERSION,
        "versions": {"python": platform.python_version(), **versions},
        "processor": processor()[0],
        "variables": shapes,
        "tile": tile,
    }


def _is_complete(snapshot: Snapshot, options: Options) -> bool:
    """Whether resuming has nothing to do. Refuses options that would change the run."""
    for name, value in vars(options).items():
        if value is not None and name not in _OPEN_ON_RESUME:
            raise InputError(
                f"{flag(name)} is fixed when a run starts. Drop it, or start a new run."
            )
    progress, settings = snapshot.group(PROGRESS), snapshot.attributes["settings"]
    if progress["status"] == "finished" and options.steps in (None, settings["steps"]):
        return True
    least = max(progress["step"] + 1, settings["burn_in"] + settings["thin"])
    if options.steps and options.steps < least:
        raise InputError(
            f"--steps is the new total, and this run has taken {progress['step']} steps with a "
            f"burn-in of {settings['burn_in']}. Give at least {least}."
        )
    return False


def _verified(snapshot: Snapshot) -> Snapshot:
    snapshot.verify_draws(QUICK_CHECK_BYTES)
    return snapshot


def _lock_for_writing(path: Path) -> StoreLock:
    with files.explained_write_errors(path):
        return StoreLock(path, leader=True)


def _follow(path: Path, rank: int) -> StoreLock:
    try:
        return StoreLock(path, leader=False)
    except OSError as error:
        raise InputError(
            f"rank {rank} on {socket.gethostname()} cannot use {path}: {error.strerror}. "
            "Put --out on a file system that all hosts share."
        ) from None


def _require_same_model(model: Model, snapshot: Snapshot) -> None:
    if model.identity() != snapshot.attributes["model_identity"]:
        raise InputError(
            f"the model's code or data has changed since {snapshot.path} was started. "
            "Restore them, or start a new run."
        )

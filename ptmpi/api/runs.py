"""Starting, resuming and reading runs of any kind."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ptmpi.display.options import PROBLEMS
from ptmpi.errors import InputError, RunWarning
from ptmpi.parallel.world import open_world

if TYPE_CHECKING:
    from ptmpi.display.run import Run
    from ptmpi.engine.model import Model

StorePath = str | os.PathLike[str]

# For each kind of recipe, the function that makes the model from the recipe's other keys.
_MAKERS = {
    "lorenz": "orbits.lorenz:lorenz_search",
    "orbits": "orbits.named:orbit_search",
    "bifurcation": "orbits.named:bifurcation_search",
    "search": "search.model:named_search",
    "sample": "bayes.targets:named_model",
    "boltzmann": "boltzmann.model:boltzmann_model",
    "reject": "reject.model:rejection_model",
    "pedigree": "pedigree.model:Pedigree",
    "ising": "spins.ising:Ising",
    "maxcut": "spins.ground_states:MaxCut",
    "qubo": "spins.ground_states:Qubo",
}
# Their --max-time limits only the search, so it must not cancel the reading of their input.
_KINDS_WITH_SEARCH_BUDGET = ("maxcut", "qubo")


def resume(store: StorePath, model: Any = None, **options: Any) -> Run:
    """Continue a run, or extend it to a new total of `steps`.

    A model, dict or matrix that was made in Python must be given again: a store does not hold it.
    """
    from ptmpi.engine.jobs import resume_run

    return _watched(resume_run, store, lambda recipe: _remake_model(recipe, model), options=options)


def load(store: StorePath) -> Run:
    """The run in a store, finished or not. Runs no code from it."""
    from ptmpi.display.run import Run

    return Run.load(store)


def plot(store: StorePath | Run, out: StorePath | None = None) -> Path:
    """Draw a run into an image file, by default beside the store, and return the file's path."""
    from ptmpi.display.plots import save_figure

    return save_figure(_opened(store), out)


def export(
    store: StorePath | Run,
    out: StorePath | None = None,
    trajectories: bool = False,
    draws: bool = False,
) -> Path:
    """Write a run's main table, its orbits' `trajectories` or its `draws` as CSV; return the path."""
    from ptmpi.display.export import write_csv

    return write_csv(_opened(store), out, trajectories, draws)


def report(store: StorePath | Run, out: StorePath | None = None) -> Path:
    """Write one self-contained HTML page about a run, and return its path."""
    from ptmpi.display.report.page import write_report

    return write_report(_opened(store), out)


def _opened(store: StorePath | Run) -> Run:
    return load(store) if isinstance(store, str | os.PathLike) else store


def doctor(out: StorePath = ".", comm: Any = None) -> dict[str, Any]:
    """Describe the installation and the launch, and check that all ranks share the folder `out`."""
    from ptmpi.engine.doctor import examine

    with open_world(comm) as world:
        return examine(Path(out), world)


def from_anywhere(source: Any) -> Any:
    return os.path.abspath(source) if isinstance(source, str | os.PathLike) else source


def start(kind: str, options: dict[str, Any], **recipe: Any) -> Run:
    from ptmpi.engine.jobs import start_run

    job = functools.partial(start_run, ends_at_max_time=kind in _KINDS_WITH_SEARCH_BUDGET)
    return _watched(job, lambda: _make_model({"kind": kind, **recipe}), options=options)


def start_with(model: Model, options: dict[str, Any]) -> Run:
    from ptmpi.engine.jobs import start_run

    return _watched(start_run, lambda: model, options=options)


def _make_model(recipe: dict[str, Any]) -> Model:
    arguments = dict(recipe)
    module, _, name = _MAKERS[arguments.pop("kind")].partition(":")
    model: Model = getattr(importlib.import_module(f"ptmpi.apps.{module}"), name)(**arguments)
    model.recipe = {**recipe, **model.recipe, "kind": recipe["kind"]}
    for key, value in arguments.items():
        if key in PROBLEMS and not isinstance(value, str | None):
            model.recipe = {**model.recipe, key: None, "not_kept": key}
    return model


def _remake_model(stored: dict[str, Any], given: Any) -> Model:
    recipe = dict(stored)
    if given is None and ("not_kept" in recipe or recipe["kind"] not in _MAKERS):
        raise InputError(
            f"this run's {recipe.get('not_kept', 'model')} was made in Python, and the store does not "
            "hold it. Continue from there: ptmpi.resume(store, model)."
        )
    if "not_kept" in recipe:
        recipe[recipe.pop("not_kept")] = given
    return _make_model(recipe) if given is None or "not_kept" in stored else given


def _watched(job: Callable[..., Any], *arguments: Any, options: dict[str, Any]) -> Run:
    from ptmpi.display.run import Run

    with open_world(options.pop("comm", None)) as world:
        display: Any = contextlib.nullcontext()
        if options.pop("progress", True) and world.is_coordinator:
            from ptmpi.display.progress import progress_display

            display = progress_display()
        with display as listener:
            run = Run(job(*arguments, options, listener, world))
    for warning in run.result["warnings"] if world.is_coordinator else ():
        warnings.warn(warning, RunWarning, stacklevel=4)
    return run

"""Discarding a run whose compiled code disagreed with Python, to repeat it in Python."""

import logging
import secrets
import shutil
from pathlib import Path
from typing import Any

from ptmpi.engine.model import Model
from ptmpi.engine.settings import Options
from ptmpi.errors import InputError
from ptmpi.kernels.verification import CompiledMismatchError
from ptmpi.parallel.world import World
from ptmpi.store.files import explained_write_errors
from ptmpi.store.reader import Snapshot


def fall_back_to_python(
    world: World,
    model: Model,
    mismatch: CompiledMismatchError,
    store: Path | None,
    is_resumed: bool = False,
) -> None:
    """Discard `store`, if there is one, and switch `model` to Python. Collective.

    Raises `mismatch` if the model cannot run in Python. All ranks must have closed the store.
    """
    if store is not None:
        world.on_coordinator(_discard_store, store, is_resumed)
    if not (mismatch.has_python_fallback and model.disable_compilation(mismatch.description)):
        raise mismatch


def _discard_store(store: Path, is_resumed: bool) -> None:
    """Delete a store that this job created. One that an earlier job wrote is only renamed."""
    store = store.resolve()
    renamed = store.with_name(f"{store.name}.invalid-{secrets.token_hex(2)}")
    with explained_write_errors(store):
        store.rename(renamed)
    if is_resumed:
        fate = f"were moved to {renamed}"
    else:
        shutil.rmtree(renamed, ignore_errors=True)
        fate = "were deleted"
    logging.getLogger("ptmpi").warning(
        "Compiled code disagreed with Python, so the draws so far are invalid and %s.", fate
    )


def restore_options(snapshot: Snapshot, resume_options: Options) -> Options:
    """Return the options that start the stored run again, updated with those of the resume."""
    root = snapshot.attributes
    values: dict[str, Any] = root.get("options", {}) | {"seed": root["seed"], "out": snapshot.path}
    if resume_options.steps or root.get("extended"):
        values |= {"steps": root["settings"]["steps"], "until_ess": None}
    values |= {name: value for name, value in vars(resume_options).items() if value is not None}
    return Options.checked(values)


def restore_compilation_mode(model: Model, snapshot: Snapshot) -> None:
    """Make a prepared `model` run as Python if the stored run does."""
    was_compiled = snapshot.group("results").get("compiled")
    if was_compiled is False:
        model.disable_compilation("as it did when the run was started")
    elif was_compiled and model.python_reason:
        raise InputError(
            f"{snapshot.path} was sampled with compiled code, but the model now runs as Python "
            f"({model.python_reason}). If its code or data has changed, restore them. Otherwise "
            "the stored draws are unreliable: start a new run."
        )

"""A run as its store describes it."""

from __future__ import annotations

import functools
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ptmpi.store.lock import is_being_written
from ptmpi.store.reader import EXHIBITS, PROGRESS, QUICK_CHECK_BYTES, Snapshot
from ptmpi.store.variables import assign_array_names, decode_key, is_reserved_name

if TYPE_CHECKING:
    import numpy as np
    import xarray


class Run:
    """`result` is the document that `--json` prints. Its keys are attributes too: `run.orbits`."""

    def __init__(self, snapshot: Snapshot, running: bool = False) -> None:
        self._snapshot, self.path = snapshot, snapshot.path
        self.model: dict[str, Any] = snapshot.attributes["model"]
        self.settings: dict[str, Any] = snapshot.attributes["settings"]
        self.variables: list[str] = list(snapshot.attributes["variables"])
        committed = snapshot.group(PROGRESS)
        progress = snapshot.live_progress() if running else committed
        # With no job behind it, a store that says it is running was killed.
        finished = progress["status"] == "finished"
        self.status = "running" if running else "finished" if finished else "stopped"
        results = snapshot.group("results")
        self.result: dict[str, Any] = {
            **results,
            "run": {
                "store": str(self.path),
                **{
                    key: self.settings[key]
                    for key in ("seed", "rungs", "ladders", "burn_in", "thin")
                },
                **{
                    key: progress[key]
                    for key in ("ranks", "steps", "step", "seconds", "seconds_left")
                },
                "sampling_seconds": progress.get("sampling_seconds"),
                "checkpoint_step": committed["step"],
                "status": self.status,
                "reproduce": _reproduction(snapshot.attributes, progress["step"]),
            },
            "swaps": {
                key: progress[key] for key in ("betas", "swap_rates", "barrier", "round_trips")
            },
            "warnings": results.get("warnings", []) + _idle_warning(progress),
        }

    @classmethod
    def load(cls, store: str | os.PathLike[str]) -> Run:
        snapshot = Snapshot(Path(store).absolute())
        snapshot.verify_draws(QUICK_CHECK_BYTES)
        return cls(snapshot, is_being_written(snapshot.path))

    def to_datatree(self) -> xarray.DataTree:
        """The store's draws and swap statistics, read as they are needed.

        A variable has the user's name where xarray allows it, and always as its `long_name`.
        """
        import xarray

        groups = self._open_groups()
        for group in groups.keys() & {"posterior", "chains"}:
            for key, array_name in assign_array_names(self.variables, group).items():
                name = decode_key(key)
                groups[group][array_name].attrs["long_name"] = name
                is_allowed = (
                    name.strip(".") and "/" not in name and not is_reserved_name(name, group)
                )
                if is_allowed and name not in groups[group].variables:
                    groups[group] = groups[group].rename_vars({array_name: name})
        return xarray.DataTree.from_dict(groups)

    def open_chains(self) -> dict[str, xarray.DataArray]:
        """Return the draws (rung, chain, draw, ...) of each of `variables`, read as needed."""
        chains, names = self._open_groups()["chains"], assign_array_names(self.variables, "chains")
        return {key: chains[names[key]] for key in self.variables}

    def _open_groups(self) -> dict[str, xarray.Dataset]:
        import xarray

        Snapshot(self.path).verify_draws(most_bytes=0)
        tree = xarray.open_datatree(self.path, engine="zarr")
        groups = {
            name: tree[name].to_dataset()
            for name in ("posterior", "chains", "swaps")
            if name in tree
        }
        return {
            name: group.assign_coords({key: range(size) for key, size in group.sizes.items()})
            for name, group in groups.items()
        }

    @functools.cached_property
    def draws(self) -> np.ndarray:
        """The sample of `reject`, or rows drawn from a Boltzmann machine, as one array."""
        if "draws_shape" not in self.result:
            raise AttributeError("draws")
        shape = self.result["draws_shape"]
        values = Snapshot(self.path).last_rung("x", self.result.get("first_draw", 0))
        values = values.reshape(-1)[: math.prod(shape)].reshape(shape)
        return values.astype(self.result.get("draws_type", float), copy=False)

    @functools.cached_property
    def exhibits(self) -> dict[str, np.ndarray]:
        """Arrays that go with the result, such as the `trajectories` of orbits."""
        return self._snapshot.checkpointed(EXHIBITS)

    def __getitem__(self, key: str) -> Any:
        return self.result[key]

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["result"][name]
        except KeyError:
            raise AttributeError(f"this run has no {name!r}") from None

    def __str__(self) -> str:
        from ptmpi.display.text import describe_run

        return describe_run(self.result)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        from ptmpi.display.report.summary import as_html

        return as_html(self)

    def __repr__(self) -> str:
        return f"<ptmpi.Run {self.model['kind']}, {self.status}, at {self.path}>"


def _reproduction(root: dict[str, Any], step: int) -> dict[str, Any] | None:
    """The command and the keywords that give the same bits again, if the store has them."""
    if "options" not in root or root.get("changed_device"):
        return None
    recipe, settings = dict(root["model"]), root["settings"]
    command, lost = recipe.pop("kind"), recipe.pop("not_kept", None)
    recipe.pop("digest", None)
    options = root["options"] | {"seed": root["seed"]}
    resumed = {}
    if root.get("extended") and command == "reject":  # whose first length is not set by steps
        resumed = {"then_resume_to": settings["steps"]}
    elif root.get("extended") or settings["time_limit"]:
        options.pop("until_ess", None)
        options |= {"steps": max(step, 1) if settings["time_limit"] else settings["steps"]}
        options |= {"burn_in": settings["burn_in"], "thin": settings["thin"]}
    given = {key: value for key, value in recipe.items() if value is not None and value != {}}
    if command == "python":
        command, lost = "sample", "model"
    return {"command": command, "made_in_python": lost, "options": given | options, **resumed}


def _idle_warning(progress: dict[str, Any]) -> list[str]:
    idle = progress["idle_ranks"]
    sentence = (
        f"{idle} of {progress['ranks']} ranks had no replicas. Raise --ladders or use fewer ranks."
    )
    return [sentence] if idle else []

"""A run's main table as a CSV file."""

import csv
import itertools
import json
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ptmpi.apps.pedigree.genetics import GENOTYPES
from ptmpi.display.draw_columns import read_columns
from ptmpi.display.outputs import Out, output_path, writing
from ptmpi.display.run import Run
from ptmpi.display.tables import printable
from ptmpi.errors import InputError
from ptmpi.store.reader import Snapshot

Record = list[tuple[str, Any]]  # not a dict: a user's name may be one of our own headings


def _flat(value: Any, name: str = "") -> Record:
    if isinstance(value, dict):
        return [
            cell for key, item in value.items() for cell in _flat(item, f"{name}_{key}".lstrip("_"))
        ]
    return [(name, value)]


def _orbits(run: Run) -> Iterator[Record]:
    for place, orbit in enumerate(run.orbits):
        family, varied = orbit.get("family", {}), list(orbit.get("params", {}).items())
        yield [
            ("orbit", place + 1),
            *((key, orbit.get(key)) for key in ("period", "word", "stability")),
            *zip(run.names, orbit["point"], strict=True),
            *varied,
            *(
                (f"multiplier_{k + 1}_{part}", value)
                for k, pair in enumerate(orbit["multipliers"])
                for part, value in zip(("re", "im"), pair, strict=True)
            ),
            ("residual", orbit["residual"]),
            ("mirror", None if orbit["mirror"] is None else orbit["mirror"] + 1),
            ("family_dimension", family.get("dimension", 0)),
            *(
                (f"{name}_{end}", value)
                for name, ends in (family.get("exists") or {"period": [None] * 2}).items()
                for end, value in zip(("from", "to"), ends, strict=True)
            ),
            *_windows(family, list(run.result.get("varied") or ["period"])),
        ]


def _windows(family: dict[str, Any], along: list[str]) -> Iterator[tuple[str, str]]:
    """A family may have any number of these, so each kind shares one cell."""
    for name in along:
        stretches = ("[{!r}, {!r}]".format(*part[name]) for part in family.get("stable", ()))
        yield f"stable_{name}", " ".join(stretches)
        points = [point[name] for point in family.get("superstable", ())]
        yield f"superstable_{name}", str(points) if points else ""
    yield "critical", " ".join(map(json.dumps, family.get("critical", ())))


def _trajectories(run: Run) -> Iterator[Record]:
    from ptmpi.display.orbit_plots import curves

    for place, path in enumerate(curves(run).get("trajectories", ())):
        for row in path[np.isfinite(path[:, 0])].tolist():
            yield [("orbit", place + 1), *zip(("time", *run.names), row, strict=True)]


def _draws(run: Run) -> Iterator[Record]:
    if "draws_shape" in run.result:
        names, rows = run.result.get("columns", ["x"]), run.draws.reshape(len(run.draws), -1)
    elif "people" in run.result:
        names, codes = list(run.people), Snapshot(run.path).last_rung("genotype")
        rows = np.array(GENOTYPES)[codes.reshape(-1, codes.shape[-1]).astype(int)]
    else:
        labels, columns = read_columns(run.open_chains(), -1)
        names, rows = labels[:-1] or labels, columns[:, : max(len(labels) - 1, 1)]
    for row in rows:
        yield list(zip(names, row.tolist(), strict=True))


def _best_points(run: Run) -> Iterator[Record]:
    chance = [
        (key, run[key])
        for key in ("below", "probability", "probability_error")
        if key in run.result
    ]
    for best in run.best_points:
        yield [("energy", best["energy"]), *zip(run.names, best["point"], strict=True), *chance]


def _assignment(run: Run) -> Iterator[Record]:
    for place, value in enumerate(run.assignment):
        yield [
            ("vertex", run.labels[place]) if run.labels else ("place", place + 1),
            ("assignment", value),
        ]


def _people(run: Run) -> Iterator[Record]:
    for name, shares in run.people.items():
        yield [("id", name), *shares.items(), *_flat(run.people_error[name], "error")]


def _couplings(run: Run) -> Iterator[Record]:
    """A row for each column of the data: its fields, and its couplings in both forms."""
    for i, name in enumerate(run.columns if run.theta else ()):
        rows = {form: dict(zip(run.columns, run[form][i], strict=True)) for form in "WJ"}
        yield [("column", name), ("theta", run.theta[i]), ("h", run.h[i]), *_flat(rows)]


def _summary(run: Run) -> Iterator[Record]:
    for name, row in run.summary.items():
        yield [("parameter", name), *row.items()]


_TABLES: dict[str, Callable[[Run], Iterator[Record]]] = {
    "orbits": _orbits,
    "best_points": _best_points,
    "summary": _summary,
    "people": _people,
    "assignment": _assignment,
    "theta": _couplings,
    "bound": _draws,
    "rungs": lambda run: map(_flat, run.rungs),
}  # by the key that marks such a result


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell


def _chosen_table(run: Run, trajectories: bool, draws: bool) -> Callable[[Run], Iterator[Record]]:
    if trajectories and (draws or "orbits" not in run.result):
        raise InputError("--trajectories needs a search for orbits, and no --draws.")
    if draws and not any(map(run.result.get, ("draws_shape", "summary", "people"))):
        raise InputError(
            f"{run.path} holds no sample: --draws needs a run of sample, pedigree, boltzmann or "
            "reject that is past its burn-in. Read other chains with xarray."
        )
    for key, table in _TABLES.items():
        if key in run.result:
            return _trajectories if trajectories else _draws if draws else table
    raise InputError(f"{run.path} has no table to export. `ptmpi show --json` prints its result.")


def write_csv(run: Run, out: Out, trajectories: bool, draws: bool) -> Path:
    table = _chosen_table(run, trajectories, draws)
    content = "trajectories" if trajectories else "draws" if table is _draws else "results"
    path = output_path(run, out, f"-{content}.csv")
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path} does not name a CSV file. End it in .csv.")
    records = iter(table(run))
    if (first := next(records, None)) is None:
        raise InputError(f"{run.path} has no rows to export. `ptmpi show` says what it found.")
    with writing(run, path, bool(out)), open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(_as_text(heading) for heading, _ in first)
        writer.writerows(
            [_as_text(value) for _, value in row] for row in itertools.chain([first], records)
        )
    unfinished = [f"The run is not finished: this is step {run.run['checkpoint_step']:,}."]
    for warning in unfinished * (run.status != "finished") + run.warnings:
        logging.getLogger("ptmpi").warning("Warning: %s", printable(warning))
    return path

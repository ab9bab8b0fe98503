"""The commands for stores and the installation."""

import argparse
from collections.abc import Callable

from ptmpi.cli.options import Command, add_running


def _add_store(command: argparse.ArgumentParser) -> None:
    command.add_argument("store", metavar="STORE", help="the folder that a run wrote")


def _add_resume(command: argparse.ArgumentParser) -> None:
    _add_store(command)
    add_running(command)


def _writing(kinds: str) -> Callable[[argparse.ArgumentParser], None]:
    def add_options(command: argparse.ArgumentParser) -> None:
        _add_store(command)
        command.add_argument("--out", metavar="FILE", help=f"a {kinds} file (beside the store)")

    return add_options


def _add_export(command: argparse.ArgumentParser) -> None:
    _writing(".csv")(command)
    command.add_argument(
        "--draws",
        action="store_true",
        help="the draws of `sample`, `pedigree` or `boltzmann` instead",
    )
    command.add_argument(
        "--trajectories", action="store_true", help="points along each orbit instead"
    )


def _add_doctor(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--out", metavar="FOLDER", help="the folder that stores will go in (this one)"
    )


COMMANDS = {
    "resume": Command(
        _add_resume,
        "continue or extend a run, on any number of ranks",
        "ptmpi resume lorenz.zarr --steps 10000",
    ),
    "show": Command(
        _add_store, "print the result or the progress of a run", "ptmpi show lorenz.zarr"
    ),
    "plot": Command(
        _writing(".png, .pdf or .svg"), "draw a run", "ptmpi plot lorenz.zarr --out lorenz.pdf"
    ),
    "report": Command(
        _writing(".html"),
        "write a web page about a run, which works offline",
        "ptmpi report lorenz.zarr --out lorenz.html",
    ),
    "export": Command(
        _add_export, "write a run's main table as CSV", "ptmpi export lorenz.zarr --out orbits.csv"
    ),
    "doctor": Command(
        _add_doctor,
        "check the installation, the launcher and the output folder",
        "srun python -m ptmpi doctor --out results",
    ),
}

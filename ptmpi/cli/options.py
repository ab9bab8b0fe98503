"""What commands share: the types of values, and the options of a run."""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple


class Command(NamedTuple):
    add_options: Callable[[argparse.ArgumentParser], None]
    purpose: str
    example: str


def count(text: str) -> int | float:
    """Also takes 1e6. Its range is checked with the other settings."""
    try:
        return int(text)
    except ValueError:
        return float(text)


def numbers(text: str) -> list[float]:
    return [float(item) for item in text.replace(",", " ").split()]


def assignments(text: str) -> dict[str, str]:
    """a=1,b=2. The command's function checks the names and the values."""
    pairs = [[part.strip() for part in item.split("=")] for item in text.split(",") if item.strip()]
    found = {pair[0]: pair[1] for pair in pairs if len(pair) == 2}
    if len(found) < len(pairs):
        raise argparse.ArgumentTypeError(f"write NAME=VALUE for each name once, not {text!r}")
    return found


class Merge(argparse.Action):
    """For `assignments` that may be given more than once."""

    def __call__(self, parser: Any, given: Any, values: Any, option: Any = None) -> None:
        setattr(given, self.dest, getattr(given, self.dest, {}) | values)


def add_running(command: argparse.ArgumentParser) -> Any:
    group = command.add_argument_group("options of the run")
    add = group.add_argument
    add("--steps", type=count, metavar="N", help="total steps of each replica, burn-in included")
    add(
        "--threads",
        type=count,
        metavar="N",
        help="threads a rank (all cores alone, 1 under a launcher)",
    )
    add("--device", metavar="NAME", help="where the replicas run: cpu (the default) or cuda")
    add("--max-time", type=float, metavar="SECONDS", help="checkpoint and stop after this long")
    add("--checkpoint-every", type=float, metavar="SECONDS", help="time between checkpoints (180)")
    return add


def add_sampling(command: argparse.ArgumentParser) -> None:
    add = add_running(command)
    add("--out", metavar="STORE", help="the Zarr folder to create (a fresh name)")
    add("--seed", type=count, metavar="N", help="the same seed and settings give the same bits")
    add("--rungs", type=count, metavar="N", help="inverse temperatures in a ladder")
    add("--ladders", type=count, metavar="N", help="independent ladders")
    add("--burn-in", type=count, metavar="N", help="steps before draws are kept")
    add("--thin", type=count, metavar="N", help="store every Nth step")
    add("--exchange-every", type=count, metavar="N", help="steps between swaps")
    add("--betas", type=numbers, metavar="A,B,C", help="a fixed ladder of inverse temperatures")

"""The commands for spin systems."""

import argparse
from collections.abc import Callable

from ptmpi.cli.options import Command, add_sampling, count


def _add_ising(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--lattice", metavar="SIZES", help="a periodic lattice such as 16, 32x32 or 8x8x8")
    add("--graph", metavar="FILE", help="a graph whose weights multiply the coupling")
    add("--coupling", type=float, metavar="J", help="positive for a ferromagnet (1)")
    add("--field", type=float, metavar="H", help="the same on every spin (0)")
    add(
        "--glass",
        choices=["pm", "gaussian"],
        help="multiply each coupling by a random sign or normal",
    )
    add("--disorder-seed", type=count, metavar="N", help="which glass (0)")
    add_sampling(command)


def _ground_state_options(source: str) -> Callable[[argparse.ArgumentParser], None]:
    def add_options(command: argparse.ArgumentParser) -> None:
        command.add_argument(
            source, metavar="FILE", help="Gset, Biq Mac, qbsolv, Matrix Market or CSV"
        )
        command.add_argument(
            "--target", type=float, metavar="VALUE", help="finish on reaching this"
        )
        add_sampling(command)

    return add_options


COMMANDS = {
    "ising": Command(
        _add_ising,
        "measure the thermodynamics of an Ising model",
        "ptmpi ising --lattice 32x32 --betas 0.3,0.44,0.5",
    ),
    "maxcut": Command(
        _ground_state_options("graph"),
        "find a graph's largest cut",
        "ptmpi maxcut G1.txt --target 11624",
    ),
    "qubo": Command(
        _ground_state_options("matrix"),
        "minimise x'Qx over x in {0, 1}",
        "ptmpi qubo problem.qubo --max-time 10",
    ),
}

"""The command for Boltzmann machines."""

import argparse

from ptmpi.cli.options import Command, add_sampling, count


def _add_boltzmann(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("data", nargs="?", metavar="FILE", help="a CSV of 0/1, -1/+1, y/n or true/false")
    add(
        "--method",
        choices=["exact", "cd", "pcd", "tempered"],
        help="how to get the gradient (exact up to 26 columns, then tempered)",
    )
    add("--columns", metavar="A,B", help="the columns to fit (all)")
    add("--drop", metavar="A,B", help="columns to leave out")
    add(
        "--l2",
        type=float,
        metavar="X",
        help="a penalty of X / 2 times the squares of theta and W (0)",
    )
    add("--k", type=count, metavar="K", help="single-site updates of CD-k (as many as columns)")
    add("--draws", type=count, metavar="N", help="rows to draw from the fit (about 1000)")
    add("--preset", choices=["classic"], help="the CD-1 and CD-3 experiment, which needs no FILE")
    add_sampling(command)


COMMANDS = {
    "boltzmann": Command(
        _add_boltzmann,
        "fit a Boltzmann machine to binary data",
        "ptmpi boltzmann examples/symptoms.csv --drop patient",
    ),
}

"""The commands for dynamical systems."""

import argparse

from ptmpi.cli.options import Command, Merge, add_sampling, assignments


def _add_lorenz(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--r", type=float, help="the Rayleigh number (28)")
    add("--sigma", type=float, help="the Prandtl number (10)")
    add("--b", type=float, help="the geometric factor (8/3)")
    add("--max-period", type=float, metavar="T", help="the longest period sought (6)")
    add("--preset", choices=["default", "classic"], help="classic: the search of Yanagita and Iba")
    _add_tolerance(command)


def _add_tolerance(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--tolerance", type=float, help="the integrator's relative error a step, while sampling"
    )
    add_sampling(command)


def _add_orbits(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    systems = "lorenz, rossler, van-der-pol, double-pendulum, henon, logistic or standard-map"
    add("model", metavar="MODEL", help=f"FILE.py:NAME of a Flow or a Map, or {systems}")
    add("--max-period", type=float, metavar="T", help="the longest period sought (a few turns)")
    add("--param", type=assignments, action=Merge, metavar="NAME=VALUE", help="set a parameter")
    add(
        "--vary",
        type=assignments,
        action=Merge,
        metavar="NAME=LOW:HIGH",
        help="search a range of one",
    )
    _add_tolerance(command)


def _add_bifurcation(command: argparse.ArgumentParser) -> None:
    _add_orbits(command)
    command.add_argument("--coordinate", metavar="NAME", help="the one to draw (the first)")


def _add_search(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help="FILE.py:NAME of a Search, or double-pendulum, ball or tent")
    add(
        "--below",
        type=float,
        metavar="E",
        help="also estimate the probability of an energy below E",
    )
    add_sampling(command)


COMMANDS = {
    "lorenz": Command(
        _add_lorenz,
        "find the periodic orbits of the Lorenz system",
        "mpiexec -n 31 python -m ptmpi lorenz --out lorenz.zarr",
    ),
    "orbits": Command(
        _add_orbits,
        "find the periodic orbits of any flow or map",
        "ptmpi orbits rossler --param c=6 --max-period 30",
    ),
    "bifurcation": Command(
        _add_bifurcation,
        "follow attractors and orbits as a parameter varies",
        "ptmpi bifurcation logistic --vary a=3:4",
    ),
    "search": Command(
        _add_search,
        "find rare starting points or parameters, and how rare they are",
        "ptmpi search ball --below 0.1",
    ),
}

"""The command for accept-reject sampling."""

import argparse

from ptmpi.cli.options import Command, add_sampling, count, numbers

_FOR_CHAINS_ONLY = {"steps", "rungs", "betas", "burn_in", "thin", "exchange_every"}


def _add_reject(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help="FILE.py:NAME of a density, or the built-in normal")
    add("--draws", type=count, metavar="N", help="the size of the sample (100000)")
    add(
        "--proposal",
        metavar="SCIPY",
        help='such as laplace or "t(3, scale=2)" (a fitted cauchy or uniform)',
    )
    add("--best-scale", action="store_true", help="give the proposal the scale that accepts most")
    add("--log", action="store_true", help="MODEL returns the logarithm of the density")
    add("--support", type=numbers, metavar="LOW,HIGH", help="take the density as 0 outside these")
    add("--bound", type=float, metavar="M", help="a bound to check and use (the least)")
    add("--look-at", type=numbers, metavar="A,B,C", help="where the density has narrow peaks")
    add("--normalised", action="store_true", help="fail unless the search finds a mass of 1")
    add_sampling(command)
    for action in command._actions:
        if action.dest in _FOR_CHAINS_ONLY:  # the model says why it refuses them
            action.help = argparse.SUPPRESS


COMMANDS = {
    "reject": Command(
        _add_reject,
        "draw from a density of one variable by accept-reject",
        "ptmpi reject normal --draws 1e6 --out normals.zarr",
    ),
}

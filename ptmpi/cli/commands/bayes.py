"""The commands for posteriors."""

import argparse

from ptmpi.cli.options import Command, add_sampling


def _add_sample(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help="FILE.py:NAME, or a built-in target such as mixture")
    add(
        "--until-ess",
        type=float,
        metavar="N",
        help="run until every parameter has N effective samples",
    )
    add_sampling(command)


COMMANDS = {
    "sample": Command(
        _add_sample,
        "sample a posterior and estimate its evidence",
        "ptmpi sample examples/two_peaks.py:model --until-ess 10000",
    ),
}

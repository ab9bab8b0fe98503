"""From the words of a command line to the keywords of a function."""

import argparse
import importlib.metadata
import itertools
import re
from typing import Any, NoReturn

from ptmpi.cli.commands import COMMANDS
from ptmpi.cli.config import with_config
from ptmpi.errors import InputError, suggestion


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)")  # also -1e3 and -1,2

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            raise InputError(
                f"there is no {action.dest} {value!r}. {suggestion(value, action.choices)}"
            )


def _parser() -> tuple[_Parser, dict[str, _Parser]]:
    parser = _Parser(
        prog="ptmpi",
        description="Parallel tempering, from a laptop to a SLURM cluster.",
        epilog=f"example: {COMMANDS['lorenz'].example}",
    )
    parser.add_argument(
        "--version", action="version", version=f"ptmpi {importlib.metadata.version('ptmpi')}"
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (add_options, purpose, example) in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}. Defaults are in brackets.",
            epilog=f"example: {example}",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        add_options(command)
        command.add_argument(
            "--config", metavar="FILE", help="a TOML file of any of these settings"
        )
        command.add_argument("--json", action="store_true", help="print one JSON document instead")
    return parser, commands.choices


def parse(arguments: list[str] | None) -> dict[str, Any]:
    """The command and the options that were given; those left out are absent."""
    parser, commands = _parser()
    needed = {
        name: [a for a in command._actions if a.required] for name, command in commands.items()
    }
    for action in itertools.chain(*needed.values()):
        action.required = False  # a file may give it
    namespace, unknown = parser.parse_known_args(arguments)
    given, name = vars(namespace), namespace.command
    if unknown:
        hint = suggestion(unknown[0].split("=")[0], commands[name]._option_string_actions)
        raise InputError(f"{name} does not take {unknown[0]}. {hint}")
    if "config" in given:
        given = with_config(given.pop("config"), commands[name], given)
    for action in needed[name]:
        if action.dest not in given:
            commands[name].error(f"{name} needs {[*action.option_strings, action.metavar][0]}")
    return given

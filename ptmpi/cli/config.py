"""Settings from a TOML file."""

import argparse
import tomllib
from pathlib import Path
from typing import Any

from ptmpi.apps.decoding import read_text
from ptmpi.cli.commands import COMMANDS
from ptmpi.cli.options import add_sampling
from ptmpi.display.options import option_words
from ptmpi.errors import InputError, suggestion


def _read(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise InputError(
            f'{path} is not TOML: {error}. Write lines such as steps = 500 and out = "run".'
        ) from None


def _plain(path: Path, table: dict[str, Any]) -> dict[str, Any]:
    plain = {key.lower().lstrip("-").replace("-", "_"): value for key, value in table.items()}
    if len(plain) < len(table):
        raise InputError(f"{path} gives one setting under two spellings. Drop one.")
    return plain


def with_config(
    file: str, command: argparse.ArgumentParser, given: dict[str, Any]
) -> dict[str, Any]:
    """`given` over the file's table for this command, over its keys outside any command's table."""
    path = Path(file)
    settings = _plain(path, _read(path))
    tables = {name: settings.pop(name) for name in COMMANDS if isinstance(settings.get(name), dict)}
    # A file's own word for FILE is the keyword of the Python function.
    known = {
        action.dest: action for action in command._actions if action.dest not in ("help", "config")
    }
    # So that one file serves a run and the commands that read its store.
    add_sampling(sampling := argparse.ArgumentParser())
    for key in {action.dest for action in sampling._actions} - known.keys():
        settings.pop(key, None)
    settings |= _plain(path, tables.get(given["command"], {}))
    for key in settings.keys() - known.keys():
        hint = suggestion(key, [*known, *COMMANDS] if isinstance(settings[key], dict) else known)
        raise InputError(f"{path}: {given['command']} has no setting {key}. {hint}")
    for key, value in settings.items():
        if value is False and known[key].nargs != 0:
            settings[key] = "false"  # only a flag can be turned off
    unnamed = [str(settings.pop(key)) for key in list(settings) if not known[key].option_strings]
    try:
        filed = vars(
            command.parse_args([*option_words(settings), *["--"] * bool(unnamed), *unnamed])
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    merged = {
        key: filed[key] | value for key, value in given.items() if isinstance(filed.get(key), dict)
    }
    return filed | given | merged

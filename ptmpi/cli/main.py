"""Running a command: one output, one error message and one exit status for all ranks."""

import contextlib
import functools
import importlib
import json
import os
import sys
import warnings
from typing import Any

from ptmpi.api import runs
from ptmpi.cli.commands import TOPIC_OF
from ptmpi.cli.parser import parse
from ptmpi.engine import stopping
from ptmpi.errors import EXIT_INTERRUPTED, EXIT_STOPPED, PtmpiError, RunWarning, describe_error
from ptmpi.parallel.launcher import detect_launch
from ptmpi.parallel.world import World, current_world

_HELP_OPTIONS = {"-h", "--help", "--version"}


def main(arguments: list[str] | None = None) -> int:
    # Idle BLAS threads spin at start-up, on cores that other ranks need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    arguments = sys.argv[1:] if arguments is None else arguments
    command = arguments[0] if arguments else None
    needs_ranks = command in TOPIC_OF.keys() - _LOCAL_COMMANDS and _HELP_OPTIONS.isdisjoint(
        arguments
    )
    launch = detect_launch()
    if not needs_ranks and launch and launch.rank > 0:
        return 0  # rank 0 does it alone, without MPI, so it also works in a shell from srun --pty
    if not needs_ranks or command == "doctor":
        return _run_and_report(arguments, needs_ranks)
    token = stopping.is_command_line.set(True)
    with stopping.catching_signals():
        try:
            return _run_and_report(arguments, needs_ranks)
        finally:
            stopping.is_command_line.reset(token)
            stopping.received.clear()  # the process is about to end, as the signals asked


def _run_and_report(arguments: list[str], needs_ranks: bool) -> int:
    world = World()
    try:
        if needs_ranks:
            world = current_world()
        with world.guarded():
            options = world.on_coordinator(_parse_or_help, arguments)
            return 0 if options is None else _run(world, options)
    except PtmpiError as error:
        if world.is_coordinator:
            print(f"ptmpi: error: {describe_error(error)}", file=sys.stderr, flush=True)
        world.broadcast(None)  # a launcher may kill the coordinator as soon as one rank exits
        return error.exit_status
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED


def _parse_or_help(arguments: list[str] | None) -> dict[str, Any] | None:
    try:
        return parse(arguments)
    except SystemExit:
        return None


def _run(world: World, options: dict[str, Any]) -> int:
    command, as_json = options.pop("command"), options.pop("json", False)
    # What a user's model prints must not get into the JSON document.
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        if command in _READERS:
            document, status = _READERS[command](world, options)
        else:
            warnings.simplefilter("ignore", RunWarning)  # they head the output
            run = getattr(importlib.import_module(f"ptmpi.api.{TOPIC_OF[command]}"), command)(
                **options
            )
            document, status = run.result, 0 if run.status == "finished" else EXIT_STOPPED
    world.on_coordinator(_print, command, document, as_json)
    return status


def _show(world: World, options: dict[str, Any]) -> tuple[dict[str, Any], int]:
    return world.on_coordinator(lambda: runs.load(**options).result), 0


def _write(
    key: str, write: Any, world: World, options: dict[str, Any]
) -> tuple[dict[str, Any], int]:
    return {key: str(world.on_coordinator(lambda: write(**options)))}, 0


def _doctor(world: World, options: dict[str, Any]) -> tuple[dict[str, Any], int]:
    report = runs.doctor(**options)
    return report, 1 if report["problems"] else 0


_READERS: dict[str, Any] = {
    "show": _show,
    "plot": functools.partial(_write, "figure", runs.plot),
    "export": functools.partial(_write, "table", runs.export),
    "report": functools.partial(_write, "page", runs.report),
    "doctor": _doctor,
}
_LOCAL_COMMANDS = _READERS.keys() - {"doctor"}


def _print(command: str, document: dict[str, Any], as_json: bool) -> None:
    from ptmpi.display import text

    if as_json:
        output = json.dumps(document, allow_nan=False)
        if document.get("run", {}).get("status") == "stopped":
            print(f"To continue: {text.resume_command(document)}", file=sys.stderr)
    elif command in ("plot", "export", "report"):
        output = "Wrote {}".format(*document.values())
    else:
        output = (text.describe_doctor if command == "doctor" else text.describe_run)(document)
        output += f"\n{text.describe_settings(document)}" if command == "show" else ""
    try:
        print(
            output.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding),
            flush=True,
        )
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

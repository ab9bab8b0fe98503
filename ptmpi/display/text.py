"""A run's result as the command line prints it."""

import shlex
from typing import Any

from ptmpi.display import boltzmann, orbits, pedigree, posterior, reject, search, spins
from ptmpi.display.options import PROBLEMS, option_words
from ptmpi.display.progress import duration
from ptmpi.display.tables import counted, printable

# By the key that marks such a result.
_SECTIONS = {
    "orbits": orbits.describe,
    "best_points": search.describe,
    "summary": posterior.describe_summary,
    "log_evidence": posterior.describe_evidence,
    "theta": boltzmann.describe,
    "bound": reject.describe,
    "people": pedigree.describe,
    "rungs": spins.describe_rungs,
    "assignment": spins.describe_best,
}


def describe_run(result: dict[str, Any]) -> str:
    warnings = [f"Warning: {printable(warning)}" for warning in result["warnings"]]
    sections = [describe(result) for key, describe in _SECTIONS.items() if key in result]
    return "\n\n".join([*warnings, *filter(None, sections), "\n".join(_run_lines(result))])


def describe_settings(result: dict[str, Any]) -> str:
    """A command, or for a problem made in Python a call, that gives the same bits again."""
    if not (again := result["run"]["reproduce"]):
        return (
            f"The seed was {result['run']['seed']}; the store's attributes hold the other settings."
        )
    command, options = again["command"], dict(again["options"])
    steps = again.get("then_resume_to")
    later = f"  # and then resume it to {counted(steps, 'step')}" if steps else ""
    if again["made_in_python"]:
        keywords = [f"{name}={value!r}" for name, value in options.items()]
        call = f"ptmpi.{command}({', '.join([again['made_in_python'] + '=...', *keywords])})"
        return printable(f"To reproduce: {call}{later}")
    unnamed = [key for key in options if key in PROBLEMS and command != "ising"]
    words = [str(options.pop(key)) for key in unnamed] + option_words(options)
    return printable(f"To reproduce: ptmpi {command} {shlex.join(words)}{later}")


def resume_command(result: dict[str, Any]) -> str:
    return f"python -m ptmpi resume {shlex.quote(result['run']['store'])}"


def _run_lines(result: dict[str, Any]) -> list[str]:
    run, swaps = result["run"], result["swaps"]
    place = f"step {run['step']:,} of {run['steps']:,}"
    state = {
        "finished": f"Finished {counted(run['steps'], 'step')} in {run['seconds']:.3g} s",
        "running": f"Running: {place}, {duration(run['seconds_left'])} left",
        "stopped": f"Stopped at {place}",
    }[run["status"]]
    lines = [
        f"{state}; rungs {run['rungs']}, ladders {run['ladders']}, ranks {run['ranks']}, seed {run['seed']}."
    ]
    if run["status"] == "running":
        lines.append(f"The results are those of the checkpoint at step {run['checkpoint_step']:,}.")
    if rates := [rate for rate in swaps["swap_rates"] if rate is not None]:
        lines.append(
            f"Swap rates {min(rates):.2f} to {max(rates):.2f}, barrier {swaps['barrier']:.2f}, "
            f"round trips {swaps['round_trips']:,}."
        )
    lines.append(f"Store: {run['store']}")
    if run["status"] == "stopped":
        lines.append(f"To continue: {resume_command(result)}")
    return [printable(line) for line in lines]


def describe_doctor(report: dict[str, Any]) -> str:
    lines = []
    for key, value in report.items():
        if isinstance(value, dict):
            value = ", ".join(f"{name} ({count})" for name, count in value.items())
        elif value is None or isinstance(value, bool):
            value = {None: "none", True: "yes", False: "no"}[value]
        if not isinstance(value, list):
            lines.append(f"{key.replace('_', ' ').replace('mpi ', 'MPI '):22}{value}")
    lines += [f"Warning: {warning}" for warning in report["warnings"]]
    lines += [f"Problem: {problem}" for problem in report["problems"]] or ["No problem found."]
    return "\n".join(lines)

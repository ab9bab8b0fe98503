"""Thermodynamics and ground states as text."""

import math
from typing import Any

from ptmpi.display.tables import number, table, to_its_error

QUANTITIES = {
    "energy": "energy",
    "magnetization": "m",
    "abs_magnetization": "|m|",
    "specific_heat": "specific heat",
    "susceptibility": "susceptibility",
    "binder": "Binder",
    "overlap": "|overlap|",
    "free_energy": "free energy",
}
_MOST_DIGITS = 5000


def _with_error(value: float | None, error: float | None) -> str:
    """As physicists write it: -0.70457(24)."""
    if value is None or not error:
        return number(value)
    decimals = 1 - math.floor(math.log10(error))
    if not 0 < decimals < 10:
        return f"{to_its_error(value, error)}({error:.2g})"
    return f"{value:.{decimals}f}({error * 10**decimals:.0f})"


def describe_rungs(result: dict[str, Any]) -> str:
    rows = [
        [
            number(rung["beta"], ".7g"),
            *(_with_error(rung[key], rung[f"{key}_error"]) for key in QUANTITIES),
        ]
        for rung in result["rungs"]
    ]
    return (
        f"Per spin, for {result['spins']:,} spins, with the error of the last digits:\n"
        + table(["beta", *QUANTITIES.values()], rows)
        if rows
        else ""
    )


def describe_best(result: dict[str, Any]) -> str:
    name, assignment = "cut" if "best_cut" in result else "value", result["assignment"]
    if not assignment:
        return ""
    best, values = result[f"best_{name}"], result["ladder_values"]
    shown = f"{best:.14g}" if best % 1 else best
    lines = [f"Best {name}: {shown}, reached by {values.count(best)} of {len(values)} ladders."]
    if len(assignment) > _MOST_DIGITS:
        lines.append(
            f"The assignment has {len(assignment):,} entries; `ptmpi show --json` prints it."
        )
    elif result["labels"]:
        lines.append(
            table(
                ["vertex", "assignment"],
                [[label, str(x)] for label, x in zip(result["labels"], assignment, strict=True)],
                ["vertex"],
            )
        )
    else:
        lines.append("Assignment: " + "".join(map(str, assignment)))
    return "\n".join(lines)

"""A search's result as text."""

import math
from typing import Any

from ptmpi.display.tables import number, table


def describe(result: dict[str, Any]) -> str:
    rows = [
        [number(best["energy"]), *(repr(value) for value in best["point"])]
        for best in result["best_points"]
    ]
    effort = f"{result['evaluations']:,} evaluations"
    if not rows:
        return f"No point of finite energy was found in {effort}."
    parts = [
        table(["energy", *result["names"]], rows),
        f"The lowest energies at distinct points, from {effort}.",
    ]
    if result.get("log_probability") is not None:
        # From the logarithm, since the probability itself may be too small for a double.
        exponent, fraction = divmod(result["log_probability"] / math.log(10), 1)
        error = result["probability_error"] and result["probability_error"] / result["probability"]
        parts[-1] += (
            f"\nThe probability of an energy below {result['below']:g} is "
            f"{10**fraction:.3f}e{exponent:.0f}" + (f" +- {error:.1%}." if error else ".")
        )
    return "\n\n".join(parts)

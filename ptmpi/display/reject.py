"""The result of accept-reject sampling as text."""

from typing import Any

from ptmpi.display.tables import number, printable, to_its_error


def describe(result: dict[str, Any]) -> str:
    bound = (
        number(result["bound"], ".12g") if result["bound"] else f"exp({result['log_bound']:.12g})"
    )
    mass = f"; the density's mass is {result['mass']:.6g}" if result["mass"] else ""
    observed = to_its_error(result["acceptance"], result["acceptance_error"])
    return "\n".join(
        [
            f"{result['draws_shape'][0]:,} draws, from the proposal {printable(result['proposal'])}.",
            f"Bound {bound}{mass}.",
            f"Acceptance: expected {result['expected_acceptance']:.6g}, observed {observed} "
            f"+- {number(result['acceptance_error'], '.2g')} in {result['proposals']:,} proposals.",
        ]
    )

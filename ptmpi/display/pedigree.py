"""Genotype probabilities as text."""

from typing import Any

from ptmpi.display.tables import number, table


def largest_error(errors: dict[str, float | None]) -> float | None:
    """Of one person. A single ladder gives none."""
    return max((error for error in errors.values() if error is not None), default=None)


def describe(result: dict[str, Any]) -> str:
    if not (people := result["people"]):
        return ""
    sampled = result["sampled_people"]
    rows = [
        [
            name,
            result["blood_types"][name] or "",
            *(f"{chance:.4f}" if chance else "0" for chance in chances.values()),
            *[number(largest_error(result["people_error"][name]), ".4f")] * bool(sampled),
        ]
        for name, chances in people.items()
    ]
    headings = ["id", "type", *next(iter(people.values())), *["largest error"] * bool(sampled)]
    method = f"sampled for {sampled:,} of {len(people):,} people" if sampled else "all exact"
    title = f"Genotype probabilities, {method}:"
    return f"{title}\n{table(headings, rows, left=['id', 'type'])}"

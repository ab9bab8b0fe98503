"""A catalogue of orbits as text."""

import math
from typing import Any

from ptmpi.display.tables import counted, number, table

_CRITICAL = """
critical: the multiplier on the unit circle at each end of a stable stretch. -1 doubles the period,
complex starts a torus, and +1 is a fold or a meeting with another branch or an equilibrium."""


def _complex_numbers(pairs: list[list[float | None]]) -> str:
    return ", ".join(number(x, ".5g") + (f"{y:+.5g}i" if y else "") for x, y in pairs)


def _coordinates(point: list[float], result: dict[str, Any]) -> list[str]:
    """A narrow box gets more places."""
    widths = result.get("figure", {}).get("widths", [1] * len(point))
    places = [9 + max(0, -math.ceil(math.log10(width))) for width in widths]
    return [f"{x:z.{count * (x % 1 != 0)}f}" for x, count in zip(point, places, strict=True)]


def _period(period: float) -> str:
    return str(period) if isinstance(period, int) else f"{period:.11f}"


def _mirror(place: int, mirror: int | None) -> str:
    return "" if mirror is None else "itself" if mirror == place else str(mirror + 1)


def _without_blank_columns(
    rows: list[dict[str, Any]], names: list[str], left: tuple[str, ...]
) -> str:
    """`point` in each row stands for a column for each of `names`."""
    keys = [key for key in rows[0] if any(row[key] for row in rows)]
    headings = [name for key in keys for name in (names if key == "point" else [key])]
    cells = [
        [cell for key in keys for cell in (row[key] if key == "point" else [row[key]])]
        for row in rows
    ]
    return table(headings, cells, left)


def _isolated(result: dict[str, Any]) -> str:
    rows = [
        {
            "#": str(place + 1),
            "period": _period(orbit["period"]),
            "word": orbit["word"] or "",
            "point": _coordinates(orbit["point"], result),
            "stability": orbit.get("stability", ""),
            "multipliers": _complex_numbers(orbit["multipliers"]),
            "residual": number(orbit["residual"], ".0e"),
            "mirror": _mirror(place, orbit["mirror"]),
        }
        for place, orbit in enumerate(result["orbits"])
        if "family" not in orbit
    ]
    return (
        _without_blank_columns(rows, result["names"], ("word", "stability", "multipliers"))
        if rows
        else ""
    )


def _span(ranges: dict[str, list[float]], names: list[str], style: str) -> str:
    spans = (
        " to ".join(dict.fromkeys(f"{round(end, 9):z{style}}" for end in ranges[name]))
        for name in names
    )
    return ", ".join(
        f"{name} = {span}" if len(names) > 1 else span
        for name, span in zip(names, spans, strict=True)
    )


def _families(result: dict[str, Any]) -> str:
    varied, rows = list(result.get("varied", ())), []
    along, style = varied or ["period"], ".10g" if len(varied) == 1 else ".5g"
    where = f" at {along[0]}" * (len(along) == 1)
    for place, orbit in enumerate(result["orbits"]):
        if family := orbit.get("family"):
            rows.append(
                {
                    "#": str(place + 1),
                    "period": _span(family["exists"], ["period"], ".5g"),
                    "dimension": str(family["dimension"]) * (family["dimension"] > 1),
                    f"exists{where}": _span(family["exists"], varied, style),
                    f"stable{where}": "; ".join(
                        _span(part, along, style) for part in family["stable"]
                    )
                    or "never",
                    "critical": "; ".join(
                        ", ".join(kind or "none" for kind in ends)
                        for ends in family.get("critical", ())
                    ),
                    f"superstable{where}": "; ".join(
                        f"{point[along[0]]:.11g}" for point in family["superstable"]
                    ),
                    "point": [] if varied else _coordinates(orbit["point"], result),
                }
            )
    if not rows:
        return ""
    key = _CRITICAL * any(row["critical"] for row in rows)
    return _without_blank_columns(rows, result["names"], tuple(rows[0])[1:]) + key


def _equilibria(result: dict[str, Any]) -> str:
    rows = [
        {
            "equilibrium": str(place + 1),
            "point": _coordinates(rest["point"], result),
            "stability": rest["stability"] + ", degenerate: there may be more" * rest["degenerate"],
            "eigenvalues": _complex_numbers(rest["eigenvalues"]),
        }
        for place, rest in enumerate(result.get("equilibria", ()))
    ]
    return (
        _without_blank_columns(rows, result["names"], ("stability", "eigenvalues")) if rows else ""
    )


def _summary(result: dict[str, Any]) -> str:
    limit = f"with period up to {result['max_period']:g}"
    effort = f"{result['trajectories']:,} trajectories"
    if not result["orbits"]:
        section = result.get("figure", {}).get("section")
        return f"No periodic orbit {limit} was found in {effort}. --max-period sets that limit." + (
            f"\nOnly orbits on which {result['names'][section[0]]} rises through {section[1]:g} "
            "were sought, since that is the section."
            if section
            else ""
        )
    families = sum("family" in orbit for orbit in result["orbits"])
    kinds = ("branch", "branches") if result.get("varied") else ("family", "families")
    parts = [
        counted(len(result["orbits"]) - families, "periodic orbit")
        * (families < len(result["orbits"])),
        (counted(families, *kinds) + " of periodic orbits") * (families > 0),
    ]
    summary = f"{' and '.join(filter(None, parts))} {limit}, from {effort}."
    if "discovery" in result:
        summary += (
            f"\nThe last new one came at step {result['discovery']['step'][-1]:,}; "
            f"{result['seen_once']:.1%} were seen only once."
        )
    return summary + "\n`ptmpi plot STORE` draws the diagram." * (
        len(result.get("varied", ())) == 1 and result["run"]["status"] == "finished"
    )


def describe(result: dict[str, Any]) -> str:
    return "\n\n".join(
        filter(None, (part(result) for part in (_isolated, _families, _equilibria, _summary)))
    )

"""A fitted Boltzmann machine, or the classic experiment, as text."""

import itertools
from typing import Any

from ptmpi.display.tables import number, table, to_its_error

_MOST_PAIRS = 45
_METHODS = {
    "exact": "exact maximum likelihood",
    "tempered": "tempered chains",
    "pcd": "persistent CD",
    "cd": "CD-{k}",
}


def describe(result: dict[str, Any]) -> str:
    if "experiment" in result:
        return _experiment(result["experiment"])
    names, weights = result["columns"], result["W"]
    singles = [
        [name, f"{theta:.6f}", f"{h:.6f}"]
        for name, theta, h in zip(names, result["theta"], result["h"], strict=True)
    ]
    pairs = list(itertools.combinations(range(len(names)), 2))
    shown = sorted(pairs, key=lambda pair: -abs(weights[pair[0]][pair[1]]))[:_MOST_PAIRS]
    rows = [
        [names[i], names[j], f"{weights[i][j]:.6f}", f"{result['J'][i][j]:.6f}"] for i, j in shown
    ]
    parts = [
        "p(x) ~ exp(-theta.x - x'Wx) for x in {0, 1}, or exp(h.s + s'Js) for s = 2x - 1.",
        table(["column", "theta", "h"], singles, left=["column"]),
        table(["column", "with", "W", "J"], rows, left=["column", "with"]) if rows else "",
        f"These are the strongest of {len(pairs):,} pairs; `ptmpi show --json` prints all."
        * (len(shown) < len(pairs)),
        _quality(result),
    ]
    return "\n\n".join(filter(None, parts))


def _quality(result: dict[str, Any]) -> str:
    penalty = f", with a penalty of l2 = {result['l2']:g}" * bool(result["l2"])
    lines = [
        f"Fitted by {_METHODS[result['method']].format_map(result)}{penalty}, to "
        f"{result['rows_used']:,} rows; {result['rows_dropped']:,} with missing values were dropped."
    ]
    value, error = result["log_likelihood"], result["log_likelihood_error"]
    if value is not None:
        estimate = f"{to_its_error(value, error)} +- {number(error, '.2g')}"
        lines.append(f"Log-likelihood {f'{value:.11f}' if error == 0 else estimate} a row.")
    return "\n".join(lines)


def _experiment(experiment: list[dict[str, Any]]) -> str:
    rows = [
        [
            str(entry["rows"]),
            *(f"{entry[estimator]['median']:.3f}" for estimator in ("cd1", "cd3")),
            f"{entry['no_maximum']:.0%}",
        ]
        for entry in experiment
    ]
    return (
        "The median root mean square distance from the maximum likelihood iterate:\n"
        + table(["rows", "CD-1", "CD-3", "with no finite maximum"], rows)
        if rows
        else ""
    )

"""The picture of a pedigree's result: each person's genotype probabilities as one bar."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ptmpi.display.pedigree import largest_error
from ptmpi.display.run import Run
from ptmpi.display.tables import printable

_COLOURS = {
    "AA": "#b2182b",
    "AO": "#f4a582",
    "AB": "#8073ac",
    "BB": "#2166ac",
    "BO": "#92c5de",
    "OO": "#d9d9d9",
}
_MOST_BARS, _LONGEST_NAME = 40, 30


def draw(figure: Figure, run: Run) -> None:
    names = list(run.people)
    chances = np.array([[run.people[name][genotype] for genotype in _COLOURS] for name in names])
    errors = np.array([largest_error(run.people_error[name]) or 0 for name in names])
    shown = np.sort(np.lexsort((chances.max(axis=1), -errors))[:_MOST_BARS])
    crowded = len(shown) < len(names)
    panels: Any = figure.subplots(1, 1 + crowded, squeeze=False)[0]
    _draw_bars(panels[0], chances[shown], [_label(run, names[person]) for person in shown])
    figure.legend(loc="outside upper center", ncols=len(_COLOURS), frameon=False)
    if crowded:
        panels[0].set_title(
            f"the {len(shown)} people with the largest errors, or else the least certain",
            fontsize=10,
        )
        _draw_everyone(panels[1], chances)


def _label(run: Run, name: str) -> str:
    observed, error = run.blood_types[name], largest_error(run.people_error[name])
    name = printable(name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "...")
    return f"{name} ({observed or 'untyped'}{f', +- {error:.1g}' if error else ''})"


def _draw_bars(axes: Any, chances: np.ndarray, labels: list[str]) -> None:
    places, lefts = np.arange(len(labels)), np.cumsum(chances, axis=1) - chances
    for (genotype, colour), widths, left in zip(_COLOURS.items(), chances.T, lefts.T, strict=True):
        bars = axes.barh(places, widths, left=left, color=colour, label=genotype)
        texts = [f"{width:.2f}" if width >= 0.07 else "" for width in widths]
        ink = "black" if "O" in genotype else "white"
        axes.bar_label(bars, texts, label_type="center", fontsize=7, color=ink)
    axes.set_yticks(places, labels, fontsize=8 if len(labels) > 20 else 10)
    axes.set(xlim=(0, 1), ylim=(len(labels) - 0.5, -0.5), xlabel="probability")


def _draw_everyone(axes: Any, chances: np.ndarray) -> None:
    order = np.lexsort((-chances.max(axis=1), chances.argmax(axis=1)))
    order = order[np.linspace(0, len(order) - 1, min(len(order), 1000)).astype(int)]
    edges = np.linspace(0, len(chances), len(order) + 1)
    axes.stackplot(edges, chances[[*order, order[-1]]].T, colors=_COLOURS.values(), step="post")
    axes.set(xlim=(0, len(chances)), ylim=(0, 1), ylabel="probability")
    axes.set(xlabel="people, by their likeliest genotype", title=f"all {len(chances):,} people")

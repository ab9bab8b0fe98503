"""The pictures of a search in which parameters vary."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ptmpi.display.run import Run
from ptmpi.display.tables import counted

_COLOURS = np.array(matplotlib.color_sequences["tab10"])[[0, 1, 2, 3, 4, 5, 6, 8, 9]]


def draw_diagram(figure: Figure, run: Run) -> None:
    axes, arrays, ((name, ends),) = figure.subplots(), run.exhibits, run.varied.items()
    axes.plot(
        *arrays["diagram"].T, ".", color="0.15", markersize=0.9, markeredgewidth=0, rasterized=True
    )
    keys = [Line2D([], [], color="0.15", marker=".", linestyle="", label="attractors")]
    rests, lines = arrays["equilibria"], arrays["branches"]
    for stable, style in ((1, "k."), (0, "c.")):
        if (rests[:, 2] == stable).any():
            label = f"{'stable' if stable else 'unstable'} equilibria"
            keys += axes.plot(
                *rests[rests[:, 2] == stable, :2].T, style, markersize=1.5, label=label
            )
    groups, stable_lines = np.unique(lines[:, 4], return_inverse=True), lines[:, 5] == 1
    colours = _COLOURS[groups[1] % len(_COLOURS)]
    widths = np.where(stable_lines, 2.4, np.where(groups[1] < 4, 0.8, 0.35))
    axes.add_collection(
        LineCollection(list(lines[:, :4].reshape(-1, 2, 2)), colors=colours, linewidths=widths)
    )
    units = (
        "forcing period" if run.figure["step"] else "crossing" if run.figure["section"] else "peak"
    )
    keys += [
        Line2D(
            [],
            [],
            color=colour,
            label=f"period {count:g}" if run.figure["step"] == 1 else counted(int(count), units),
        )
        for count, colour in zip(groups[0], _COLOURS, strict=False)
    ]
    axes.autoscale()
    axes.set(
        xlabel=name,
        xlim=ends,
        ylabel=_marked(run),
        title="Periodic orbits: thick where stable, thin where unstable",
    )
    figure.legend(handles=keys, loc="outside right upper", markerscale=3)


def _marked(run: Run) -> str:
    shown = run.figure
    name = run.names[shown["axis"]]
    if shown["section"]:
        return (
            f"{name} where {run.names[shown['section'][0]]} rises through {shown['section'][1]:g}"
        )
    return name if shown["step"] or shown["wraps"][shown["axis"]] else f"peaks of {name}"


def draw_plane(figure: Figure, run: Run) -> None:
    """The first two varied parameters, with a dot for each stable orbit met."""
    axes: Any = figure.subplots()
    members, first = run.exhibits["members"], 1 + len(run.names)
    stable = members[members[:, -1] == 1]
    axes.plot(
        *members[:, first : first + 2].T, ".", color="0.88", markersize=2, rasterized=True, zorder=0
    )
    dots = axes.scatter(
        *stable[:, first : first + 2].T, c=stable[:, 0], s=6, linewidths=0, rasterized=True
    )
    figure.colorbar(dots, label="period")
    (x, across), (y, up), *_ = run.varied.items()
    axes.set(xlabel=x, xlim=across, ylabel=y, ylim=up, title="Stable orbits met (grey: unstable)")

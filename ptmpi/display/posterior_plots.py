"""The picture of a posterior: each parameter's histogram, and the first two on several rungs."""

import math
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from ptmpi.display.draw_columns import read_columns
from ptmpi.display.run import Run
from ptmpi.store.variables import ENERGY

_MOST_PANELS, _MOST_DOTS = 16, 4000


def draw(figure: Figure, run: Run) -> None:
    chains = run.open_chains()
    parameter_count = sum(math.prod(chains[key].shape[3:]) for key in chains if key != ENERGY)
    halves: Any = figure.subfigures(1, 2, width_ratios=[3, 2])
    labels, columns = read_columns(chains, -1, max_columns=min(parameter_count or 1, _MOST_PANELS))
    shown = columns.T
    side = math.ceil(math.sqrt(len(shown)))
    for place, (label, values) in enumerate(zip(labels, shown, strict=False)):
        axes = halves[0].add_subplot(-(-len(shown) // side), side, place + 1)
        axes.set(xlabel=label, yticks=[])
        values = values[np.isfinite(values)]
        if not len(values):
            continue
        low, high = np.quantile(values, [0.002, 0.998])
        whole = (values % 1 == 0).all() and high - low < 60
        axes.hist(
            values, np.arange(low - 0.5, high + 1) if whole else 60, range=(low, high), density=True
        )
    halves[0].suptitle(f"posterior: {len(shown)} of {parameter_count or 1} parameters")
    _draw_rungs(halves[1].subplots(), chains)


def _draw_rungs(axes: Any, chains: dict[str, Any]) -> None:
    sizes, betas = chains[ENERGY].sizes, chains[ENERGY]["beta"].values
    stride = -(-sizes["chain"] * sizes["draw"] // _MOST_DOTS)
    rungs = np.unique(np.linspace(0, sizes["rung"] - 1, 3).round().astype(int))
    for rung, colour in zip(rungs[::-1], matplotlib.color_sequences["tab10"], strict=False):
        labels, columns = read_columns(chains, rung, stride, max_columns=2)
        x, y = columns[:, 0], columns[:, -1]
        axes.scatter(
            x,
            y,
            s=3,
            linewidths=0,
            color=colour,
            zorder=rung,
            label=f"beta = {betas[rung]:.2g}",
        )
        if rung == rungs[len(rungs) // 2 - (len(rungs) == 2)]:  # the prior may be far wider
            axes.autoscale_view()
            axes.autoscale(False)
    axes.set(xlabel=labels[0], ylabel=labels[-1])
    axes.legend(markerscale=4, loc="upper right").set_zorder(len(betas))

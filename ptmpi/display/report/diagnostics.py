"""Figures that suit any run: the ladder, the walks along it, traces and pairs."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ptmpi.display.run import Run
from ptmpi.store.variables import ENERGY, decode_key

_MOST_TRACES, _MOST_PAIRED, _TRACED_LADDERS = 6, 5, 4
_FEW_VALUES = 6
_MOST_DRAWS, _MOST_LADDERS = 1000, 16  # the last ones: a store may be far larger than the memory


class Traces(NamedTuple):
    steps: np.ndarray
    series: list[tuple[str, np.ndarray]]  # a label, and values (ladder, draw)
    has_energy: bool  # whether the first series is the energy


def last_rung(run: Run) -> Traces:
    """The energy and the first few recorded numbers, leaving out those with too few values to show."""
    chains = run.open_chains()
    stride = min(-(-chains[ENERGY].sizes["draw"] // _MOST_DRAWS), 20) or 1
    selection = {
        "rung": -1,
        "chain": slice(_MOST_LADDERS),
        "draw": slice(-_MOST_DRAWS * stride, None, stride),
    }
    draw_indices = chains[ENERGY].isel(selection)["draw"].values
    series, has_energy = [], False
    for key in run.variables if len(draw_indices) > 1 and "bound" not in run.result else ():
        name, variable = decode_key(key), chains[key].isel(selection)
        for index in itertools.islice(np.ndindex(variable.shape[2:]), _MOST_TRACES):
            values = variable[(..., *index)].values
            # A parameter that never moves is a fault, and must be seen.
            if len(np.unique(values)) > _FEW_VALUES or "summary" in run.result:
                has_energy |= key == ENERGY
                series.append(
                    (name + "[{}]".format(",".join(map(str, index))) * bool(index), values)
                )
        if len(series) >= _MOST_TRACES:
            break
    steps = run.settings["burn_in"] + (draw_indices + 1) * run.settings["thin"]
    return Traces(steps, series[:_MOST_TRACES], has_energy)


def draw_ladder(figure: Figure, run: Run) -> None:
    rates, betas = figure.subplots(1, 2)
    values = np.array(run.swaps["swap_rates"], float)
    rates.bar(np.arange(len(values)) + 0.5, values, width=0.85)
    rates.set(xlabel="rung", ylabel="share of swaps accepted", ylim=(0, 1))
    betas.plot(run.swaps["betas"], "o-", markersize=4)
    betas.set(xlabel="rung", ylabel="beta")
    lowest = min(beta for beta in run.swaps["betas"] if beta > 0)
    if run.swaps["betas"][-1] > 300 * lowest:
        betas.set_yscale("symlog", linthresh=lowest)


def draw_walks(figure: Figure, run: Run) -> None:
    walks = run.exhibits["walks"]
    # As many exchanges as show a few round trips.
    trips = run.swaps["round_trips"] / (run.run["ladders"] * run.run["rungs"])
    exchanges = (run.run["step"] - run.settings["burn_in"]) / run.settings["exchange_every"]
    walks = walks[-max(int(min(3 * exchanges / max(trips, 1e-9), len(walks))), 100) :]
    axes = figure.subplots()
    axes.plot(np.arange(1 - len(walks), 1), walks, linewidth=1)
    axes.set(xlabel="exchanges before the end", ylabel="rung", ylim=(-0.5, run.run["rungs"] - 0.5))


def draw_traces(figure: Figure, traces: Traces) -> None:
    steps, series, _ = traces
    panels = figure.subplots(
        math.ceil(len(series) / 2), min(len(series), 2), sharex=True, squeeze=False
    )
    for axes, pair in itertools.zip_longest(panels.flat, series):
        if pair is None:
            axes.remove()
            continue
        axes.plot(steps, pair[1][:_TRACED_LADDERS].T, linewidth=0.5, alpha=0.8)
        axes.set_ylabel(pair[0])
    figure.supxlabel("step", fontsize="medium")


def draw_pairs(figure: Figure, traces: Traces) -> None:
    others = traces.series[1:] if traces.has_energy else traces.series
    series = (others if len(others) > 1 else traces.series)[:_MOST_PAIRED]
    panels: Any = figure.subplots(len(series), len(series), sharex="col", squeeze=False)
    for (row, (y_name, y)), (column, (x_name, x)) in itertools.product(enumerate(series), repeat=2):
        axes = panels[row, column]
        if column > row:
            axes.remove()
            continue
        if column == row:
            finite = x[np.isfinite(x)]
            axes.hist(
                finite, 40 if len(finite) and np.ptp(finite) > 1e-12 * np.abs(finite).max() else 1
            )
            axes.set_yticks([])
        else:
            axes.plot(
                x.ravel(),
                y.ravel(),
                ".",
                markersize=2 if x.size > 3000 else 5,
                markeredgewidth=0,
                alpha=0.5,
            )
            axes.tick_params(labelleft=column == 0)
        axes.set(xlabel=x_name * (row == len(series) - 1), ylabel=y_name * (column == 0 < row))

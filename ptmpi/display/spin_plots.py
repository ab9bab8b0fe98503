"""Thermodynamics against temperature, and the progress of a search for a ground state."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ptmpi.apps.spins.lattices import exact_curves
from ptmpi.display.run import Run
from ptmpi.display.spins import QUANTITIES


def draw_rungs(figure: Figure, run: Run) -> None:
    rungs = [rung for rung in run.rungs if rung["beta"] > 0]
    betas = np.array([rung["beta"] for rung in rungs])
    exact = {}
    if rungs and run.lattice and "coupling" in run.model and not run.model["glass"]:
        grid = np.geomspace(betas[0] / 1.1, betas[-1] * 1.1, 400)
        with np.errstate(all="ignore"):
            exact = exact_curves(run.lattice, run.model["coupling"], run.model["field"], grid)
    panels = figure.subplots(2, 4, sharex=True)
    for axes, (key, label) in zip(panels.flat, QUANTITIES.items(), strict=True):
        values, errors = (
            np.array([rung[name] for rung in rungs], float) for name in (key, f"{key}_error")
        )
        axes.errorbar(
            1 / betas, values, np.nan_to_num(errors), fmt="o", markersize=3, label="sampled"
        )
        if key in exact:
            axes.plot(1 / grid, exact[key], color="0.4", linewidth=0.9, label="exact")
        axes.set(ylabel=label, xscale="log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "25" else "")
    peaked = [rung["abs_susceptibility"] for rung in rungs]
    axes = panels.flat[list(QUANTITIES).index("susceptibility")]
    axes.plot(1 / betas, np.array(peaked, float), "s", markersize=3, label="of |m|")
    axes.set(yscale="log" if all(peaked) else "linear")
    axes.legend(handles=axes.lines[-1:])
    panels[0, 0].legend()
    figure.supxlabel("temperature 1 / beta")
    figure.suptitle(f"{run.spins:,} spins")


def draw_search(figure: Figure, run: Run) -> None:
    ladders, history = figure.subplots(1, 2, width_ratios=[1, 2])
    name = "cut" if "best_cut" in run.result else "value"
    ladders.plot(run.ladder_values, "o")
    ladders.set(xlabel="ladder", ylabel=f"best {name}")
    ladders.xaxis.get_major_locator().set_params(integer=True)
    best: Any = run.to_datatree()["chains"]["best_energy"].min("rung")
    sweeps = run.settings["burn_in"] + run.settings["thin"] * (best["draw"] + 1)
    history.step(sweeps, best.values.T * (-0.5 if name == "cut" else 1), where="post")
    history.set_visible(len(sweeps) > 1)
    history.set(xlabel="sweep", ylabel=f"best {name} so far, by ladder")

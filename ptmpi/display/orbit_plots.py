"""The picture of an orbit search: energy against period, the discovery curve, and some orbits."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from ptmpi.display import bifurcation_plots
from ptmpi.display.run import Run
from ptmpi.display.tables import counted

_MOST_DOTS, _MOST_ORBITS = 6000, 6


def draw(figure: Figure, run: Run) -> None:
    if varied := run.result.get("varied"):
        (bifurcation_plots.draw_diagram if len(varied) == 1 else bifurcation_plots.draw_plane)(
            figure, run
        )
        return
    halves: Any = figure.subfigures(1, 2)
    _draw_search(halves[0], run)
    _draw_orbits(halves[1], run)


def curves(run: Run) -> dict[str, np.ndarray]:
    """The attractor and the trajectories. A Lorenz store may be too old to hold them."""
    if run.exhibits or run.model["kind"] != "lorenz":
        return run.exhibits
    from ptmpi.apps.orbits.exhibits import trajectories
    from ptmpi.apps.orbits.lorenz import lorenz_search

    search = lorenz_search(**{key: value for key, value in run.model.items() if key != "kind"})
    return search.outcome.backdrop | trajectories(search.polisher, run.orbits)


def _draw_search(figure: Any, run: Run) -> None:
    chains = run.to_datatree()["chains"]
    rungs = np.unique(np.linspace(0, chains.sizes["rung"] - 1, 4).round().astype(int))
    stride = -(-chains.sizes["chain"] * chains.sizes["draw"] // _MOST_DOTS)
    *panels, discovery = figure.subplots(len(rungs) + 1)
    for axes, rung in zip(panels, rungs, strict=True):
        draws = chains.isel(rung=rung, draw=slice(None, None, stride))
        for orbit in run.orbits[:60]:
            axes.axvline(orbit["period"], color="0.85", linewidth=0.6, zorder=0)
        axes.scatter(
            draws["period"], draws["energy"], s=3, linewidths=0, alpha=0.6, rasterized=True
        )
        axes.text(0.01, 0.06, f"beta = {float(draws['beta']):.3g}", transform=axes.transAxes)
        axes.sharey(panels[0])
        axes.set(ylabel="energy", xlim=(0, 1.02 * run.max_period))
        axes.tick_params(labelbottom=axes is panels[-1])
    panels[-1].set_xlabel("period T (grey lines: orbits found)")
    curve = run.result.get("discovery", {"step": [], "orbits": []})
    discovery.step(
        [0, *curve["step"], run.run["checkpoint_step"]],
        [0, *curve["orbits"], len(run.orbits)],
        where="post",
    )
    discovery.set(xlabel="step", ylabel="orbits found")


def plane(run: Run, paths: np.ndarray) -> np.ndarray:
    """Two rows to draw of `paths` (path, sample, coordinate), with NaN wherever a line must break."""
    shown = run.result.get("figure", {"wraps": 0, "low": 0})
    wraps, low = np.array(shown["wraps"], float), np.array(shown["low"])
    turns = np.floor((paths - low) / np.where(wraps, wraps, np.inf) + 1e-9)
    paths = np.concatenate([paths - turns * wraps, np.full_like(paths[:, :1], np.nan)], axis=1)
    if paths.shape[2] == 1:
        return np.array([paths.ravel()[:-1], paths.ravel()[1:]])
    if not run.result.get("figure", {}).get("step"):
        paths[:, 1:-1][np.diff(turns, axis=1).any(axis=2)] = np.nan
    return paths.reshape(-1, paths.shape[2])[:, plane_axes(run)].T


def plane_axes(run: Run) -> list[int]:
    """A mechanical system lists its positions and then their velocities."""
    return [0, len(run.names) // 2 if len(run.names) % 2 == 0 else -1]


def _shown_orbits(orbits: list[dict[str, Any]]) -> list[int]:
    """The shortest, and a spread of the others."""
    own = [place for place, o in enumerate(orbits) if o["mirror"] is None or o["mirror"] >= place]
    if len(own) <= _MOST_ORBITS:
        return own
    ranks = np.arange(_MOST_ORBITS)
    return [
        own[i] for i in ranks + ((ranks / ranks[-1]) ** 3 * (len(own) - _MOST_ORBITS)).astype(int)
    ]


def _draw_orbits(figure: Any, run: Run) -> None:
    arrays, shown = curves(run), _shown_orbits(run.orbits)
    step = run.result.get("figure", {}).get("step", 0)
    discrete = bool(run.orbits) and isinstance(run.orbits[0]["period"], int)
    panels = figure.subplots(
        max(-(-len(shown) // 2), 1), 1 + (len(shown) > 1), sharex=True, sharey=True, squeeze=False
    )
    x, y = (run.names[axis] for axis in plane_axes(run))
    style = (
        {"marker": ".", "markersize": 1.5, "markeredgewidth": 0, "linestyle": ""}
        if step
        else {"linewidth": 0.3}
    )
    rests = np.array([[rest["point"]] * 2 for rest in run.result.get("equilibria", ())]).reshape(
        -1, 2, len(run.names)
    )
    for axes in panels.flat:
        axes.plot(*plane(run, arrays["attractor"]), color="0.7", rasterized=True, **style)
        axes.plot(*plane(run, rests), "k+")
        axes.set(xlabel=x, ylabel=y if len(run.names) > 1 else f"next {y}")
        axes.label_outer()
    for axes, place, colour in zip(
        panels.flat, shown, matplotlib.color_sequences["tab10"], strict=False
    ):
        orbit, path = run.orbits[place], plane(run, arrays["trajectories"][[place], :, 1:])
        axes.plot(*path, "o" if discrete else "-", color=colour, linewidth=1.3, markersize=5)
        label = "one of a family" if "family" in orbit else orbit["word"] or ""
        axes.set_title(f"{label}  T = {orbit['period']:.5g}", fontsize="medium")
    some = f"{len(shown)} of {counted(len(run.orbits), 'orbit')}, on long" if shown else "Long"
    figure.suptitle(f"{some} trajectories{' (+ equilibria)' * bool(len(rests))}")

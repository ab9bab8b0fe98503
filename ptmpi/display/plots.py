"""Drawing a run into an image file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import ticker
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from ptmpi.display import (
    boltzmann_plots,
    orbit_plots,
    pedigree_plots,
    posterior_plots,
    reject_plots,
    search_plots,
    spin_plots,
)
from ptmpi.display.outputs import MARK, Out, output_path, writing
from ptmpi.display.run import Run
from ptmpi.errors import InputError


class _PlainLogFormatter(ticker.LogFormatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:g}"


def _draw_energies(figure: Figure, run: Run) -> None:
    energy = run.to_datatree()["chains"]["energy"]
    axes = figure.subplots()
    axes.plot(energy["beta"], energy.median(("chain", "draw")), "o-")
    axes.set(xlabel="beta", ylabel="median energy")


_DRAWINGS = {
    "orbits": orbit_plots.draw,
    "best_points": search_plots.draw,
    "summary": posterior_plots.draw,
    "theta": boltzmann_plots.draw,
    "bound": reject_plots.draw,
    "people": pedigree_plots.draw,
    "rungs": spin_plots.draw_rungs,
    "assignment": spin_plots.draw_search,
}  # by the key that marks such a result


def draw(figure: Figure, run: Run) -> None:
    next((one for key, one in _DRAWINGS.items() if key in run.result), _draw_energies)(figure, run)


def can_be_drawn(run: Run) -> bool:
    has_draws = run.run["checkpoint_step"] >= run.settings["burn_in"] + run.settings["thin"]
    return bool(has_draws or run.result.get("assignment"))


def render(
    drawing: Callable[..., None], subject: Any, target: Any, kind: str, height: float
) -> None:
    with matplotlib.rc_context({"text.parse_math": False}):  # users' names stay text
        figure = Figure(figsize=(13, height), layout="constrained")
        drawing(figure, subject)
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            if isinstance(axis.get_major_formatter(), ticker.LogFormatter):  # which writes maths
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter(_PlainLogFormatter())
        marked: dict[str, Any] = {"metadata": {"Software": MARK}} if kind == "png" else {}
        figure.savefig(target, format=kind, dpi=110, **marked)


def save_figure(run: Run, out: Out) -> Path:
    path = output_path(run, out, ".png")
    kind, formats = path.suffix[1:].lower(), sorted(FigureCanvasBase.get_supported_filetypes())
    if kind not in formats:
        raise InputError(f"{path} does not name an image. End it in one of .{', .'.join(formats)}.")
    if not can_be_drawn(run):
        raise InputError(
            f"{run.path} holds no draws yet. Plot it once the run is past its burn-in."
        )
    with writing(run, path, bool(out)):
        render(draw, run, path, kind, 7)
    return path

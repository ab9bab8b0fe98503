"""Putting the page together. Whatever comes from a store is escaped, or is inside a picture."""

import base64
import html
import importlib.resources
import io
import json
import string
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ptmpi.display import orbit_plots, plots, text
from ptmpi.display.outputs import MARK, Out, output_path, writing
from ptmpi.display.report import diagnostics, verdict
from ptmpi.display.report.summary import as_html
from ptmpi.display.run import Run
from ptmpi.errors import InputError

_MOST_CURVES, _MOST_BACKDROP = 250, 6000


def _source(name: str) -> str:
    return importlib.resources.files(__package__).joinpath(name).read_text("utf-8")


def _section(title: str, body: str, caption: str = "") -> str:
    return f"<section><h2>{title}</h2>{f'<p>{caption}</p>' * bool(caption)}{body}</section>"


def _picture(
    title: str, caption: str, height: float, draw: Callable[..., None], subject: Any
) -> str:
    image = io.BytesIO()
    plots.render(draw, subject, image, "png", height)
    return _section(
        title,
        f'<img alt="{title}" src="data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}">',
        caption,
    )


def _viewer(run: Run) -> str:
    """The orbits in their first three coordinates, to be turned by hand."""
    if (
        not run.result.get("orbits")
        or len(run.names) < 2
        or isinstance(run.orbits[0]["period"], int)
    ):
        return ""
    arrays, flat = orbit_plots.curves(run), len(run.names) == 2
    # A flow of two coordinates gets the time as its third.
    paths = arrays["trajectories"][:_MOST_CURVES, :, [1, 2, 0] if flat else [1, 2, 3]]
    backdrop = (
        np.zeros((0, 3))
        if flat or "attractor" not in arrays
        else arrays["attractor"][:, :, :3].reshape(-1, 3)
    )
    low, high = np.nanmin(paths, axis=(0, 1)), np.nanmax(paths, axis=(0, 1))

    def scaled(points: np.ndarray) -> Any:
        return (
            np.nan_to_num((points - (low + high) / 2) / np.maximum(high - low, 1e-300))
            .round(3)
            .tolist()
        )

    data = {
        "axes": [*run.names, "time"][:3],
        "labels": [
            f"{i + 1}: T = {o['period']:.5g} {o['word'] or ''}"
            for i, o in enumerate(run.orbits[:_MOST_CURVES])
        ],
        "orbits": scaled(paths),
        "backdrop": scaled(backdrop[:: len(backdrop) // _MOST_BACKDROP + 1]),
    }
    scene = html.escape(json.dumps(data, separators=(",", ":")))
    body = (
        '<label>Orbit <select id="orbit"></select></label>'
        f'<canvas id="view" tabindex="0" data-scene="{scene}"></canvas>'
        f"<script>{_source('viewer.js')}</script>"
    )
    return _section(
        "Orbits in three dimensions", body, "Drag, or use the arrow keys, to turn the view."
    )


def _ladder(run: Run) -> Iterator[str]:
    caption = "A dip in the rates is a bottleneck that states seldom cross."
    yield _picture("Swaps along the ladder", caption, 3.2, diagnostics.draw_ladder, run)
    if "walks" in run.exhibits:
        goal = (
            "Replicas restart, so they need not cross."
            if verdict.restarts(run.result)
            else "Each should cross again and again."
        )
        caption = f"Three states of the first ladder. {goal}"
        yield _picture("Walks through the temperatures", caption, 3.2, diagnostics.draw_walks, run)


def _figures(run: Run) -> Iterator[str]:
    if not plots.can_be_drawn(run):
        yield _section("Figures", "", "There are none until the run is past its burn-in.")
        return
    yield _picture("Overview", "", 7, plots.draw, run)
    yield _viewer(run)
    yield from _ladder(run) if run.run["rungs"] > 1 else ()
    traces = diagnostics.last_rung(run)
    if count := len(traces.series):
        caption = "A few ladders on the last rung. In a sampler that has mixed, they look alike."
        yield _picture(
            "Traces", caption, 1.2 + 1.6 * -(-count // 2), diagnostics.draw_traces, traces
        )
    if count > 1:
        yield _picture("Pairs", "Draws on the last rung.", 8, diagnostics.draw_pairs, traces)


def write_report(run: Run, out: Out) -> Path:
    path = output_path(run, out, ".html")
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path} does not name a web page. End it in .html.")
    settings = f"<pre>{html.escape(text.describe_settings(run.result))}</pre>"
    page = string.Template(_source("page.html")).substitute(
        mark=MARK,
        title=html.escape(f"ptmpi {run.model['kind']}: {run.path.name}"),
        body="\n".join([as_html(run), *_figures(run), _section("Settings", settings)]),
    )
    with writing(run, path, bool(out)):
        path.write_text(page, "utf-8", "backslashreplace")
    return path

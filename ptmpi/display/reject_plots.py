"""A histogram of the draws, under the density and its envelope."""

import numpy as np
from matplotlib.figure import Figure

from ptmpi.display.run import Run
from ptmpi.display.tables import number

_TALLEST = 3.0  # times the density's peak, beyond which the envelope is cut off


def draw(figure: Figure, run: Run) -> None:
    x, density, proposal = run.exhibits["curve"]
    envelope, draws = proposal / run.expected_acceptance, run.draws
    counts, edges = np.histogram(
        draws, int(np.clip(2 * len(draws) ** (1 / 3), 10, 150)), (x[0], x[-1])
    )
    heights = counts / max(len(draws), 1) / np.diff(edges)
    axes = figure.subplots()
    axes.stairs(heights, edges, fill=True, color="C0", alpha=0.4, label=f"{len(draws):,} draws")
    axes.plot(x, density, color="C0", label="density")
    axes.plot(x, envelope, color="C1", label=f"envelope: {run.proposal}")
    top = max(min(envelope.max(), _TALLEST * density.max()), heights.max())
    axes.set(xlabel="x", ylabel="density, scaled to a mass of 1", ylim=(0, 1.15 * top))
    axes.set_title(
        f"bound {number(run.bound)}, acceptance {number(run.acceptance, '.4g')} "
        f"(expected {run.expected_acceptance:.4g})"
    )
    axes.legend()

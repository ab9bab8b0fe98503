"""A fitted machine's couplings and moments, and the box plot of the classic experiment."""

import numpy as np
from matplotlib.figure import Figure

from ptmpi.display.run import Run
from ptmpi.display.tables import printable

_MOST_LABELS, _LONGEST_LABEL = 40, 24


def draw(figure: Figure, run: Run) -> None:
    (_draw_experiment if "experiment" in run.result else _draw_fit)(figure, run)


def _draw_fit(figure: Figure, run: Run) -> None:
    matrix, check = figure.subplots(1, 2, width_ratios=[5, 4])
    couplings, size = np.array(run.J), len(run.columns)
    reach = np.abs(couplings).max() or 1
    image = matrix.imshow(couplings + couplings.T, cmap="RdBu_r", vmin=-reach, vmax=reach)
    figure.colorbar(image, shrink=0.6, label="J")
    places = range(0, size, -(-size // _MOST_LABELS))
    labels = [printable(run.columns[place])[:_LONGEST_LABEL] for place in places]
    matrix.set_xticks(places, labels, rotation=90)
    matrix.set(yticks=places, yticklabels=labels, title="couplings between spins")

    observed, drawn = np.array(run.data_moments), run.draws.astype(float)
    drawn, pairs = drawn.T @ drawn / len(drawn), np.triu_indices(size, 1)
    check.plot(observed[pairs], drawn[pairs], ".", label="both of a pair are 1")
    check.plot(observed.diagonal(), drawn.diagonal(), "o", label="a column is 1")
    check.axline((observed[0, 0],) * 2, slope=1, color="0.4", linewidth=0.9)
    check.set(
        xlabel=f"share of the {run.rows_used:,} rows",
        ylabel=f"share of {len(run.draws):,} draws from the fit",
        title=f"{run.method} fit",
        box_aspect=1,
    )
    check.legend()


def _draw_experiment(figure: Figure, run: Run) -> None:
    panels = figure.subplots(1, len(run.experiment), sharey=True)
    for axes, entry in zip(panels, run.experiment, strict=True):
        axes.boxplot([entry["cd1"]["distances"], entry["cd3"]["distances"]], widths=0.5)
        axes.set(xticklabels=["CD-1", "CD-3"], title=f"{entry['rows']} rows")
    panels[0].set(ylabel="root mean square distance from the maximum likelihood iterate", ylim=0)

"""The picture of a search: where the low energies lie, and how rare each level is."""

import numpy as np
from matplotlib.figure import Figure

from ptmpi.display.run import Run
from ptmpi.store.variables import ENERGY, encode_key

_MOST_DOTS = 30_000


def draw(figure: Figure, run: Run) -> None:
    where, rarity = figure.subplots(1, 2)
    chains = run.open_chains()
    thinned = {"draw": slice(None, None, -(-chains[ENERGY].size // _MOST_DOTS))}
    names, keys = [*run.names, "energy"][:2], [*map(encode_key, run.names), ENERGY][:2]
    x, y = (chains[key].isel(thinned) for key in keys)
    beta = np.broadcast_to(x["beta"].values[:, None, None], x.shape)
    dots = where.scatter(x, y, c=beta, s=4, linewidths=0, rasterized=True)
    best = np.array([[*row["point"], row["energy"]][:2] for row in run.best_points]).reshape(-1, 2)
    where.plot(*best.T, "r+", markersize=11, label="best points")
    where.set(xlabel=names[0], ylabel=names[1])
    where.legend()
    figure.colorbar(dots, label="beta")
    levels = np.array(run.levels, float)
    if "log_shares" in run.result:
        rarity.plot(levels, np.array(run.log_shares, float) / np.log(10), "o-")
        rarity.set(ylabel="log10 of the share of the box below it")
    else:
        rarity.plot(levels, run.swaps["betas"], "o-")
        rarity.set(ylabel="beta")
    rarity.set(
        xlabel="a rung's level of energy",
        xscale="log" if np.nan_to_num(levels, nan=1).min() > 0 else "linear",
    )

"""Henon's catalogue against Newton's method in NumPy, and a bifurcation diagram against heyoka.

The NumPy peer knows the Jacobian, starts from points of the box and of the attractor, and is told
when it has as many orbits as ptmpi listed. The ratio is therefore also given to ptmpi's last discovery.
heyoka follows the same trajectories as the diagram does, with at least as large an error, and parabolas
give their peaks. The peers give no multipliers.
"""

import statistics
import time
from collections import Counter

import heyoka
import numpy as np

import ptmpi
from benchmarks.tools import one_core, show, timed, until_last_discovery
from ptmpi.apps.orbits import exhibits
from ptmpi.apps.orbits.named import orbit_search

QUIET, PATIENCE = {"threads": 1, "progress": False}, 60.0


def henon(x, y):
    return 1 - 1.4 * x * x + y, 0.3 * x


def newton_orbits(period, x, y):
    """The rounded lowest x of each prime orbit that these starts lead to."""
    for _ in range(12):
        u, v, a, b, c, d = x, y, 1.0, 0.0, 0.0, 1.0
        for _ in range(period):
            slope = -2.8 * u
            a, b, c, d = slope * a + c, slope * b + d, 0.3 * a, 0.3 * b
            u, v = henon(u, v)
        u, v, a, d = u - x, v - y, a - 1, d - 1
        determinant = a * d - b * c
        x, y = x - (d * u - b * v) / determinant, y - (a * v - c * u) / determinant
        x, y, miss = (values[np.abs(x) < 2] for values in (x, y, np.hypot(u, v)))
    path = [(x[miss < 1e-9], y[miss < 1e-9])]
    for _ in range(period - 1):
        path.append(henon(*path[-1]))
    xs = np.array(path)[:, 0]
    return set(xs[:, (np.abs(xs[1:] - xs[0]) > 1e-7).all(axis=0)].mean(axis=0).round(7))


def numpy_catalogue(counts):
    generator, deadline, total = np.random.default_rng(1), time.perf_counter() + PATIENCE, 0
    for period, count in sorted(counts.items()):
        found = set()
        while len(found) < count and time.perf_counter() < deadline:
            x, y = generator.uniform(-1, 1, (2, 4000)) * [[1.5], [0.5]]
            for _ in range(generator.integers(8)):
                x, y = henon(x, y)
            found |= newton_orbits(period, x, y)
        total += len(found)
    return total


def catalogue_row(max_period):
    runs = [timed(ptmpi.orbits, "henon", max_period, seed=seed, **QUIET) for seed in (1, 2, 3)]
    ours, orbits = statistics.median(seconds for seconds, _ in runs), runs[0][1].orbits
    last = statistics.median(
        until_last_discovery(run, ptmpi.orbits, "henon", max_period) for _, run in runs
    )
    with np.errstate(all="ignore"):
        theirs, found = timed(numpy_catalogue, Counter(orbit["period"] for orbit in orbits))
    counts = "/".join(str(len(run.orbits)) for _, run in runs)
    times = f"{ours:.2f}", f"{last:.3f}", found, f"{theirs:.3f}"
    return [
        f"Henon to period {max_period}",
        counts,
        *times,
        f"{theirs / ours:.1f}",
        f"{theirs / last:.1f}",
    ]


def heyoka_rossler(tolerance, batch):
    x, y, z = heyoka.make_vars("x", "y", "z")
    system = [(x, -y - z), (y, x + 0.2 * y), (z, 0.2 + z * (x - heyoka.par[0]))]
    return heyoka.taylor_adaptive_batch(system, np.zeros((3, batch)), tol=tolerance, fast_math=True)


def matching_tolerance(dynamics, starts):
    """heyoka's tightest at which its median error after three turns is no less than ptmpi's."""
    starts, duration = starts[:, :48], 3 * dynamics.turn
    exact = dynamics.integrator.using(tolerance=1e-14).advance(starts, duration)[:3]
    ours = dynamics.integrator.advance(starts, duration)[:3]
    for tolerance in np.geomspace(1e-9, 1e-4, 21):
        integrator = heyoka_rossler(tolerance, 48)
        integrator.state[:], integrator.pars[:] = starts[:3], starts[3:]
        integrator.propagate_until(duration)
        if np.median(np.abs(integrator.state - exact)) >= np.median(np.abs(ours - exact)):
            break
    return tolerance


def heyoka_diagram(starts, turn, batch, tolerance):
    integrator = heyoka_rossler(tolerance, batch)
    grid = np.repeat(np.linspace(90 * turn, 120 * turn, 480)[:, None], batch, axis=1)
    began, dots = time.perf_counter(), []
    for part in np.split(starts, starts.shape[1] // batch, axis=1):
        integrator.set_time(0.0)
        integrator.state[:], integrator.pars[:] = part[:3], part[3:]
        integrator.propagate_until(grid[0], max_steps=20_000)
        x = integrator.propagate_grid(grid - grid[0] + integrator.time, max_steps=20_000)[1][:, 0]
        peaks = (x[1:-1] > x[:-2]) & (x[1:-1] > x[2:])
        before, top, after = x[:-2][peaks], x[1:-1][peaks], x[2:][peaks]
        dots.append(top - (after - before) ** 2 / (8 * (before + after - 2 * top)))
    return time.perf_counter() - began


def run(reference):
    with one_core():
        ptmpi.orbits("henon", steps=2, **QUIET)
        rows = [catalogue_row(max_period) for max_period in (16, 20, 24)]
        show(
            [
                "catalogue",
                "orbits",
                "whole run",
                "to the last",
                "NumPy's orbits",
                "seconds",
                "ratio",
                "to the last",
            ],
            rows,
        )
        search = orbit_search("rossler", None, None, {"c": (2, 6)}, None)
        dynamics = search.dynamics
        starts = dynamics.draw(1200)
        starts[:3] /= 10  # nearer the origin, since heyoka would follow an escape for ever
        arguments = dynamics, search.polisher, starts, 0
        ours = min(timed(exhibits.settled_marks, *arguments)[0] for _ in range(3))
        tolerance = matching_tolerance(dynamics, starts)
        theirs = min(
            heyoka_diagram(starts, dynamics.turn, batch, tolerance) for batch in (16, 24, 48)
        )
        print(
            f"Rossler's attractors: {ours:.3f} s; heyoka at {tolerance:.1g} {theirs:.3f} s; "
            f"ratio {theirs / ours:.1f}"
        )

"""Trajectories a second on one core: the whole sampling loop against heyoka's batch mode.

ptmpi's time is a whole run without the Newton polishing: creating the store, proposals,
integration, swaps, tuning, writing and the checkpoint. heyoka integrates the very proposals of
that run, sorted by period beforehand, at its best batch size. ptmpi's tolerance is the
loosest at which its error is no larger than heyoka's. All but Lorenz are written here,
as a user would write them.
"""

import heyoka
import numpy as np

import ptmpi
from benchmarks.scaling import Unpolished
from benchmarks.tools import one_core, show, timed
from ptmpi.apps.orbits.lorenz import lorenz_rhs
from ptmpi.engine.replicas import by_replica
from ptmpi.kernels.box_walk import box_walk


class Watched(Unpolished):
    """The same run, noting every proposal that is integrated."""

    def __init__(self, *system):
        super().__init__(*system)
        self.proposals = []

    def explore(self, replicas, steps):
        for _ in range(steps):
            proposal, ratio = np.empty_like(replicas.state), np.empty_like(replicas.energy)
            box_walk(
                self.move[1],
                replicas.state,
                replicas.beta,
                replicas.streams.copy(),
                proposal,
                ratio,
            )
            self.proposals.append(by_replica(proposal)[ratio.ravel() == 0])
            super().explore(replicas, 1)


def rossler(t, u, p):
    x, y, z = u
    return -y - z, x + 0.2 * y, 0.2 + z * (x - 5.7)


def pendulum(sin, cos):
    def rhs(t, u, p):
        a1, a2, w1, w2 = u
        s, c = sin(a1 - a2), cos(a1 - a2)
        upper, lower, mass = -w2 * w2 * s - 2 * sin(a1), w1 * w1 * s - sin(a2), 2 - c * c
        return (
            w1,
            w2,
            (upper - c * lower) / mass - 0.1 * w1,
            (2 * lower - c * upper) / mass - 0.1 * w2,
        )

    return rhs


def heyoka_ends(rhs, starts, periods, batch):
    names = heyoka.make_vars(*"abcd"[: len(starts)])
    system = list(zip(names, rhs(0, names, (10.0, 28.0, 8 / 3)), strict=True))
    integrator = heyoka.taylor_adaptive_batch(
        system, np.zeros((len(names), batch)), tol=1e-6, fast_math=True
    )
    starts = starts.reshape(len(names), -1, batch).swapaxes(0, 1).copy()
    ends, state = np.empty_like(starts), integrator.state

    def integrate():
        for i, times in enumerate(periods.reshape(-1, batch)):
            integrator.set_time(0.0)
            state[:] = starts[i]
            integrator.propagate_until(times)
            ends[i] = state

    return timed(integrate)[0], ends.swapaxes(0, 1).reshape(len(names), -1)


def proposed(max_period, flow, tolerance, options):
    watched = Watched(max_period, flow, tolerance)
    ptmpi.sample(watched, **options)
    proposals = np.concatenate(watched.proposals)
    proposals = proposals[: len(proposals) // 64 * 64]
    proposals = proposals[np.argsort(proposals[:, -1])]
    return watched, watched.points(proposals), proposals[:, -1].copy()


def compare(max_period, flow=None, their_rhs=lorenz_rhs, **options):
    options |= {"seed": 1, "threads": 1, "progress": False}
    model, starts, periods = proposed(max_period, flow, None, options)
    some = np.linspace(0, len(periods) - 1, 6400).astype(int)
    sample, tolerance = (starts[:, some], periods[some]), 4 * model.dynamics.tolerance
    exact = model.polisher.fine.advance(*sample)

    def error(ends):
        return np.median(np.linalg.norm(ends - exact, axis=0))

    goal = error(heyoka_ends(their_rhs, *sample, 16)[1])
    while (own := error(model.integrator.using(tolerance=tolerance).advance(*sample))) > goal:
        tolerance /= 1.1
    _, starts, periods = proposed(max_period, flow, tolerance, options)
    model, ours, theirs = Unpolished(max_period, flow, tolerance), np.inf, np.inf
    for batch in (16, 32, 64):
        ours = min(ours, timed(ptmpi.sample, model, **options)[0])
        theirs = min(theirs, heyoka_ends(their_rhs, starts, periods, batch)[0])
    rates = (f"{len(periods) / seconds:,.0f}" for seconds in (ours, theirs))
    return [*rates, f"{theirs / ours:.1f}", f"{own:.1e}", f"{goal:.1e}"]


def run(reference):
    box = [(-np.pi, np.pi)] * 2 + [(-6, 6)] * 2
    swinging = ptmpi.Flow(pendulum(np.sin, np.cos), box, wrap=[0, 1])
    with one_core():
        rows = [
            ["defaults", *compare(6)],
            [
                "Rossler",
                *compare(
                    18, ptmpi.Flow(rossler, [(-10, 12), (-11, 8), (0, 23)]), rossler, steps=1000
                ),
            ],
            [
                "double pendulum",
                *compare(12, swinging, pendulum(heyoka.sin, heyoka.cos), steps=300),
            ],
            ["--max-period 3", *compare(3)],
            ["--ladders 320 --steps 200", *compare(6, ladders=320, steps=200)],
            ["--ladders 1 --steps 20000", *compare(6, ladders=1, steps=20_000)],
        ]
    show(["settings", "ptmpi", "heyoka", "ratio", "median error", "heyoka's"], rows)

"""The CUDA back end: whole runs with their stores, beside diffrax and the machine's CPU cores.

ptmpi's time runs from the first step to the end of the last commit, with warm caches, and includes
swaps, tuning, polishing and writing. diffrax only integrates stored states of that run, sorted by
period beforehand, in double precision, with the faster of Dopri8 and Tsit5. Each has the loosest
tolerance at which its median error at the end point is at most 1e-5.
"""

import os
import warnings

import numpy as np

import ptmpi
from benchmarks.tools import show, timed
from ptmpi.apps.orbits.lorenz import lorenz_flow, lorenz_rhs
from ptmpi.apps.orbits.search import OrbitSearch

MEDIAN_ERROR, PEER_TRAJECTORIES = 1e-5, 2**20
OPTIONS = {"seed": 1, "progress": False}


def find_tolerance(integrate, exact, tolerance):
    """The tolerance, and the median error at it."""
    while (error := np.median(np.linalg.norm(integrate(tolerance) - exact, axis=0))) > MEDIAN_ERROR:
        tolerance /= 1.15
    return tolerance, error


def create_diffrax_solver(solver_name):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import diffrax
    import jax

    jax.config.update("jax_enable_x64", True)
    term = diffrax.ODETerm(lambda t, u, p: lorenz_rhs(t, u, (10.0, 28.0, 8 / 3)))

    def solve(start, period, tolerance):
        controller = diffrax.PIDController(rtol=tolerance, atol=tolerance)
        solver = getattr(diffrax, solver_name)()
        options = {
            "stepsize_controller": controller,
            "adjoint": diffrax.ForwardMode(),
            "throw": False,
        }
        solution = diffrax.diffeqsolve(term, solver, 0.0, period, 0.02, tuple(start), **options)
        return jax.numpy.concatenate(solution.ys)

    return jax.jit(jax.vmap(solve, (1, 0, None), 1))


def measure_diffrax(solver_name, starts, periods, sample, exact):
    """Trajectories a second at the best batch size, and the median error."""
    import jax

    solve = create_diffrax_solver(solver_name)
    tolerance, error = find_tolerance(lambda value: np.asarray(solve(*sample, value)), exact, 1e-5)
    seconds = []
    for batch_count in (1, 8):
        pairs = zip(
            np.split(starts, batch_count, axis=1), np.split(periods, batch_count), strict=True
        )
        batches = jax.device_put(list(pairs))

        def solve_batches(batches=batches):
            jax.block_until_ready([solve(*batch, tolerance) for batch in batches])

        seconds += [timed(solve_batches)[0] for _ in range(3)]
    return len(periods) / min(seconds), error


def compare_trajectories():
    model = OrbitSearch(lorenz_flow(), 6)
    draws = ptmpi.lorenz(device="cuda", **OPTIONS).to_datatree()["chains"]
    states = np.column_stack([draws[name].values.ravel() for name in ("x", "y", "period")])
    states = np.random.default_rng(0).choice(states, PEER_TRAJECTORIES, replace=False)
    states = states[np.argsort(states[:, -1])]
    starts, periods = model.points(states), states[:, -1].copy()
    sample = starts[:, ::128], periods[::128]
    exact = model.polisher.fine.advance(*sample)
    tolerance, error = find_tolerance(
        lambda value: model.integrator.using(tolerance=value).advance(*sample), exact, 1e-6
    )
    peers = {
        name: measure_diffrax(name, starts, periods, sample, exact) for name in ("Dopri8", "Tsit5")
    }
    best_peer = max(rate for rate, _ in peers.values())
    rows = [
        [f"diffrax {name}", f"{rate:,.0f}", f"{miss:.1e}", "", ""]
        for name, (rate, miss) in peers.items()
    ]
    for device, options in {"cuda": {}, "cpu": {"ladders": 512}}.items():
        run = ptmpi.lorenz(device=device, tolerance=tolerance, **options, **OPTIONS)
        rate = run.trajectories / run.run["seconds"]
        figures = f"{rate:,.0f}", f"{error:.1e}", f"{rate / best_peer:.1f}", len(run.orbits)
        rows.append([f"lorenz --device {device}", *figures])
    show(["", "trajectories a second", "median error", "times diffrax", "orbits"], rows)


def compare_catalogues():
    rows = []
    for max_period in (8, 10):
        runs = [
            ptmpi.lorenz(max_period=max_period, device=device, **OPTIONS)
            for device in ("cuda", "cpu")
        ]
        cells = [cell for run in runs for cell in (len(run.orbits), f"{run.run['seconds']:.1f}")]
        rows.append([f"--max-period {max_period}", *cells])
    show(["catalogue", "orbits, GPU", "seconds", "orbits, CPU", "seconds"], rows)


def measure_spins(reference):
    jobs = {
        "32x32": (ptmpi.ising, {"lattice": "32x32"}, 5000),
        "45x37": (ptmpi.ising, {"lattice": "45x37"}, 3000),
        "8x8x8 pm": (ptmpi.ising, {"lattice": "8x8x8", "glass": "pm"}, 8000),
        "8x8x8 gaussian": (ptmpi.ising, {"lattice": "8x8x8", "glass": "gaussian"}, 8000),
        "256x256": (ptmpi.ising, {"lattice": "256x256"}, 600),
    }
    for path in sorted(reference.glob("gset/*.txt")) if reference else ():
        jobs[path.stem] = (ptmpi.maxcut, {"graph": path}, 1500)
    rows = []
    for name, (command, problem, steps) in jobs.items():
        run = command(**problem, steps=steps, device="cuda", **OPTIONS)
        size = run.result.get("spins") or len(run.assignment)
        replicas = run.settings["rungs"] * run.settings["ladders"]
        rate = size * replicas * steps / run.run["seconds"] / 1e9
        rows.append([name, f"{replicas:,}", steps, f"{rate:.0f}", run.result.get("best_cut", "")])
    show(["system", "replicas", "sweeps", "updates a nanosecond", "best cut"], rows)


def run(reference):
    warnings.simplefilter("ignore")
    measure_spins(reference)
    compare_trajectories()
    compare_catalogues()

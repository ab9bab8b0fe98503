import numpy as np
from scipy.integrate import solve_ivp
from support import TESTS

import ptmpi

EXAMPLES = TESTS.parent / "examples" / "systems.py"
SQUARE = [(-1, 1), (-1, 1)]


def orbits(model, **options):
    return ptmpi.orbits(model, **{"seed": 1, "progress": False} | options)


def periods(run):
    return [orbit["period"] for orbit in run.orbits]


def assert_closed(system, run, tolerance=1e-8):
    assert run.orbits
    for orbit in run.orbits:
        params = list((system.params | run.params | orbit.get("params", {})).values())
        solution = solve_ivp(
            system.rhs,
            (0, orbit["period"]),
            orbit["point"],
            "DOP853",
            args=(params,),
            rtol=1e-13,
            atol=1e-13,
        )
        miss = solution.y[:, -1] - orbit["point"]
        miss -= system.wraps * np.rint(miss / np.where(system.wraps, system.wraps, 1))
        assert np.abs(miss).max() < tolerance

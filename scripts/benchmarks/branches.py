"""Following a bifurcation diagram's branches on one core, against AUTO-07p.

Both start from one orbit of each branch that ptmpi's search listed, go both ways to the ends of the
range or to a branch point, and place every change of stability to 1e-7. AUTO's longest step is the
same share of the range as ptmpi's, and its Fortran is compiled beforehand. A run of it that hangs
is not counted. It needs the Debian packages auto-07p and gfortran.
"""

import os
import signal
import subprocess
import threading
from pathlib import Path

import numpy as np

import ptmpi
from benchmarks.tools import one_core, show, timed
from ptmpi.apps.orbits.continuation import follow
from ptmpi.apps.orbits.members import members_of
from ptmpi.apps.orbits.named import orbit_search

AUTO = Path(os.environ.get("AUTO_DIR", "/usr/lib/auto-07p"))
CASES = [
    ("logistic", {"a": (2.8, 4)}, 8),
    ("logistic", {"a": (2.8, 4)}, 11),
    ("rossler", {"c": (2, 6)}, 18),
    ("rossler", {"c": (2, 7)}, 42),
]
EQUATIONS = {
    "logistic": "f(1) = u(1)\ndo i = 1, nint(par(2))\nf(1) = par(1) * f(1) * (1 - f(1))\nend do",
    "rossler": "f(1) = -u(2) - u(3)\nf(2) = u(1) + 0.2d0 * u(2)\nf(3) = 0.2d0 + u(3) * (u(1) - par(1))",
}
SOURCE = """subroutine func(n, u, icp, par, ijac, f, dfdu, dfdp)
double precision u(*), par(*), f(*)
{}
end
""" + "".join(f"subroutine {name}\nend\n" for name in ("stpnt", "bcnd", "icnd", "fopt", "pvls"))
CONSTANTS = """ILP=1, ISP=2, ISW=1, IRS=0, NMX=2000, NPR=2000, MXBF=0, IID=0, JAC=0, NCOL=4, IAD=3
EPSL=1e-7, EPSU=1e-7, EPSS=1e-6, ITMX=20, ITNW=8, NWTN=3, IADS=1, DSMIN=1e-9, STOP=['BP1']
"""


def auto_problem(name, orbit, path):
    (value,) = orbit["params"].values()
    if name == "logistic":
        return (
            f"NDIM=1, IPS=-1, ICP=[1], PAR={{1: {value}, 2: {orbit['period']}}}\n"
            f"U={{1: {orbit['point'][0]}}}"
        )
    np.savetxt("start.dat", path)
    intervals = 20 * round(orbit["period"] / 6)
    return f"NDIM=3, IPS=2, ICP=[1, 11], NTST={intervals}, PAR={{1: {value}}}, dat='start'"


def auto_seconds():
    """None if it hangs. A timeout of subprocess's own would poll, and add to the time."""
    starting, process = timed(
        subprocess.Popen, ["./auto"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    watchdog = threading.Timer(2, process.kill)
    running, status = timed(lambda: watchdog.start() or process.wait())
    watchdog.cancel()
    if status not in (0, -signal.SIGKILL):
        raise RuntimeError(f"AUTO failed with status {status}")
    return None if status else starting + running


def auto_branches(name, low, high, found):
    """The seconds, the points computed, and each branch's period doublings."""
    Path("model.f90").write_text(SOURCE.format(EQUATIONS[name]))
    objects = AUTO.glob("lib/*.o")
    subprocess.run(["gfortran", "-O2", "-fopenmp", "model.f90", *objects, "-o", "auto"], check=True)
    seconds, points, doublings, longest = 0.0, 0, [], 0.03 * (high - low)
    for orbit, path in zip(found.orbits, found.exhibits["trajectories"], strict=True):
        doublings.append([])
        for way in (1, -1):
            Path("fort.2").write_text(
                f"{CONSTANTS}{auto_problem(name, orbit, path)}\n"
                f"DS={way * longest / 30}, DSMAX={longest}, UZSTOP={{1: [{low}, {high}]}}\n"
            )
            if (took := auto_seconds()) is None:
                continue
            seconds += took
            rows = [line.split() for line in Path("fort.7").read_text().splitlines()]
            rows = [row for row in rows if row[0] != "0"]
            points += len(rows)
            doublings[-1] += [float(row[4]) for row in rows if row[2] == "7"]
    return seconds, points, doublings


def case_row(name, vary, max_period):
    ((parameter, (low, high)),) = vary.items()
    options = {"seed": 1, "threads": 1, "progress": False}
    found = ptmpi.bifurcation(name, vary, max_period, **options)
    whole = timed(ptmpi.bifurcation, name, vary, max_period, **options)[0]
    polisher = orbit_search(name, max_period, None, vary, None).polisher
    points = np.array([[*orbit["point"], orbit["params"][parameter]] for orbit in found.orbits]).T
    seeds = polisher.close_exactly(points, np.array([o["period"] for o in found.orbits], float))
    ours, chains = min(
        (timed(lambda: follow(polisher, members_of(polisher, seeds))) for _ in range(3)),
        key=lambda run: run[0],
    )
    theirs, their_points, doublings = min(auto_branches(name, low, high, found) for _ in range(3))
    placed = [
        min(abs(stretch[parameter][1] - value) for stretch in orbit["family"]["stable"]) < 1e-6
        for orbit, values in zip(found.orbits, doublings, strict=True)
        for value in values
        if orbit["family"]["stable"]
    ]
    return [
        f"{name} to period {max_period}",
        len(found.orbits),
        f"{whole:.2f}",
        f"{ours:.3f}",
        sum(map(len, chains)),
        f"{theirs:.3f}",
        their_points,
        f"{theirs / ours:.1f}",
        f"{sum(placed)} of {len(placed)}",
        sum(len(orbit["family"]["stable"]) for orbit in found.orbits),
    ]


def run(reference):
    if not AUTO.exists():
        print("skipped: needs AUTO-07p")
        return
    with one_core():
        rows = [case_row(*case) for case in CASES]
    headings = ["diagram", "branches", "whole run", "following", "points", "AUTO", "points"]
    show([*headings, "ratio", "AUTO's doublings that agree", "ptmpi's stable stretches"], rows)

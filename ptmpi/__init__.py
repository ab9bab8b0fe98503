"""Parallel tempering, from a laptop to a SLURM cluster."""

# These load on first use, so that `--help` and `show` never import Numba.
__lazy_modules__ = [
    "ptmpi.api.bayes",
    "ptmpi.api.boltzmann",
    "ptmpi.api.dynamics",
    "ptmpi.api.pedigree",
    "ptmpi.api.reject",
    "ptmpi.api.runs",
    "ptmpi.api.spins",
    "ptmpi.apps.bayes.gibbs",
    "ptmpi.apps.bayes.posterior",
    "ptmpi.apps.bayes.solution",
    "ptmpi.apps.orbits.flow",
    "ptmpi.apps.orbits.maps",
    "ptmpi.apps.reject.sampler",
    "ptmpi.apps.search.problem",
    "ptmpi.display.run",
    "ptmpi.engine.model",
    "ptmpi.engine.settings",
]

import importlib

from ptmpi.api.bayes import sample
from ptmpi.api.boltzmann import boltzmann
from ptmpi.api.dynamics import bifurcation, lorenz, orbits, search
from ptmpi.api.pedigree import pedigree
from ptmpi.api.reject import reject
from ptmpi.api.runs import doctor, export, load, plot, report, resume
from ptmpi.api.spins import ising, maxcut, qubo
from ptmpi.apps.bayes.gibbs import Gibbs
from ptmpi.apps.bayes.posterior import Posterior
from ptmpi.apps.bayes.solution import Solution
from ptmpi.apps.orbits.flow import Flow
from ptmpi.apps.orbits.maps import Map
from ptmpi.apps.reject.sampler import AcceptReject
from ptmpi.apps.search.problem import Search
from ptmpi.display.run import Run
from ptmpi.engine.model import Model
from ptmpi.engine.settings import Plan
from ptmpi.errors import InputError, PtmpiError, RunWarning

__all__ = [
    "AcceptReject",
    "Flow",
    "Gibbs",
    "InputError",
    "Map",
    "Model",
    "Plan",
    "Posterior",
    "PtmpiError",
    "Run",
    "RunWarning",
    "Search",
    "Solution",
    "bifurcation",
    "boltzmann",
    "doctor",
    "export",
    "ising",
    "load",
    "lorenz",
    "maxcut",
    "orbits",
    "pedigree",
    "plot",
    "qubo",
    "reject",
    "report",
    "resume",
    "sample",
    "search",
]


def __getattr__(name: str) -> object:
    if name == "testing":
        return importlib.import_module("ptmpi.testing")
    raise AttributeError(f"module 'ptmpi' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)

"""The system that MODEL names, with its parameters set, and the searches of it."""

from collections.abc import Mapping
from typing import Any

from ptmpi.apps.model_files import find_model
from ptmpi.apps.orbits.arguments import by_name, checked_ranges
from ptmpi.apps.orbits.built_in import SYSTEMS, lorenz_for
from ptmpi.apps.orbits.search import OrbitSearch
from ptmpi.apps.orbits.system import System
from ptmpi.errors import InputError


def orbit_search(
    model: str | System,
    max_period: float | None,
    param: Mapping[str, Any] | None,
    vary: Mapping[str, Any] | None,
    tolerance: float | None,
    coordinate: str | None = None,
) -> OrbitSearch:
    system, recipe = model, {}
    if isinstance(model, str):
        system, recipe["model"], _ = find_model(model, SYSTEMS, System)
    if not isinstance(system, System):
        raise InputError(f"{model!r} is not a system. Give a ptmpi.Flow, a ptmpi.Map or a name.")
    system = system.with_params(by_name("param", param))
    ranges = checked_ranges(by_name("vary", vary))
    system.require_parameters(ranges)
    if both := ranges.keys() & (param or {}).keys():
        raise InputError(
            f"{min(both)} is both set and varied. Drop it from --param or from --vary."
        )
    if model == "lorenz":
        system = lorenz_for(system.params, ranges)
    search = OrbitSearch(system, max_period, tolerance, ranges, coordinate)
    search.recipe = recipe
    return search


def bifurcation_search(vary: Mapping[str, Any] | None, **others: Any) -> OrbitSearch:
    if len(by_name("vary", vary)) != 1:
        raise InputError("a bifurcation diagram needs one varied parameter, as in --vary a=3:4.")
    return orbit_search(vary=vary, **others)

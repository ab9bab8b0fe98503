"""Detection of parameters that have no effect on the likelihood.

A trial redraws one parameter of a state from its prior, and compares the two energies.
"""

import difflib

import numpy as np

from ptmpi.apps.bayes.likelihood import Likelihood
from ptmpi.apps.bayes.prior import Prior
from ptmpi.apps.bayes.solution import Solution
from ptmpi.engine.model import Arrays
from ptmpi.errors import InputError, listed

_MIN_TRIALS = 16  # without an effect, before a parameter is reported
_INITIAL_STATE_COUNT = 64
_MAX_NORMAL_SCORE = 2.5
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def create_effect_memory(size: int) -> Arrays:
    return {"has_effect": np.zeros(size, bool), "effect_trials": np.zeros(size, np.int64)}


def run_effect_trials(
    likelihood: Likelihood, state: np.ndarray, energy: float, rows: np.ndarray, uniform: float
) -> Arrays:
    """Return the trials of the parameters in `rows` at one state, as in `create_effect_memory`."""
    prior = likelihood.prior
    trials = create_effect_memory(prior.size)
    if not len(rows):
        return trials
    levels = (uniform + _GOLDEN_RATIO * np.arange(prior.size)) % 1
    redrawn = prior.lookup_quantiles(_MAX_NORMAL_SCORE * (2 * levels - 1))
    points = np.tile(state[prior.size : -1], (len(rows), 1))
    points[np.arange(len(rows)), rows] = redrawn[rows]
    for row, changed in zip(rows, prior.create_states(points), strict=True):
        if np.array_equal(changed[: prior.size], state[: prior.size]) or changed[-1] == -np.inf:
            continue
        try:
            changed_energy = likelihood.compute_energy(changed)
        except InputError:  # an effect too; it stops the run only if the sampler goes there
            changed_energy = np.nan
        trials["has_effect"][row] = changed_energy != energy
        trials["effect_trials"][row] = np.isfinite(energy)
    return trials


def accumulate_effect_trials(memory: Arrays, findings: Arrays) -> Arrays:
    return {
        "has_effect": memory["has_effect"] | findings["has_effect"].any(axis=(0, 1)),
        "effect_trials": memory["effect_trials"] + findings["effect_trials"].sum(axis=(0, 1)),
    }


def create_unused_warnings(prior: Prior, solution: Solution | None, memory: Arrays) -> list[str]:
    is_unused = ~memory["has_effect"] & (memory["effect_trials"] >= _MIN_TRIALS)
    for first, end in prior.joint_ranges:  # the likelihood informs all through any one
        is_unused[first:end] = is_unused[first:end].all()
    labels = [prior.labels[row] for row in np.flatnonzero(is_unused)]
    if not labels:
        return []
    warning = (
        f"Changing {listed(labels)} had no effect on the likelihood at any state tried, so the "
        "posterior there is only the prior. Check the indices into x, or remove it from the prior."
    )
    if fixed_names := _get_fixed_names(prior, solution):
        warning += f" The prior does not name the flow's {listed(fixed_names)}, which stayed fixed."
    return [warning]


def reject_misspelled_names(likelihood: Likelihood, solution: Solution) -> None:
    """Refuse a parameter with no effect whose name resembles a fixed parameter of the flow."""
    prior = likelihood.prior
    fixed_names = {name.casefold(): name for name in _get_fixed_names(prior, solution)}
    for name, (rows, shape) in prior.places.items():
        matches = difflib.get_close_matches(name.casefold(), fixed_names, 1)
        is_bound = any(
            label in solution.flow.params or label in solution.start for label in prior.labels[rows]
        )
        if not matches or is_bound or not _is_unused(likelihood, np.arange(prior.size)[rows]):
            continue
        fixed_name = fixed_names[matches[0]]
        remedy = "Make it a scalar named" if shape else "Rename it to"
        raise InputError(
            f"the prior's {name!r} has no effect on the likelihood, and the flow's {fixed_name!r} "
            f"would stay fixed at {solution.flow.params[fixed_name]:g}. {remedy} {fixed_name!r}, "
            "or remove it from the prior."
        )


def _get_fixed_names(prior: Prior, solution: Solution | None) -> list[str]:
    return [name for name in solution.flow.params if name not in prior.labels] if solution else []


def _is_unused(likelihood: Likelihood, rows: np.ndarray) -> bool:
    """Whether trials at fixed points across the prior show no effect of any of `rows`."""
    prior, generator, trial_count = likelihood.prior, np.random.default_rng(0), 0
    scores = generator.normal(size=(_INITIAL_STATE_COUNT, prior.size))
    points = prior.lookup_quantiles(scores.clip(-_MAX_NORMAL_SCORE, _MAX_NORMAL_SCORE))
    for state in prior.create_states(points):
        energy = likelihood.compute_energy(state)
        trials = run_effect_trials(likelihood, state, energy, rows, generator.random())
        if trials["has_effect"].any():
            return False
        trial_count += int(trials["effect_trials"].any())
    return trial_count >= _MIN_TRIALS

"""Which replicas are checked against Python, at the start, at rounds and before commits.

The fractions make about 8 Python calls for every 50,000 compiled ones of a default run.
"""

import numpy as np

from ptmpi.engine.model import Round
from ptmpi.engine.replicas import Replicas
from ptmpi.kernels.verification import select_replicas

_START_FRACTION = 1 / 16
_TARGET_FRACTION = 1 / 16
_OTHER_FRACTION = 1 / 64
_MIN_MEAN_COUNT = 2  # on the last rung, and on all others together


def select_starting_replicas(replicas: Replicas) -> np.ndarray:
    return select_replicas(replicas.streams, replicas.live, _START_FRACTION)


def select_current_replicas(replicas: Replicas, now: Round, is_compiled: bool) -> np.ndarray:
    """Return a mask (pack, lane). A Python model is skipped between rounds, so as to stop promptly."""
    settings = now.settings
    is_round = now.tuning or (now.step - settings.burn_in) % max(settings.round_every, 1) == 0
    if not (is_compiled or is_round):
        return np.zeros_like(replicas.live)
    probability = np.where(
        replicas.rung == settings.rungs - 1,
        max(_TARGET_FRACTION, _MIN_MEAN_COUNT / settings.ladders),
        max(_OTHER_FRACTION, _MIN_MEAN_COUNT / (settings.rungs * settings.ladders)),
    )
    return select_replicas(replicas.streams, replicas.live, probability)


def get_equilibrium_betas(replicas: Replicas, now: Round) -> np.ndarray:
    """Return the betas for `compute_log_density_tolerance`: zero during burn-in."""
    return replicas.beta if now.step >= now.settings.burn_in else np.zeros_like(replicas.beta)

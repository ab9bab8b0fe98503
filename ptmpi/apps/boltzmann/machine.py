"""A machine's parameters, and what every method of fitting reports about them.

They are kept as a `form`: W with theta on its diagonal, so that the energy of x is x' form x.
"""

from typing import Any

import numpy as np

from ptmpi.apps.boltzmann.data import Data
from ptmpi.apps.boltzmann.enumeration import feature_moments
from ptmpi.engine.model import Model, Round
from ptmpi.engine.settings import Options
from ptmpi.errors import InputError
from ptmpi.kernels.fingerprint import lasting_fingerprint

CHEAP_TO_ENUMERATE, MOST_TO_ENUMERATE = 26, 32  # columns
LADDERS, _USUAL_DRAWS, _CHUNK_CELLS = 64, 1024, 2**14


def as_form(values: np.ndarray, size: int) -> np.ndarray:
    form = np.zeros((size, size))
    form[np.triu_indices(size)] = values
    return form


def smoothed_means(data: Data) -> np.ndarray:
    """Strictly between 0 and 1, also for a constant column."""
    return np.asarray((data.moments.diagonal() * len(data.rows) + 0.5) / (len(data.rows) + 1))


def independent_form(data: Data) -> np.ndarray:
    return np.diag(np.log(1 / smoothed_means(data) - 1))


def for_spins(form: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """h, and J as a strict upper triangle."""
    return -(form + form.T).sum(axis=0) / 4, 0.0 - np.triu(form, 1) / 4


class Fit(Model):
    """What the methods share. `draws` is how many rows the user wants from the fit, if they said."""

    state_dtype = np.int8

    def __init__(self, data: Data, method: str, l2: float, draws: int | None) -> None:
        self.data, self.method, self.l2, self.draws = data, method, l2, draws
        self.state_size = data.size
        self.chunk_draws = int(
            np.clip(self.draws_a_ladder(Options()), 32, _CHUNK_CELLS // data.size)
        )

    def identity(self) -> str:
        return lasting_fingerprint(self.data.rows, self.data.names)

    def draws_a_ladder(self, options: Options) -> int:
        return -(-(self.draws or _USUAL_DRAWS) // (options.ladders or LADDERS))

    def require_draws(self, options: Options, kept_steps: int, thin: int) -> None:
        if self.draws and kept_steps > 0 and kept_steps // thin < self.draws_a_ladder(options):
            raise InputError(
                f"these settings keep fewer than --draws {self.draws}. Drop --steps, or raise it."
            )

    def mean_energy(self, form: np.ndarray) -> float:
        return float((form * self.data.moments).sum())

    def enumerated(self, form: np.ndarray) -> tuple[float, np.ndarray]:
        """The log-likelihood of a row, and the machine's moments as an upper triangle."""
        surprise, products = feature_moments(form, self.mean_energy(form))
        return -surprise, as_form(products.diagonal(), len(form))

    def mismatch(self, form: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """The gradient of what the fit maximises."""
        return np.triu(moments - self.data.moments) - self.l2 * form

    def describe(self, form: np.ndarray, now: Round) -> dict[str, Any]:
        h, couplings = for_spins(form)
        stored = now.settings.draws_by(now.step) * now.settings.ladders
        return {
            "method": self.method,
            "columns": self.data.names,
            "theta": form.diagonal(),
            "W": np.triu(form, 1),
            "h": h,
            "J": couplings,
            "l2": self.l2,
            "log_likelihood": None,
            "log_likelihood_error": None,
            "moment_error": None,
            "rows_used": len(self.data.rows),
            "rows_dropped": self.data.dropped,
            "data_moments": self.data.moments,
            "draws_shape": [min(self.draws or stored, stored), self.data.size],
            "draws_type": "int64",
        }

"""An annealing schedule, from the arguments that dwave-samplers defines."""

import numbers
from typing import Any

import numpy as np

from ptmpi.errors import InputError

SCHEDULE_TYPES = ("linear", "geometric", "custom")
_DEFAULT_SWEEP_COUNT = 1000


class Schedule:
    """`sweep_count` sweeps, of which `sweeps_per_beta` consecutive ones have the same beta."""

    def __init__(
        self,
        beta_range: Any,
        num_sweeps: int | None,
        num_sweeps_per_beta: int,
        beta_schedule_type: str,
        beta_schedule: Any,
    ) -> None:
        if beta_schedule_type not in SCHEDULE_TYPES:
            raise InputError(
                f"beta_schedule_type must be one of {SCHEDULE_TYPES}, not {beta_schedule_type!r}."
            )
        if (beta_schedule_type == "custom") != (beta_schedule is not None):
            raise InputError('give beta_schedule and beta_schedule_type="custom" together.')
        self._type = beta_schedule_type
        self._range = _parse_betas("beta_range", beta_range)
        self._custom_betas = _parse_betas("beta_schedule", beta_schedule)
        self.sweeps_per_beta = _parse_count("num_sweeps_per_beta", num_sweeps_per_beta, 1)
        default_count = _DEFAULT_SWEEP_COUNT
        if self._custom_betas is not None:
            default_count = len(self._custom_betas) * self.sweeps_per_beta
        self.sweep_count = (
            default_count if num_sweeps is None else _parse_count("num_sweeps", num_sweeps, 0)
        )
        self._require_consistency(default_count)

    def _require_consistency(self, default_count: int) -> None:
        if self.sweep_count % self.sweeps_per_beta:
            raise InputError(
                f"num_sweeps={self.sweep_count} must be a multiple of "
                f"num_sweeps_per_beta={self.sweeps_per_beta}."
            )
        if self._range is not None and len(self._range) != 2:
            raise InputError("beta_range must be two numbers: the first beta and the last.")
        if self._range is not None and self._type == "geometric" and not self._range.all():
            raise InputError(
                'a geometric beta_range cannot hold 0. Use beta_schedule_type="linear".'
            )
        if self._custom_betas is None:
            return
        if self.sweep_count != default_count:
            raise InputError(
                f"beta_schedule has {default_count} sweeps, but num_sweeps={self.sweep_count}. "
                "Drop num_sweeps."
            )
        if self._range is not None and (self._range != self._custom_betas[[0, -1]]).any():
            raise InputError("beta_range differs from the ends of beta_schedule. Drop beta_range.")

    @property
    def has_explicit_betas(self) -> bool:
        return self._range is not None or self._custom_betas is not None

    def compute_betas(self, default_range: np.ndarray) -> np.ndarray:
        if self._custom_betas is not None:
            return self._custom_betas
        first, last = default_range if self._range is None else self._range
        interpolate = np.linspace if self._type == "linear" else np.geomspace
        # Reversed, so that a schedule of one beta has the last.
        return np.asarray(interpolate(last, first, self.sweep_count // self.sweeps_per_beta)[::-1])


def _parse_count(name: str, value: Any, minimum: int) -> int:
    if not (
        isinstance(value, numbers.Real) and float(value).is_integer() and float(value) >= minimum
    ):
        raise InputError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    return int(float(value))


def _parse_betas(name: str, value: Any) -> np.ndarray | None:
    if value is None:
        return None
    error = InputError(f"{name} must be a sequence of non-negative numbers, not {value!r}.")
    try:
        betas = np.array(value, float)
    except (TypeError, ValueError):
        raise error from None
    if betas.ndim != 1 or not betas.size or not (betas >= 0).all():
        raise error
    return np.minimum(betas, np.finfo(float).max / 2)

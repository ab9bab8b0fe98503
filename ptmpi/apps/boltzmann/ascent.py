"""Climbing the likelihood with samples from the machine, however they were drawn.

The curvature is half the mean square of the difference in features between a row of the data and
a sample. For independent samples of a good fit that is the Fisher information, for short chains
from the data it is the slope of the CD gradient, and far from the fit it keeps steps modest.
Conjugate gradients solve for the step, so nothing of the size d^4 is ever formed.
"""

import numpy as np
from scipy import optimize
from scipy.sparse.linalg import LinearOperator, cg

from ptmpi.apps.boltzmann.data import Data
from ptmpi.apps.boltzmann.machine import independent_form, smoothed_means
from ptmpi.engine.model import Arrays

_ITERATIONS, _TOLERANCE = 20, 0.03
_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 0.1, 1e-3, 100.0
_TRUSTED = 1.0  # the root mean square change in a log odds between two states that a step may make
_USUAL_OVERSHOOT, _DAMPING_CHANGES = 1.3, (0.6, 2.0)
_KEEPSAKES, _MOST_KEEPSAKES = 6, 1024
_ASTRAY, _HURRY, _MOST_HURRY = 0.8, 1.7, 1000.0
_START_ROWS, _START_ITERATIONS = 20_000, 100


class _Pairs:
    """Rows of the data, each with a sample: (2, pair, column)."""

    def __init__(self, pairs: np.ndarray) -> None:
        self.count, differ = pairs.shape[1], (pairs[0] != pairs[1]).any(axis=1)
        self.states = np.concatenate(pairs[:, differ]).astype(np.float32)

    def contrasts(self, form: np.ndarray) -> np.ndarray:
        energies = np.einsum("ri,ri->r", self.states @ form.astype(np.float32), self.states)
        return np.asarray(np.subtract(*energies.reshape(2, -1)))

    def mean_and_square(self, form: np.ndarray) -> tuple[float, float]:
        """Of the contrasts, with those of 0 between equal rows counted."""
        contrasts = self.contrasts(form).astype(float)
        return contrasts.sum() / self.count, (contrasts**2).sum() / self.count

    def curvature_times(self, form: np.ndarray) -> np.ndarray:
        contrasts = self.contrasts(form) / (2 * self.count)
        return np.triu(self.states.T @ (self.states * np.append(contrasts, -contrasts)[:, None]))


class Ascent:
    """Steps are found for centred and scaled columns, whose features are far less alike."""

    def __init__(self, data: Data, l2: float) -> None:
        self.data, self.l2, self.means = data, l2, smoothed_means(data)
        variances = self.means * (1 - self.means)
        spreads = np.triu(np.outer(variances, variances), 1) + np.diag(variances)
        self.scales = np.triu(1 / np.sqrt(spreads + l2 + 1 / len(data.rows)))

    def _as_form(self, centred: np.ndarray) -> np.ndarray:
        form = centred.reshape(self.scales.shape) * self.scales
        pairs = np.triu(form, 1)
        return np.asarray(form - np.diag((pairs + pairs.T) @ self.means))

    def _centred(self, gradient: np.ndarray) -> np.ndarray:
        shifts = np.outer(gradient.diagonal(), self.means)
        return np.ravel((gradient - np.triu(shifts + shifts.T, 1)) * self.scales)

    def first_form(self) -> np.ndarray:
        """That of greatest pseudo-likelihood, which needs no samples and is seldom far off."""
        rows = self.data.rows[:: -(-len(self.data.rows) // _START_ROWS)].astype(np.float32)
        signs, origin = 2 * rows - 1, independent_form(self.data)
        penalty = 2 * max(self.l2, 0.1 / len(rows))  # each coupling counts in two conditionals

        def loss(centred: np.ndarray) -> tuple[float, np.ndarray]:
            form = origin + self._as_form(centred)
            pairs = np.triu(form, 1).astype(np.float32)
            costs = signs * (rows @ (pairs + pairs.T) + form.diagonal().astype(np.float32))
            small = np.exp(-np.abs(costs))
            value = (np.maximum(costs, 0) + np.log1p(small)).sum(dtype=float) / len(rows)
            slopes = signs * np.where(costs > 0, 1, small) / (1 + small)
            products = rows.T @ slopes
            gradient = (np.triu(products + products.T, 1) + np.diag(slopes.sum(axis=0))) / len(rows)
            return value + penalty * (form**2).sum() / 2, self._centred(gradient + penalty * form)

        start, limits = np.zeros(origin.size), {"maxiter": _START_ITERATIONS, "ftol": 1e-7}
        best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=limits)
        return np.asarray(origin + self._as_form(best.x))

    def first_notes(self) -> Arrays:
        """What one step hands on to the next."""
        none = np.zeros((2, 0, self.data.size), np.uint8)
        pace, heading = np.array([_FIRST_DAMPING, 1.0]), np.zeros_like(self.scales)
        return {"pairs": none, "keepsakes": none, "pace": pace, "heading": heading}

    def step(
        self, gradient: np.ndarray, pairs: np.ndarray, notes: Arrays, gain: float
    ) -> tuple[np.ndarray, Arrays]:
        """A change of the form, and the next notes.

        The direction comes from the previous round's pairs, since sharing the gradient's noise
        would bias the fit, and the length from this round's. A few keepsakes from every round
        stop a false mode, once it has been pushed out of sight, from growing back.
        """
        (damping, hurry), earlier = notes["pace"], notes["pairs"]
        if not earlier.size:
            return np.zeros_like(gradient), self.first_notes() | {"pairs": pairs}
        step = self._newton(gradient, _Pairs(np.hstack([earlier, notes["keepsakes"]])), damping)
        latest, length = _Pairs(pairs), 0.0
        # Samples that are nothing like the data cannot tell how far off they are, so steps grow.
        # The last heading is the judge: the new one is fitted to these very samples.
        mean, square = latest.mean_and_square(notes["heading"])
        hurry = min(hurry * _HURRY, _MOST_HURRY) if mean < -np.sqrt(_ASTRAY * square) else 1.0
        if square := latest.mean_and_square(step)[1]:
            overshoot = (square / 2 + self.l2 * (step**2).sum()) / (gradient * step).sum()
            damping *= np.clip(overshoot / _USUAL_OVERSHOOT, *_DAMPING_CHANGES)
            length = hurry * min(gain / max(overshoot, 1), _TRUSTED / np.sqrt(square))
        keepsakes = np.hstack([notes["keepsakes"], pairs[:, :_KEEPSAKES]])
        return step * length, {
            "pairs": pairs,
            "keepsakes": keepsakes[:, :: 1 + (keepsakes.shape[1] > _MOST_KEEPSAKES)],
            "pace": np.array([np.clip(damping, _LEAST_DAMPING, _MOST_DAMPING), hurry]),
            "heading": step,
        }

    def _newton(self, gradient: np.ndarray, pairs: _Pairs, damping: float) -> np.ndarray:
        def times(centred: np.ndarray) -> np.ndarray:
            form = self._as_form(centred)
            return self._centred(pairs.curvature_times(form) + self.l2 * form) + damping * centred

        system = LinearOperator((gradient.size, gradient.size), times, dtype=float)
        centred, _ = cg(system, self._centred(gradient), rtol=_TOLERANCE, maxiter=_ITERATIONS)
        return self._as_form(centred)

"""Periodic lattices, and the exact free energies of those that have one."""

import math
import re
from collections.abc import Sequence

import numpy as np

from ptmpi.apps.spins.terms import Terms, require_room
from ptmpi.errors import InputError


def lattice_shape(lattice: str | int | Sequence[int]) -> list[int]:
    text = (
        str(lattice)
        if isinstance(lattice, str) or np.ndim(lattice) == 0
        else "x".join(map(str, np.ravel(lattice)))
    )
    sides = re.split(r"\s*[xX*,\N{MULTIPLICATION SIGN}]\s*", text.strip())
    if not all(re.fullmatch(r"0*[1-9]\d{0,18}", side) for side in sides) or len(sides) > 20:
        raise InputError(f"--lattice must be sizes such as 16, 32x32 or 8x8x8, not {text!r}.")
    require_room(math.prod(map(int, sides)), f"the lattice {text}")
    return list(map(int, sides))


def lattice_terms(shape: list[int]) -> Terms:
    """A side of 2 is joined both ways round; a side of 1 is not joined to itself."""
    sites = np.arange(math.prod(shape)).reshape(shape)
    onward = [np.roll(sites, -1, axis).ravel() for axis, side in enumerate(shape) if side > 1]
    second = np.array(onward, np.int64).ravel()
    return Terms(sites.size, np.tile(sites.ravel(), len(onward)), second, np.ones(len(second)))


def exact_log_partition(
    shape: list[int], coupling: float, field: float, beta: np.ndarray
) -> np.ndarray | None:
    """log Z per spin at each positive beta: of a ring, or of a square lattice with no field."""
    sides = [side for side in shape if side > 1]
    if len(sides) == 1:
        k, h = beta * coupling, beta * field
        middle, spread = np.cosh(h), np.sqrt(np.sinh(h) ** 2 + np.exp(-4 * k))
        ratio = (middle - spread) / (middle + spread)
        return np.asarray(k + np.log(middle + spread) + np.log1p(ratio ** sides[0]) / sides[0])
    unfrustrated = coupling > 0 or (coupling < 0 and all(side % 2 == 0 for side in sides))
    if len(sides) == 2 and field == 0 and unfrustrated:
        return _kaufman(sides[0], sides[1], beta[:, None] * abs(coupling))
    return None


def _kaufman(rows: int, columns: int, k: np.ndarray) -> np.ndarray:
    """Kaufman's (1949) sum of four products, in logarithms."""
    gamma = np.arccosh(
        np.maximum(
            np.cosh(2 * k) / np.tanh(2 * k) - np.cos(np.pi * np.arange(2 * columns) / columns), 1
        )
    )
    gamma[:, :1] = 2 * k + np.log(np.tanh(k))
    logs, signs = [], []
    for half in (rows * gamma[:, 1::2] / 2, rows * gamma[:, ::2] / 2):
        for sign in (1, -1):
            logs.append((np.abs(half) + np.log1p(sign * np.exp(-2 * np.abs(half)))).sum(axis=1))
            signs.append(np.sign(half).prod(axis=1) if sign < 0 else np.ones(len(half)))
    peak = np.max(logs, axis=0)
    total = peak + np.log((np.array(signs) * np.exp(logs - peak)).sum(axis=0) / 2)
    return np.asarray(np.log(2 * np.sinh(2 * k[:, 0])) / 2 + total / (rows * columns))


def exact_curves(
    shape: list[int], coupling: float, field: float, beta: np.ndarray
) -> dict[str, np.ndarray]:
    """Per spin, by differences of log Z; empty where none is known."""

    def log_z(beta: np.ndarray, field: float = field) -> np.ndarray:
        return np.asarray(exact_log_partition(shape, coupling, field, beta))

    if exact_log_partition(shape, coupling, field, beta) is None:
        return {}
    step = 1e-4 * beta
    below, here, above = log_z(beta - step), log_z(beta), log_z(beta + step)
    curves = {
        "free_energy": -here / beta,
        "energy": (below - above) / (2 * step),
        "specific_heat": beta**2 * (above - 2 * here + below) / step**2,
    }
    nudge = 1e-4 / beta.max()
    if exact_log_partition(shape, coupling, field + nudge, beta) is not None:
        below, above = log_z(beta, field - nudge), log_z(beta, field + nudge)
        curves["magnetization"] = (above - below) / (2 * nudge * beta)
        curves["susceptibility"] = (above - 2 * here + below) / (nudge**2 * beta)
    return curves

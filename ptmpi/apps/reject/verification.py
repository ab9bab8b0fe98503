"""The points of a survey's grid at which a density's fast form is compared with Python."""

import numpy as np

from ptmpi.apps.reject.density import LOG_NEGLIGIBLE_FRACTION, Density

_MASS_LEVELS = (np.arange(128) + 0.5) / 128
_EVEN_COUNT, _MAX_BOUNDARY_COUNT = 128, 32


def verify_on_grid(
    density: Density, x: np.ndarray, log_f: np.ndarray, extra_indices: np.ndarray
) -> bool:
    """Return whether `log_f`, the fast form's values at the ascending `x`, agrees with Python.

    The points follow the mass, where the fast form may be too high; the grid, where it may be too
    low; and the boundaries of the intervals on which it is 0 or undefined.
    """
    if not density.needs_verification or len(x) < 2:
        return True
    is_finite, log_widths = np.isfinite(log_f), np.log(np.gradient(x))
    even_indices = np.linspace(0, len(x) - 1, _EVEN_COUNT).astype(int)
    boundaries = np.flatnonzero(np.diff(is_finite))
    boundaries = boundaries[:: len(boundaries) // _MAX_BOUNDARY_COUNT + 1]
    indices = np.concatenate([extra_indices, even_indices, boundaries, boundaries + 1])
    log_mass = -np.inf
    if is_finite.any():
        log_masses = np.where(is_finite, log_f + log_widths, -np.inf)
        cumulative = np.cumsum(np.exp(log_masses - log_masses.max()))
        log_mass = log_masses.max() + np.log(cumulative[-1])
        indices = np.append(indices, np.searchsorted(cumulative, _MASS_LEVELS * cumulative[-1]))
    indices = np.unique(indices)
    log_negligible = log_mass + LOG_NEGLIGIBLE_FRACTION - log_widths[indices]
    return density.agrees_with_python(x[indices], log_f[indices], log_negligible)

"""What an orbit's multipliers say."""

import numpy as np

NEUTRAL = 1e-6  # multipliers are good to about seven digits
_COLLIDING = 1e-3  # and a double one to half as many


def telling(multipliers: np.ndarray, trivial: int) -> np.ndarray:
    """The multipliers (..., k) less the `trivial` nearest to 1: along a flow, and along a family."""
    order = np.argsort(np.abs(multipliers - 1), axis=-1, kind="stable")
    ordered = np.take_along_axis(multipliers, order, axis=-1)
    # Where one more nears 1, rounding mixes it with these, but their product stays right.
    ordered[..., trivial : trivial + 1] *= ordered[..., :trivial].prod(axis=-1, keepdims=True) ** (
        trivial == 1
    )
    return ordered[..., trivial:]


def has_a_further_one(multipliers: np.ndarray, trivial: int) -> np.ndarray:
    """Whether more of the multipliers (..., k) are 1 than the `trivial`, as at a fold."""
    return np.asarray((np.abs(multipliers - 1) < _COLLIDING).sum(axis=-1) > trivial)


def growth(multipliers: np.ndarray, trivial: int) -> np.ndarray:
    """By how much the largest multiplier that tells passes 1."""
    sizes = np.abs(telling(multipliers, trivial))
    return np.asarray(sizes.max(axis=-1) - 1 if sizes.shape[-1] else np.zeros(sizes.shape[:-1]))


def growth_on_a_branch(multipliers: np.ndarray, trivial: int) -> np.ndarray:
    """As `growth`. Where the largest two collide, rounding parts them, but their product stays right."""
    ordered = telling(multipliers, trivial)
    ordered = np.take_along_axis(ordered, np.argsort(-np.abs(ordered), axis=-1), axis=-1)
    if ordered.shape[-1] > 1:
        collide = np.abs(ordered[..., 0] - ordered[..., 1]) < _COLLIDING
        ordered[collide, :2] = np.sqrt(np.abs(ordered[collide, :2].prod(axis=-1, keepdims=True)))
    return growth(ordered, 0)


def critical(multipliers: np.ndarray, trivial: int) -> str | None:
    """Where the largest multiplier that tells lies on the unit circle, if it does."""
    largest = max(telling(multipliers, trivial), key=abs, default=0)
    if abs(abs(largest) - 1) > _COLLIDING:
        return None
    return "complex" if abs(largest.imag) > _COLLIDING else "+1" if largest.real > 0 else "-1"


def verdict(rate: float) -> str:
    return "stable" if rate < -NEUTRAL else "neutral" if rate <= NEUTRAL else "unstable"

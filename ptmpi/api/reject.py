"""Accept-reject sampling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ptmpi.api.runs import start

if TYPE_CHECKING:
    from ptmpi.display.run import Run


def reject(
    model: Any,
    draws: int = 100_000,
    proposal: Any = None,
    best_scale: bool = False,
    log: bool = False,
    support: Sequence[float] | None = None,
    bound: float | None = None,
    look_at: Sequence[float] | None = None,
    normalised: bool = False,
    **options: Any,
) -> Run:
    """Draw from a density of one variable by accept-reject; `run.draws` is the sample.

    `model` is a function, which need not be normalised, a SciPy distribution, "normal" or
    "FILE.py:NAME". `proposal` is a SciPy distribution; without one, it is chosen too.
    """
    density = {"model": model, "log": log, "support": support, "normalised": normalised}
    envelope = {"proposal": proposal, "best_scale": best_scale, "bound": bound, "look_at": look_at}
    return start("reject", options, draws=draws, **density, **envelope)

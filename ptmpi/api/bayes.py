"""Posteriors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ptmpi.api.runs import start, start_with

if TYPE_CHECKING:
    from ptmpi.display.run import Run
    from ptmpi.engine.model import Model


def sample(model: Model | str, **options: Any) -> Run:
    """Run parallel tempering on a `Posterior`, another `Model`, a built-in name or "FILE.py:NAME"."""
    if isinstance(model, str):
        return start("sample", options, model=model)
    return start_with(model, options)

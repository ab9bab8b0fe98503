"""An iterated map, as the user states it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ptmpi.apps.orbits.system import System


class Map(System):
    """u -> function(u, p), with `p` the values of `params` in order. The rest is as for `Flow`."""

    role, signature, discrete = "the map", "f(u, p)", True

    def __init__(
        self,
        function: Callable[..., Any],
        box: Sequence[tuple[float, float]],
        params: Mapping[str, float] | None = None,
        *,
        names: Sequence[str] | None = None,
        wrap: Any = None,
        symmetry: Callable[[np.ndarray], Any] | None = None,
    ) -> None:
        def timeless(t: Any, u: Any, p: Any) -> Any:
            return function(u, p)

        timeless.__name__ = getattr(function, "__name__", "function")
        super().__init__(timeless, box, params, names, wrap, symmetry)

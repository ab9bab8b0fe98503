"""A continuous SciPy distribution as the source of proposals."""

import ast
import re
from typing import Any

import numpy as np
from scipy import stats

from ptmpi.apps.distributions import adapt_distribution
from ptmpi.apps.reject.draw_check import draws_follow_density, quantiles_follow_density
from ptmpi.apps.reject.families import compiled_proposal
from ptmpi.errors import InputError, suggestion
from ptmpi.kernels.lanes import PACK
from ptmpi.kernels.streams import fill_uniform

_EXAMPLES = 'such as laplace or "t(3, loc=1, scale=2)"'
_CHECK_DRAW_COUNT = 2**16


def is_distribution(value: Any) -> bool:
    value = adapt_distribution(value)
    return isinstance(getattr(value, "dist", value), stats.rv_continuous | stats.rv_discrete)


class Proposal:
    """`text` makes it again, if it `is_named`: one of SciPy's own families."""

    def __init__(self, family: Any, shapes: tuple[float, ...], loc: float, scale: float) -> None:
        self.family, self.shapes, self.loc, self.scale = family, shapes, loc, scale
        self._arguments = (*shapes, loc, scale)
        self.is_named = type(family) is type(getattr(stats, str(family.name), None))
        name = family.name if self.is_named else type(family).__name__
        self.text = (
            f"{name}({''.join(f'{shape!r}, ' for shape in shapes)}loc={loc!r}, scale={scale!r})"
        )
        # The new-style distribution that `family` wraps. It has no loc or scale of its own.
        self._wrapped = getattr(family, "distribution", None)
        if self._wrapped is not None:
            is_rescaled = scale != 1
            self.text = f"{scale!r} * ({family.name}) + {loc!r}" if is_rescaled else family.name
        self.uses_inversion = False
        with np.errstate(all="ignore"):
            low, self.centre, high = self.quantiles([0.25, 0.5, 0.75])
        self.width, self.support = (high - low) / 2, family.support(*self._arguments)
        if not 0 < self.width < np.inf:
            raise InputError(
                f"SciPy has no distribution {self.text}. Give it finite, valid arguments."
            )
        self._compiled = compiled_proposal(name, shapes, loc, scale) if self.is_named else None

    @classmethod
    def of(cls, given: Any) -> "Proposal":
        """From a frozen or new-style distribution, one that needs no arguments, or its text."""
        given, arguments, keywords = _parsed(given) if isinstance(given, str) else (given, (), {})
        given = adapt_distribution(given)
        family = getattr(given, "dist", given)
        if not isinstance(family, stats.rv_continuous):
            raise InputError(
                f"{getattr(family, 'name', type(family).__name__)} is not a frozen continuous "
                f"SciPy distribution of one variable. Give one, {_EXAMPLES}."
            )
        if given is not family:
            arguments, keywords = given.args, given.kwds
        if any(np.ndim(value) for value in (*arguments, *keywords.values())):
            raise InputError(
                f"{family.name} has array parameters, but the density has one variable. Give it "
                "single numbers."
            )
        if family.name == "vonmises":  # SciPy repeats its density along the whole line
            family = stats.vonmises_line
        try:
            shapes, loc, scale = family._parse_args(*arguments, **keywords)
            return cls(family, tuple(map(float, shapes)), float(loc), float(scale))
        except InputError:
            raise
        except (TypeError, ValueError):
            wanted = ", ".join(filter(None, [family.shapes, "loc=0, scale=1"]))
            raise InputError(
                f"give {family.name} single numbers: {family.name}({wanted})."
            ) from None

    def rescaled(self, scale: float) -> "Proposal":
        return Proposal(self.family, self.shapes, self._compute_loc(scale), float(scale))

    def _compute_loc(self, scale: float) -> float:
        """A new-style distribution is scaled about a finite end of its support, or its median."""
        if self._wrapped is None or scale == self.scale:
            return self.loc
        anchor = next((end for end in self.support if np.isfinite(end)), self.centre)
        return float(anchor + (self.loc - anchor) * scale / self.scale)

    def log_density(self, x: np.ndarray, scale: float | None = None) -> np.ndarray:
        scale = scale or self.scale
        with np.errstate(all="ignore"):
            return np.asarray(self.family.logpdf(x, *self.shapes, self._compute_loc(scale), scale))

    def find_landmarks(self, levels: np.ndarray) -> np.ndarray:
        """Return the quantiles at `levels`, and the median of each component of a mixture."""
        components = getattr(self._wrapped, "components", ())
        return np.append(self.quantiles(levels), [component.median() for component in components])

    def quantiles(self, levels: Any) -> np.ndarray:
        return np.asarray(self.family.ppf(levels, *self._arguments))

    def mass_between(self, low: float, high: float) -> float:
        with np.errstate(all="ignore"):
            return float(np.diff(self.family.cdf([low, high], *self._arguments))[0])

    def fill(self, streams: np.ndarray, x: np.ndarray, log_g: np.ndarray) -> None:
        """Draws and their log densities, from one pack of streams."""
        if self._compiled:
            self._compiled(streams, x, log_g)
            return
        fill_uniform(streams, seed := np.empty((1, PACK)))
        x[:] = self._draw(np.random.default_rng(seed[0].view(np.uint64)), len(x))
        log_g[:] = self.log_density(x)

    def _draw(self, generator: np.random.Generator, count: int) -> np.ndarray:
        if self.uses_inversion:
            return self.quantiles(generator.random(count))
        if self.family.name == "vonmises_line":  # its own method wraps a shifted draw round 0
            return self.loc + self.scale * generator.vonmises(0, self.shapes[0], count)
        return np.asarray(self.family.rvs(*self._arguments, size=count, random_state=generator))

    def choose_sampling_method(self) -> None:
        """Use the family's `rvs` if its draws follow its pdf, and else invert its cdf.

        For instance, `wrapcauchy.rvs` wraps its draws to [0, 2 pi) whatever `loc` and `scale` are.
        """
        if self._compiled:
            return
        has_sampler = any(
            getattr(type(self.family), method) is not getattr(stats.rv_continuous, method)
            for method in ("rvs", "_rvs")
        )
        frozen = self.family(*self._arguments)
        if has_sampler:  # otherwise `rvs` inverts the cdf, which may be too slow for many draws
            draws = self._draw(np.random.default_rng(0), _CHECK_DRAW_COUNT)
            if draws_follow_density(draws, frozen, self.loc):
                return
            self.uses_inversion = True
        if not quantiles_follow_density(frozen, self.loc):
            raise InputError(
                f"the draws of the proposal {self.text} do not follow its pdf. Make its pdf "
                "integrate to 1 and agree with its cdf, ppf and rvs, or choose another proposal."
            )


def _parsed(text: str) -> tuple[Any, tuple[Any, ...], dict[Any, Any]]:
    """Only literals are read: nothing in the text is run."""
    try:
        source = re.sub(r"\binf\b", "1e999", text)  # infinity has no literal
        call: Any = ast.parse(source if "(" in text else f"{source}()", mode="eval").body
        name = ast.unparse(call.func).rpartition(".")[2].lower()
        arguments = tuple(map(ast.literal_eval, call.args))
        keywords = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (SyntaxError, ValueError, AttributeError):
        raise InputError(f"cannot read the proposal {text!r}. Give one {_EXAMPLES}.") from None
    names = [key for key, value in vars(stats).items() if isinstance(value, stats.rv_continuous)]
    if (name := {"normal": "norm", "exponential": "expon"}.get(name, name)) not in names:
        raise InputError(
            f"SciPy has no continuous distribution {name!r}. {suggestion(name, names)}"
        )
    return getattr(stats, name), arguments, keywords

"""Accept-reject for one density and one proposal."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ptmpi.apps.reject.density import LOG_NEGLIGIBLE_FRACTION, Density
from ptmpi.apps.reject.envelope import LEAST_ACCEPTANCE, Envelope, best_scale, envelope_of
from ptmpi.apps.reject.proposal import Proposal, is_distribution
from ptmpi.apps.reject.survey import survey, undefined_at
from ptmpi.engine.resources import require_memory
from ptmpi.engine.settings import positive_number, whole_number
from ptmpi.errors import InputError
from ptmpi.kernels import maths
from ptmpi.kernels.compiler import kernel
from ptmpi.kernels.lanes import PACK, aligned_zeros, load, mask_bits, select
from ptmpi.kernels.streams import REPLICAS, load_streams, seed_streams, store_streams, uniform

MOST_DRAWS = 10**12
_BATCH = 2**14  # proposals, whose arrays then stay in the cache
_ROUNDING, _MOST_MASS_ERROR = 1e-9, 1e-3
_PROBES = np.append(-np.geomspace(1e-3, 30, 32), np.geomspace(1e-3, 30, 32))
_PROBE_LEVELS = np.linspace(0.02, 0.98, 16)


class Outcome(NamedTuple):
    tried: int
    accepted: int
    disproof: float  # a point at which the density is above the envelope or undefined; else NaN
    disagrees: bool = False  # whether the density's fast form differed from Python


class AcceptReject:
    """Finds the bound once; `rvs` then draws in memory. The arguments are those of `ptmpi.reject`."""

    def __init__(
        self,
        density: Any,
        proposal: Any = None,
        best_scale: bool = False,
        log: bool = False,
        support: Iterable[float] | None = None,
        bound: float | None = None,
        look_at: Iterable[float] | None = None,
        normalised: bool = False,
    ) -> None:
        self.support, self.normalised = _checked_support(support), normalised
        self.landmarks = _numbers("--look-at", () if look_at is None else look_at)
        self.target = Proposal.of(density) if is_distribution(density) else None
        if self.target:
            density, log, self.normalised = self.target.log_density, True, support is None
            self.support = _checked_support(np.clip(self.support, *self.target.support))
            self.landmarks = np.append(self.landmarks, self.target.find_landmarks(_PROBE_LEVELS))
        if not callable(density):
            raise InputError(
                f"a {type(density).__name__} is not a density. Give a function of one number, or "
                "a SciPy distribution."
            )
        self.proposal = Proposal.of("cauchy" if proposal is None else proposal)
        probes = np.append(self.proposal.centre + self.proposal.width * _PROBES, self.landmarks)
        probes = np.append(
            probes, np.interp(_PROBE_LEVELS, [0, 1], np.clip(self.support, -1e3, 1e3))
        )
        probes = probes[(probes > self.support[0]) & (probes < self.support[1])]
        self.density = Density(density, bool(log), probes, is_scipy=self.target is not None)
        if not self.target:
            self.landmarks = np.append(self.landmarks, self.density.landmarks())
        if proposal is None or best_scale:
            self._fit_proposal(proposal is None)
        self.proposal.choose_sampling_method()
        self._given_bound = bound
        self.envelope = self._with_bound(self.searched(), bound)

    @property
    def bound(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.envelope.log_bound))

    def _fit_proposal(self, any_family: bool) -> None:
        scout = Proposal.of(f"cauchy({float(self.proposal.centre)}, {float(self.proposal.width)})")
        grid = survey(self.density, scout, self.support, self.landmarks)
        self.landmarks = np.append(self.landmarks, grid.quantiles(_PROBE_LEVELS))
        if not any_family:
            self.proposal = best_scale(grid, self.proposal)
            return
        below, median, above = grid.quantiles([0.25, 0.5, 0.75]).tolist()
        width = max(above - below, 1000 * math.ulp(median))
        centre = round(median, 3 - math.floor(math.log10(width))) + 0
        self.proposal = best_scale(grid, Proposal.of(f"cauchy({centre}, {width})"))
        low, high = self.support
        flat_bound = grid.log_f.max() + math.log(high - low)
        if flat_bound < (grid.log_f - self.proposal.log_density(grid.x)).max():
            self.proposal = Proposal.of(f"uniform({low}, {high - low})")
            self.support = self.proposal.support  # rounding may have moved an end

    def searched(self, disproofs: Iterable[float] = ()) -> Envelope:
        """The least envelope, with a close look at any points that disproved an earlier one."""
        points = np.array(list(disproofs))
        grid = survey(self.density, self.proposal, self.support, np.append(self.landmarks, points))
        for point in points[np.isnan(self.density(points))]:
            raise undefined_at(point)
        envelope = envelope_of(grid, self.proposal)
        # Only a pole makes the estimate too high.
        if self.target and self.normalised and envelope.log_mass > 0:
            envelope = envelope._replace(log_mass=0.0)
        if self.normalised and abs(envelope.log_mass) > _MOST_MASS_ERROR:
            raise InputError(
                f"the density should integrate to 1, but the search found a mass of "
                f"{math.exp(min(envelope.log_mass, 700)):.4g}. Point out any narrow peak with "
                "--look-at X, or drop --normalised."
            )
        known = (self.density(points) - self.proposal.log_density(points)).max(initial=-np.inf)
        return self._usable(envelope._replace(log_bound=max(envelope.log_bound, known)))

    def _with_bound(self, envelope: Envelope, bound: float | None) -> Envelope:
        if bound is None:
            return envelope
        log_bound = math.log(positive_number("bound", bound))
        if log_bound < envelope.log_bound - _ROUNDING:
            raise InputError(
                f"--bound {bound:g} is too low: at x = {envelope.peak:.6g} the density is "
                f"{math.exp(min(envelope.log_bound, 700)):.10g} times the proposal's. Raise it, "
                "or leave it to be found."
            )
        return self._usable(envelope._replace(log_bound=max(log_bound, envelope.log_bound)))

    def _usable(self, envelope: Envelope) -> Envelope:
        if envelope.acceptance < LEAST_ACCEPTANCE:
            raise InputError(
                f"fewer than one proposal in {1 / LEAST_ACCEPTANCE:,.0f} would be accepted: "
                f"{self.proposal.text} fits the density worst at x = {envelope.peak:.6g}. Choose "
                "one with more weight there or try --best-scale, and give no loose --bound."
            )
        return envelope

    def fill(self, streams: np.ndarray, out: np.ndarray, envelope: Envelope) -> Outcome:
        """Fill `out` with draws from one pack of streams, unless the envelope or the density fails.

        The square root of the number of draws, and as many proposals, are compared with Python. An
        error that they miss then moves about as much mass as the sampling error does.
        """
        check_count, proposals = math.isqrt(len(out)) + 1, np.empty(0)
        scratch, tried, accepted = np.empty((3, _BATCH)), 0, 0
        slack = _ROUNDING * max(1, abs(envelope.log_bound) / 1000)
        limits = (*map(float, envelope.support), float(envelope.log_bound), slack)
        rate = envelope.acceptance
        while (wanted := len(out) - accepted) > 0:
            packs = math.ceil((wanted + 2 * math.sqrt(wanted)) / rate / PACK)
            x, log_f, log_g = scratch[:, : packs * PACK]
            self.proposal.fill(streams, x, log_g)
            self.density.fill(x, log_f)
            if len(proposals) < check_count:
                proposals = np.append(proposals, x[: check_count - len(proposals)])
            kept, disproof = _keep_accepted(limits, streams, x, log_f, log_g)
            if kept < 0:
                disagrees = not self._agrees_with_python(np.array([disproof]), envelope)
                return Outcome(tried, accepted, disproof, disagrees)
            out[accepted : accepted + kept] = x[: min(kept, wanted)]
            tried, accepted = tried + len(x), accepted + kept
        if not self._agrees_with_python(np.append(proposals, out[:check_count]), envelope):
            return Outcome(tried, accepted, float(out[0]), disagrees=True)
        return Outcome(tried, accepted, math.nan)

    def _agrees_with_python(self, x: np.ndarray, envelope: Envelope) -> bool:
        if not self.density.needs_verification:
            return True
        x = x[(x > envelope.support[0]) & (x < envelope.support[1])]
        log_negligible = self.proposal.log_density(x) + envelope.log_mass + LOG_NEGLIGIBLE_FRACTION
        return self.density.agrees_with_python(x, self.density(x), log_negligible)

    def rvs(self, draws: int, seed: int | None = None) -> np.ndarray:
        """Exactly `draws` draws. If one disproves the bound, it is raised and all are drawn again."""
        draws = whole_number("draws", draws, 1, MOST_DRAWS)
        require_memory(8 * draws, f"{draws:,} draws", "Draw fewer at a time.")
        seed = None if seed is None else whole_number("seed", seed, 0, 2**128)
        streams, out = aligned_zeros((1, 4, PACK), np.uint64), np.empty(draws)
        streams[0] = lane_streams(np.random.SeedSequence(seed).entropy)
        while not math.isnan((outcome := self.fill(streams, out, self.envelope)).disproof):
            if outcome.disagrees:
                self.envelope = self.search_with_next_way()
            else:
                self.envelope = self.corrected(self.envelope, [outcome.disproof])
                self.landmarks = np.append(self.landmarks, outcome.disproof)
        return out

    def search_with_next_way(self, disproofs: Iterable[float] = ()) -> Envelope:
        """Discard the form of the density that disagreed with Python, and its envelope."""
        self.density.fall_back_to(self.density.way_index + 1)
        return self._with_bound(self.searched(disproofs), self._given_bound)

    def corrected(self, envelope: Envelope, disproofs: Iterable[float]) -> Envelope:
        """It rises a little more than is proved, so that a noisy density cannot creep up for ever."""
        found = self.searched(disproofs)
        return found._replace(log_bound=max(found.log_bound, envelope.log_bound + 0.01))


def lane_streams(seed: Any) -> np.ndarray:
    return seed_streams(seed, REPLICAS, 0, PACK).T


@kernel
def _keep_accepted(limits: Any, streams: Any, x: Any, log_f: Any, log_g: Any) -> Any:
    """Move the accepted proposals to the front and count them; or give -1 and a disproof."""
    low, high, log_bound, slack = limits
    stream, kept = load_streams(streams, 0), np.uintp(0)
    for first in range(0, len(x), PACK):
        points, height = load(x, first, PACK), load(log_f, first, PACK)
        possible = (points > low) & (points < high) & (height != -np.inf)
        log_chance = select(possible, height - load(log_g, first, PACK) - log_bound, -np.inf)
        u, stream = uniform(stream)
        faults = mask_bits(~(log_chance <= slack))
        taken = mask_bits(u <= maths.exp(max(log_chance, -700.0)))
        if faults:
            store_streams(streams, 0, stream)
            for lane in range(PACK):
                if faults >> lane & 1:
                    return -1, x[first + lane]
        for lane in range(PACK):
            x[kept] = x[np.uintp(first + lane)]
            kept += np.uintp(taken >> lane & 1)
    store_streams(streams, 0, stream)
    return np.intp(kept), np.nan


def _numbers(name: str, given: Any) -> np.ndarray:
    try:
        values = np.ravel(given).astype(float)
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if np.isnan(values).any():
        raise InputError(f"{name} must be numbers, not {given!r}.")
    return values


def _checked_support(given: Any) -> tuple[float, float]:
    ends = _numbers("--support", (-np.inf, np.inf) if given is None else given)
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise InputError(f"--support must be LOW,HIGH with density between them, not {given!r}.")
    return float(ends[0]), float(ends[1])

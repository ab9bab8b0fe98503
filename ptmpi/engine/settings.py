"""A model's defaults, a user's options, and the settings that come of the two."""

import dataclasses
import itertools
import math
import numbers
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ptmpi.errors import InputError, suggestion

MOST_RUNGS, MOST_REPLICAS, MOST_STEPS = 100_000, 2**24, 10**15
DEVICES = ("cpu", "cuda")
_PATIENCE = 6  # how many times its planned length a run may take to reach its goal
_OPEN_END = 5  # the same, burn-in included, for an open-ended plan
_USUAL_SURPLUS = 5  # by which a run of the planned length passes the default goal
_STORE_BYTES = 190e6  # what default thinning allows the draws


@dataclass(frozen=True)
class Plan:
    """A model's defaults."""

    rungs: int = 16
    ladders: int = 16
    steps: int = 10_000
    burn_in_share: float = 0.5
    exchange_every: int = 10
    thin: int = 1
    tune_thin: bool = True  # raise `thin` as far as the size of the store requires
    chunk_draws: int = 0  # draws in a chunk of the store; 0 leaves that to the engine
    tune_ladder: bool = True
    tune_rungs: bool = False  # take their number from the barrier, unless the user gives it
    until_ess: float | None = None  # go on past `steps`, up to a point, until `Model.is_done`
    open_ended: bool = False  # the same, for a goal that is no number of effective samples
    one_pair: bool = False  # swap one random pair at an exchange, not all even or all odd pairs
    round_every: int = 0  # steps between rounds besides the tuning rounds; 0 for none
    ends_at_max_time: bool = False  # a run that reaches --max-time has finished, not stopped
    posterior: bool = False  # whether the last rung is a target, to be stored as `posterior`
    slow: bool = False  # exploring is Python: threads do not help, but a rank for each replica does


@dataclass(frozen=True)
class Options:
    """What a user may set on any run. None leaves the choice to the model."""

    out: str | os.PathLike[str] | None = None
    seed: int | None = None
    rungs: int | None = None
    ladders: int | None = None
    steps: int | None = None
    burn_in: int | None = None
    thin: int | None = None
    exchange_every: int | None = None
    betas: Sequence[float] | None = None
    until_ess: float | None = None
    threads: int | None = None
    device: str | None = None
    max_time: float | None = None
    checkpoint_every: float | None = None

    @classmethod
    def checked(cls, given: dict[str, Any]) -> "Options":
        names = [field.name for field in dataclasses.fields(cls)]
        for name in given.keys() - names:
            raise InputError(f"there is no option {name}. {suggestion(name, names)}")
        values = {name: value for name, value in given.items() if value is not None}
        for name in values.keys() & _RANGES:
            values[name] = whole_number(name, values[name], *_RANGES[name])
        for name in values.keys() & {"max_time", "checkpoint_every", "until_ess"}:
            values[name] = positive_number(name, values[name])
        if values.get("device", "cpu") not in DEVICES:
            raise InputError(f"--device must be cpu or cuda, not {values['device']!r}.")
        if "betas" in values:
            values["betas"] = _checked_betas(values["betas"], values.get("rungs"))
        return cls(**values)

    def refuse(self, names: Sequence[str], reason: str) -> None:
        """For a model to which some options mean nothing."""
        for name in names:
            if getattr(self, name) is not None:
                raise InputError(f"{flag(name)} has no meaning here: {reason}")


_RANGES = {
    "seed": (0, 2**128),
    "rungs": (1, MOST_RUNGS),
    "ladders": (1, MOST_REPLICAS),
    "steps": (1, MOST_STEPS),
    "burn_in": (0, MOST_STEPS),
    "thin": (1, MOST_STEPS),
    "exchange_every": (1, MOST_STEPS),
    "threads": (1, 4096),
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    number: Any = value if isinstance(value, numbers.Real) else math.nan
    if not (least <= number <= most and number % 1 == 0):
        raise InputError(
            f"{flag(name)} must be a whole number from {least} to {most:.8g}, not {value!r}."
        )
    return int(number)


def finite_number(name: str, value: Any) -> float:
    if not (isinstance(value, numbers.Real) and math.isfinite(value)):
        raise InputError(f"{flag(name)} must be a finite number, not {value!r}.")
    return float(value)


def positive_number(name: str, value: Any) -> float:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
        raise InputError(f"{flag(name)} must be a positive number, not {value!r}.")
    return float(value)


def _checked_betas(given: Any, rungs: int | None) -> tuple[float, ...]:
    try:
        betas = sorted(float(beta) for beta in given)
    except (TypeError, ValueError):
        raise InputError(f"--betas must be a list of numbers, not {given!r}.") from None
    for beta in betas:
        if not 0 <= beta < math.inf:
            raise InputError(f"--betas holds {beta}: each must be a finite number, 0 or more.")
    for below, above in itertools.pairwise(betas):
        if below == above:
            raise InputError(f"--betas holds {below} twice: each rung needs a beta of its own.")
    if not 0 < len(betas) <= MOST_RUNGS:
        raise InputError(f"--betas must hold from 1 to {MOST_RUNGS} numbers, not {len(betas)}.")
    if rungs not in (None, len(betas)):
        raise InputError(f"--betas gives {len(betas)} rungs but --rungs {rungs}. Drop --rungs.")
    return tuple(betas)


@dataclass(frozen=True)
class Settings:
    """All that decides a run's bits, besides the model."""

    seed: int
    rungs: int
    ladders: int
    steps: int
    burn_in: int
    thin: int
    exchange_every: int
    round_every: int
    betas: Sequence[float]  # before any tuning, which may change `rungs` too
    tune_ladder: bool
    one_pair: bool
    tune_rungs: bool = False
    tune_thin: bool = False
    until_ess: float | None = None  # with a goal, `steps` is only a limit
    open_ended: bool = False
    least_steps: int = 0
    time_limit: float | None = None  # seconds over all jobs, where reaching it finishes the run
    device: str = "cpu"  # of the latest job

    def draws_by(self, step: int) -> int:
        return max(step - self.burn_in, 0) // self.thin

    def require_last_beta_of_1(self, meaning: str) -> None:
        if self.betas[-1] != 1:
            raise InputError(f"the highest of --betas must be 1, {meaning}, not {self.betas[-1]}.")

    def thinned_for(self, bytes_per_draw: int, least_thin: int) -> "Settings":
        """With `thin`, unless the user gave it, such that the draws fit a store of the usual size."""
        if not self.tune_thin:
            return self
        kept = max(self.steps - self.burn_in, 1)
        most_draws = max(int(_STORE_BYTES / bytes_per_draw), 1)
        factor = -(-kept // (least_thin * most_draws))
        return dataclasses.replace(self, thin=min(least_thin * factor, kept))


def _length(options: Options, plan: Plan) -> dict[str, Any]:
    """The steps and the burn-in, and the goal that may end the run before its last step."""
    if options.until_ess and not plan.until_ess:
        raise InputError("--until-ess needs a model with a posterior. Use --steps for this one.")
    if not plan.until_ess or (options.steps and not options.until_ess):
        steps = options.steps or plan.steps
        burn_in = int(steps * plan.burn_in_share) if options.burn_in is None else options.burn_in
        if plan.open_ended and not options.steps:
            steps = max(steps, 2 * burn_in)
            return {
                "steps": _OPEN_END * steps,
                "burn_in": burn_in,
                "open_ended": True,
                "least_steps": steps,
            }
        return {"steps": steps, "burn_in": burn_in}
    burn_in = int(min(plan.steps, options.steps or plan.steps) * plan.burn_in_share)
    burn_in = burn_in if options.burn_in is None else options.burn_in
    kept, goal = int(plan.steps * (1 - plan.burn_in_share)), options.until_ess or plan.until_ess
    limit = burn_in + int(
        min(_PATIENCE * kept * max(goal / (_USUAL_SURPLUS * plan.until_ess), 1), MOST_STEPS)
    )
    least = burn_in + (kept // 4 if options.until_ess else kept)
    return {
        "steps": options.steps or limit,
        "burn_in": burn_in,
        "until_ess": goal,
        "least_steps": least,
    }


def _require_a_draw(steps: int, burn_in: int, thin: int | None) -> None:
    if burn_in >= steps:
        raise InputError(
            f"--burn-in {burn_in} leaves nothing of --steps {steps}, which includes it. "
            "Raise --steps or lower --burn-in."
        )
    if thin and thin > steps - burn_in:
        raise InputError(
            f"--thin {thin} keeps no draw of the {steps - burn_in} steps after burn-in. "
            "Lower --thin or raise --steps."
        )


def choose_settings(options: Options, plan: Plan, first_betas: Any) -> Settings:
    length = _length(options, plan)
    if not plan.ends_at_max_time:  # such a search may end at any step, and needs no draws
        _require_a_draw(length["steps"], length["burn_in"], options.thin)
    betas = options.betas or [float(beta) for beta in first_betas(options.rungs or plan.rungs)]
    ladders = options.ladders or plan.ladders
    if len(betas) * ladders > MOST_REPLICAS:
        raise InputError(
            f"{len(betas)} rungs of {ladders} ladders pass the limit of {MOST_REPLICAS} replicas. "
            "Lower --rungs or --ladders."
        )
    return Settings(
        seed=secrets.randbits(32) if options.seed is None else options.seed,
        rungs=len(betas),
        ladders=ladders,
        **length,
        thin=options.thin or plan.thin,
        exchange_every=options.exchange_every or plan.exchange_every,
        round_every=plan.round_every,
        betas=list(betas),
        tune_ladder=plan.tune_ladder and options.betas is None,
        one_pair=plan.one_pair,
        tune_rungs=plan.tune_rungs and options.betas is None and options.rungs is None,
        tune_thin=plan.tune_thin and options.thin is None,
        time_limit=options.max_time if plan.ends_at_max_time else None,
        device=options.device or "cpu",
    )

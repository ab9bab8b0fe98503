"""The errors that ptmpi explains in one message, with no traceback."""

import difflib
from collections.abc import Iterable, Sequence

MOST_LISTED = 12
EXIT_STOPPED = 75  # EX_TEMPFAIL: stopped early, and can be resumed
EXIT_INTERRUPTED = 130  # 128 + SIGINT


class PtmpiError(Exception):
    """A failure whose message names the cause and the remedy."""

    exit_status = 1
    allows_checkpoint = True  # whether a job that fails with it may commit the steps before it


class InputError(PtmpiError, ValueError):
    """A setting, model or file that cannot be used as given."""

    exit_status = 2


class StoreError(PtmpiError):
    """A store that is damaged or cannot be written."""

    allows_checkpoint = False


class StoppedError(PtmpiError):
    """A signal or --max-time cancelled work in progress."""

    exit_status = EXIT_STOPPED


class RunWarning(UserWarning):
    """A reason to doubt a run's result."""


def out_of_memory() -> PtmpiError:
    return PtmpiError(
        "the job ran out of memory. Lower --rungs or --ladders, spread it over more machines, or "
        "give it more. Any checkpoint is intact."
    )


def suggestion(name: str, names: Iterable[str]) -> str:
    names = sorted(names)
    close = difflib.get_close_matches(name, names, 1)
    return (
        f"Did you mean {close[0]}?"
        if close
        else f"There is: {', '.join(names) or 'nothing suitable'}."
    )


def listed(names: Sequence[str], separator: str = ", ") -> str:
    rest = len(names) - MOST_LISTED
    return separator.join([*names[:MOST_LISTED], *[f"and {rest:,} more"] * (rest > 0)])


def describe_error(error: BaseException) -> str:
    """The message of `error`, followed by its notes."""
    return " ".join([str(error), *getattr(error, "__notes__", ())])

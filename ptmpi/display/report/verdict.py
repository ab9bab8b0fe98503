"""Whether a run can be trusted, in a sentence, and the grounds."""

from typing import Any, NamedTuple

from ptmpi.display.tables import counted


class Verdict(NamedTuple):
    kind: str  # good, bad or unknown
    headline: str
    grounds: list[str]


def _checks_passed(result: dict[str, Any]) -> list[str]:
    checks = []
    if rows := [row for row in result.get("summary", {}).values() if row["r_hat"] and row["ess"]]:
        r_hat, ess = max(row["r_hat"] for row in rows), min(row["ess"] for row in rows)
        checks.append(f"R-hat is at most {r_hat:.3f}, with at least {ess:,.0f} effective samples.")
    if result.get("seen_once") is not None:
        checks.append(
            f"The last new orbit came at step {result['discovery']['step'][-1]:,} of "
            f"{result['run']['step']:,}, and {result['seen_once']:.1%} were seen only once."
        )
    return checks


def restarts(result: dict[str, Any]) -> bool:
    """Whether the run is a search that restarts its replicas, to which round trips mean nothing."""
    return bool(result.keys() & {"orbits", "assignment"})


def judge(result: dict[str, Any], built_in: bool) -> Verdict:
    run, swaps, warnings = result["run"], result["swaps"], result["warnings"]
    grounds = _checks_passed(result)
    if run["rungs"] > 1 and not restarts(result):
        grounds.append(
            f"{counted(run['ladders'], 'ladder')} made {counted(swaps['round_trips'], 'round trip')}."
        )
    if run["status"] != "finished":
        place = f"step {run['checkpoint_step']:,} of {run['steps']:,}"
        return Verdict("unknown", f"Not finished: this is the state at {place}", warnings + grounds)
    if warnings:
        return Verdict("bad", "Read the warnings before you use this run", warnings + grounds)
    if "assignment" in result or ("best" in result and "probability" not in result):
        return Verdict(
            "unknown", "The best that was found: nothing proves that there is no better", grounds
        )
    if not built_in:
        return Verdict(
            "unknown", "Finished, but this model checks no convergence: read the traces", grounds
        )
    return Verdict("good", "No sign of trouble", grounds)

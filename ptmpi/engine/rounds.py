"""Rounds: the model learns from all replicas and, while tuning, the rungs move."""

import dataclasses
from typing import Any

import numpy as np

from ptmpi.engine.convergence import add_default_summary
from ptmpi.engine.model import Arrays, Model, Round
from ptmpi.engine.sampler import Sampler


def hold_round(sampler: Sampler) -> None:
    world, model = sampler.world, sampler.model
    tuning = sampler.step in sampler.schedule.tuning_steps
    findings = _gather_findings(sampler, sampler.now(tuning))
    changed, betas, done = world.on_coordinator(_conclude, sampler, findings, tuning)
    sampler.memory.update(changed)
    if len(betas) != len(sampler.betas):
        sampler.regrid(betas)
    sampler.set_betas(betas)
    sampler.extend(model.steps_needed(sampler.memory))
    if done and _confirm_done(sampler):
        sampler.finish_here()
    now = sampler.now(tuning)
    world.together(
        sampler.block.each_part, lambda replicas, packs: model.begin_round(replicas, now)
    )


def result_so_far(sampler: Sampler) -> Any:
    """The model's result, on the coordinator. The run goes on as if it had not been asked."""
    now, model = sampler.now(), sampler.model
    fresh = not sampler.schedule.is_round(sampler.step)
    findings = _gather_findings(sampler, now) if fresh else {}
    now = _add_target_draws(sampler, now)

    def conclude() -> Any:
        memory = model.learn(sampler.memory, findings, now) if fresh else sampler.memory
        return add_default_summary(model.result(memory, now), now)

    return sampler.world.together(lambda: conclude() if sampler.world.is_coordinator else None)


def _add_target_draws(sampler: Sampler, now: Round) -> Round:
    draw_count = sampler.settings.draws_by(sampler.step)
    target_draws = sampler.draws.gather_target_draws(sampler.world, draw_count)
    return dataclasses.replace(now, target_draws=target_draws)


def _confirm_done(sampler: Sampler) -> bool:
    """Ask `is_done` again with the last rung's draws, which are too large to gather every round."""
    if not sampler.model.max_summary_quantities:
        return True
    now = _add_target_draws(sampler, sampler.now())
    return sampler.world.on_coordinator(sampler.model.is_done, sampler.memory, now)


def _conclude(sampler: Sampler, findings: Arrays, tuning: bool) -> tuple[Arrays, np.ndarray, bool]:
    """What has changed in the memory, the next betas, and whether the run's goal is met."""
    settings, model, now = sampler.settings, sampler.model, sampler.now(tuning)
    if tuning and settings.tune_ladder and settings.rungs > 2:
        now = dataclasses.replace(now, next_betas=model.tuned_betas(sampler.memory, findings, now))
    memory = model.learn(sampler.memory, findings, now)
    may_end = (settings.until_ess or settings.open_ended) and now.step >= max(
        settings.least_steps, settings.burn_in + settings.thin
    )
    done = bool(may_end and model.is_done(memory, now))
    if tuning or now.step == settings.burn_in:
        sampler.ledger.restart_counts()
    changed = {
        name: array for name, array in memory.items() if array is not sampler.memory.get(name)
    }
    return changed, now.next_betas, done


def _gather_findings(sampler: Sampler, now: Round) -> Arrays:
    """The model's survey of every cell as (rung, ladder, ...), on the coordinator.

    The digest of the cells that the survey marks `is_selected` is added as (selected cell, ...).
    """
    world, model = sampler.world, sampler.model
    parts = world.together(
        sampler.block.each_part, lambda replicas, packs: model.survey(replicas, now)
    )
    mine = {name: values[: sampler.layout.count] for name, values in _joined(parts).items()}
    everyone = _joined(world.gather(mine))
    digested = {}
    if type(model).digest is not Model.digest:
        selected = {name: values[everyone["is_selected"]] for name, values in everyone.items()}
        digested = _digested(sampler, world.broadcast(selected))
    grid = (sampler.settings.rungs, sampler.settings.ladders)
    # NumPy sums in memory order, which must not depend on how the parts were joined.
    findings = {
        name: np.ascontiguousarray(values).reshape(*grid, *values.shape[1:])
        for name, values in everyone.items()
    }
    return findings | {name: np.ascontiguousarray(values) for name, values in digested.items()}


def _digested(sampler: Sampler, findings: Arrays) -> Arrays:
    """Cells are dealt out like cards, since the work that they need differs from rung to rung."""
    world, block = sampler.world, sampler.block
    mine = {name: values[world.rank :: world.size] for name, values in findings.items()}

    def digest(thread: int) -> Arrays:
        hand = {name: values[thread :: block.threads] for name, values in mine.items()}
        return sampler.model.digest(hand, sampler.memory)

    return _undealt(world.gather(_undealt(world.together(block.each_thread, digest))))


def _joined(parts: list[Arrays]) -> Arrays:
    """Parts joined along their first axis. Ranks that own nothing send empty ones."""
    parts = [part for part in parts if part]
    return {
        name: np.concatenate([part[name] for part in parts]) for name in (parts[0] if parts else ())
    }


def _undealt(hands: list[Arrays]) -> Arrays:
    deck = _joined(hands)
    for seat, hand in enumerate(hands):
        for name, values in hand.items():
            deck[name][seat :: len(hands)] = values
    return deck

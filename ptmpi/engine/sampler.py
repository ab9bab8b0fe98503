"""The state of a run on one rank, and the steps that advance it."""

import dataclasses

import numpy as np

from ptmpi.engine.block import Block
from ptmpi.engine.devices import select_backend
from ptmpi.engine.draws import Draws, Shapes, bytes_per_replica, choose_chunk_draws, recorded
from ptmpi.engine.layout import Layout
from ptmpi.engine.model import Model, Round
from ptmpi.engine.replicas import Replicas, put_records, record_type, take_records
from ptmpi.engine.schedule import Schedule, next_multiple
from ptmpi.engine.settings import Settings
from ptmpi.engine.trading import Trader
from ptmpi.kernels.streams import REGRIDDED, REPLICAS
from ptmpi.parallel.world import World
from ptmpi.tempering.ladder import nearest_rungs
from ptmpi.tempering.swaps import SwapLedger, decide_swaps, weight_changes

_SILENT_EXCHANGES = 20  # ranks meet at least this often, in the model's usual intervals, to stop


class Sampler:
    def __init__(
        self, model: Model, settings: Settings, world: World, tile: int, threads: int
    ) -> None:
        self.model, self.settings, self.world = model, settings, world
        self.tile, self.threads = tile, threads
        self.step, self.reached_goal = 0, False
        self.memory = model.first_memory(settings)
        self.backend = select_backend(model, settings, self.memory, world.rank)
        self._lay_out(REPLICAS)
        if len(settings.betas) == settings.rungs:  # if not, a checkpoint is about to give them
            self.set_betas(np.array(settings.betas))

    def _lay_out(self, stream_family: int) -> None:
        settings, world = self.settings, self.world
        self.layout = Layout(settings.rungs, settings.ladders, self.tile, world.size, world.rank)
        seeds = settings.seed, stream_family
        self.block = Block(self.model, seeds, self.layout, self.memory, self.threads, self.backend)
        self._trader = Trader(world, self.layout, self.block.replicas)
        self._changes = np.zeros((self.layout.count, 2))
        self._reply = np.zeros(1 + settings.rungs * settings.ladders, np.int8)  # verdict, moves
        # Only the coordinator holds the whole grid.
        grid = (settings.rungs, settings.ladders) if world.is_coordinator else (1, 0)
        self.ledger = SwapLedger.new(settings.seed, *grid, stream_family)
        self._inbox = np.zeros((grid[0] * grid[1], 2))

    def set_betas(self, betas: np.ndarray) -> None:
        self.betas = betas
        self.block.set_betas(betas)

    def start(self) -> None:
        self.block.start(self.model)

    def plan_draws(self, shapes: Shapes, chunk_draws: int | None = None) -> None:
        """Without `chunk_draws`, choose it and the thinning for the grid as it is now."""
        settings, plan = self.settings, self.model.plan
        if chunk_draws is None:
            size = bytes_per_replica(shapes) * (settings.rungs + plan.posterior) * settings.ladders
            self.settings = settings = settings.thinned_for(size, plan.thin)
            draws = settings.draws_by(settings.steps)
            chunk_draws = plan.chunk_draws or choose_chunk_draws(size, draws)
        self.draws = Draws(
            self.layout,
            self.model.lanes,
            shapes,
            chunk_draws,
            plan.posterior,
            self.model.max_summary_quantities,
        )
        self.schedule = Schedule(settings, _SILENT_EXCHANGES * plan.exchange_every, chunk_draws)

    def regrid(self, betas: np.ndarray) -> None:
        """Change the number of rungs. Each new one starts from the states of the nearest old one."""
        world, ladders = self.world, self.settings.ladders
        moving = self.block.replicas.moving()
        kind = record_type(moving)
        parts = world.gather(take_records(moving, kind, np.arange(self.layout.count)))
        records = world.broadcast(np.concatenate(parts) if parts else np.empty(0))
        self.close()
        self.settings = dataclasses.replace(self.settings, rungs=len(betas))
        world.together(self._lay_out, REGRIDDED + 2 * self.step)
        lanes = np.arange(self.block.replicas.energy.size)
        rung, ladder = np.divmod(
            np.minimum(self.layout.first + lanes, self.layout.end - 1), ladders
        )
        sources = nearest_rungs(self.betas, betas)[rung] * ladders + ladder
        put_records(self.block.replicas.moving(), kind, lanes, records[sources])
        self.plan_draws(self.draws.shapes)

    def close(self) -> None:
        self.block.close()

    def explore(self, until: int) -> None:
        """Advance to step `until`, keeping the draws that fall due, and weigh the states."""
        begun, self.step = self.step, until
        self.reached_goal = any(self.block.each_part(self._explore_part, begun, until))
        if self._exchange_is_due() and self.layout.count:
            log_weights = self.block.compute_log_weights(self.model)
            weight_changes(log_weights.reshape(3, -1), self._changes)

    def _explore_part(self, replicas: Replicas, packs: slice, step: int, until: int) -> bool:
        settings, reached_goal = self.settings, False
        while step < until:
            draw_step = next_multiple(step, settings.thin, settings.burn_in)
            reached = min(draw_step, until)
            reached_goal |= self.model.explore(replicas, reached - step) is True
            step = reached
            if step == draw_step:
                self.draws.keep(settings.draws_by(step) - 1, packs, recorded(self.model, replicas))
        return reached_goal

    def finish_here(self) -> None:
        self.settings = dataclasses.replace(self.settings, steps=self.step)

    def extend(self, steps: int) -> None:
        if steps > self.settings.steps:
            self.settings = self.schedule.settings = dataclasses.replace(self.settings, steps=steps)

    def _exchange_is_due(self) -> bool:
        return self.step % self.settings.exchange_every == 0

    def send_weights(self, flags: int) -> int:
        """Returns all ranks' flags, on the coordinator."""
        return self.world.collect(self._changes, self._inbox, self.layout.bounds, flags)

    def decide_swaps(self, verdict: int) -> int:
        """Returns the coordinator's verdict, on every rank."""
        settings = self.settings
        if self.world.is_coordinator:
            self._reply[0] = verdict
            if self._exchange_is_due():
                grid = (settings.rungs, settings.ladders)
                changes, moves = self._inbox.reshape(*grid, 2), self._reply[1:].reshape(grid)
                decide_swaps(
                    self.ledger,
                    changes,
                    self.step // settings.exchange_every,
                    settings.one_pair,
                    moves,
                )
        self.world.announce(self._reply)
        return int(self._reply[0])

    def trade_states(self) -> None:
        if self._exchange_is_due():
            self._trader.trade(self._reply[1:])

    def now(self, tuning: bool = False) -> Round:
        return Round(self.settings, self.step, self.betas, tuning, self.betas, self.ledger)

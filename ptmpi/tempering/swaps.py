"""Deciding swaps between neighbouring rungs, and counting what they achieve."""

import math
from typing import Any, NamedTuple

import numpy as np

from ptmpi.kernels.compiler import kernel
from ptmpi.kernels.streams import REPLICAS, WORDS, seed_streams, uniform_in
from ptmpi.tempering.evidence import UNDERFLOW, add_stones

DOWN, UP = 0, 1  # a replica's change in log weight on the rung below and on the rung above
_UNSEEN, _RISING, _FALLING = 0, 1, 2
_WALKERS, _WALK_LENGTH = 3, 2048


class SwapLedger(NamedTuple):
    """All that the coordinator remembers. Pair i joins rungs i and i + 1."""

    streams: np.ndarray  # (ladder, word)
    heading: np.ndarray  # (rung, ladder): where the state now there is on its round trip
    walks: np.ndarray  # (exchange, walker): the rungs of a few states of ladder 0, round and round
    exchanges: np.ndarray  # (1,): exchanges counted in the sums below
    rejection: np.ndarray  # (pair,): sum of rejection probabilities, tried or not
    hopeless: np.ndarray  # (pair,): how many of those were certain, at any spacing, for zero weight
    stones: np.ndarray  # (pair, ladder, 2): a peak, and the sum of weight ratios over exp(peak)
    overshoots: np.ndarray  # (pair, ladder): sum of the upper rung's shares above the cap
    tried: np.ndarray  # (pair,)
    accepted: np.ndarray  # (pair,)
    round_trips: np.ndarray  # (ladder,)

    @classmethod
    def new(cls, seed: int, rungs: int, ladders: int, family: int = REPLICAS) -> "SwapLedger":
        return cls(
            seed_streams(seed, family + 1, 0, ladders),
            np.full((rungs, ladders), _UNSEEN, np.int8),
            _new_walks(rungs),
            np.zeros(1, np.int64),
            np.zeros(rungs - 1),
            np.zeros(rungs - 1),
            np.zeros((rungs - 1, ladders, 2)),
            np.zeros((rungs - 1, ladders)),
            np.zeros(rungs - 1, np.int64),
            np.zeros(rungs - 1, np.int64),
            np.zeros(ladders, np.int64),
        )

    def restart_counts(self) -> None:
        self.walks[0] = self.walks[self.exchanges[0] % _WALK_LENGTH]
        for counts in self[3:]:
            counts[:] = 0

    def recent_walks(self) -> np.ndarray:
        """(exchange, walker), oldest first."""
        end = self.exchanges[0] + 1
        return self.walks[np.arange(max(end - _WALK_LENGTH, 0), end) % _WALK_LENGTH]

    def rejection_rates(self) -> np.ndarray:
        """Each pair's mean chance of rejection, among the swaps that closer rungs could save."""
        swaps = self.exchanges[0] * len(self.streams) - self.hopeless
        return np.asarray(np.maximum(self.rejection - self.hopeless, 0) / np.maximum(swaps, 1))

    def swap_rates(self) -> np.ndarray:
        """Accepted over tried swaps of each pair; NaN for a pair not yet tried."""
        with np.errstate(invalid="ignore"):
            return np.asarray(self.accepted / self.tried)


def _new_walks(rungs: int) -> np.ndarray:
    return np.tile(np.linspace(0, rungs - 1, _WALKERS).round().astype(np.int32), (_WALK_LENGTH, 1))


@kernel
def decide_swaps(
    ledger: SwapLedger, changes: Any, exchange: int, one_pair: bool, moves: Any
) -> None:
    """Fill `moves` (rung, ladder) with -1, 0 or 1: the way each state goes.

    `changes` is (rung, ladder, DOWN or UP). Even and odd pairs are tried at even and odd
    exchanges, or with `one_pair` each ladder tries a single pair at random.
    """
    rungs, ladders = moves.shape
    heading, streams = ledger.heading, ledger.streams.reshape(ladders, WORDS, 1)
    chosen = np.empty(ladders, np.int64)
    ledger.exchanges[0] += 1
    for ladder in range(ladders):
        chosen[ladder] = int(uniform_in(streams, ladder, 0) * (rungs - 1)) if one_pair else -1
        moves[0, ladder] = 0
    for pair in range(rungs - 1):
        due = not one_pair and (pair + exchange) % 2 == 0
        rejection, tried, accepted = 0.0, 0, 0
        ups, downs = changes[pair, :, UP], changes[pair + 1, :, DOWN]
        add_stones(ledger.stones, ledger.overshoots, pair, ups, downs)
        for ladder in range(ladders):
            gain = ups[ladder] + downs[ladder]
            chance = 1.0 if gain >= 0.0 else math.exp(gain) if gain > UNDERFLOW else 0.0
            rejection += 1.0 - chance
            ledger.hopeless[pair] += gain == -np.inf
            moves[pair + 1, ladder] = 0
            if due or chosen[ladder] == pair:
                tried += 1
                if uniform_in(streams, ladder, 0) < chance:
                    accepted += 1
                    moves[pair, ladder], moves[pair + 1, ladder] = 1, -1
                    below = heading[pair, ladder]
                    heading[pair, ladder] = heading[pair + 1, ladder]
                    heading[pair + 1, ladder] = below
        ledger.rejection[pair] += rejection
        ledger.tried[pair] += tried
        ledger.accepted[pair] += accepted
    for walker in range(_WALKERS):
        rung = ledger.walks[(ledger.exchanges[0] - 1) % _WALK_LENGTH, walker]
        ledger.walks[ledger.exchanges[0] % _WALK_LENGTH, walker] = rung + moves[rung, 0]
    for ladder in range(ladders if rungs > 1 else 0):
        ledger.round_trips[ladder] += heading[0, ladder] == _FALLING
        heading[0, ladder] = _RISING
        if heading[rungs - 1, ladder] == _RISING:
            heading[rungs - 1, ladder] = _FALLING


@kernel
def weight_changes(log_weights: Any, changes: Any) -> None:
    """Fill `changes` (replica, 2) from log weights (below, own or above; replica)."""
    for replica in range(len(changes)):
        own = log_weights[1, replica]
        for side in (DOWN, UP):
            other = log_weights[2 * side, replica]
            # A state of zero weight on both rungs has no preference between them.
            changes[replica, side] = 0.0 if other == own else other - own

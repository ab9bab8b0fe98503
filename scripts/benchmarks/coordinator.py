"""The coordinator's work for one exchange, with one rung of 32 ladders a rank. No network time."""

import numpy as np

from benchmarks.tools import show, timed
from ptmpi.tempering.swaps import SwapLedger, decide_swaps

LADDERS = 32


def run(reference):
    rows = []
    for ranks in (100, 1000, 10_000):
        ledger, moves = SwapLedger.new(0, ranks, LADDERS), np.empty((ranks, LADDERS), np.int8)
        inboxes = np.random.default_rng(0).normal(-0.3, 1, (20, ranks, LADDERS, 2))
        seconds = np.median(
            [
                timed(decide_swaps, ledger, inbox, n, False, moves)[0]
                for n, inbox in enumerate(inboxes)
            ]
        )
        rows.append(
            [
                ranks,
                f"{seconds * 1e3:.3f}",
                f"{seconds / moves.size * 1e9:.1f}",
                f"{inboxes[0].nbytes / 1e3:,.0f}",
            ]
        )
    show(["ranks", "ms an exchange", "ns a replica", "kB received"], rows)

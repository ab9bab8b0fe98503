"""A model with its own state type and move: permutations, weighted by how far items have moved.

python examples/own_moves.py
"""

import itertools

import numpy as np

import ptmpi

SIZE = 6


class Permutations(ptmpi.Model):
    state_size, state_dtype = SIZE, np.int8
    plan = ptmpi.Plan(rungs=6, ladders=16, steps=3000, exchange_every=2, posterior=True)

    def start(self, replicas):
        replicas.state[:] = np.arange(SIZE)[:, None]
        self.evaluate(replicas)

    def evaluate(self, replicas):
        replicas.energy[:] = np.abs(replicas.state - np.arange(SIZE)[:, None]).sum(axis=1)

    def explore(self, replicas, steps):
        """Swap two items. With one lane a pack, `state[:, :, 0]` has a row for each replica."""
        rows, each = replicas.state[:, :, 0], np.arange(len(replicas.state))
        for _ in range(steps):
            i, j = ((replicas.uniform()[:, 0] * SIZE).astype(int) for _ in range(2))
            a, b = rows[each, i], rows[each, j]
            rise = abs(a - j) + abs(b - i) - abs(a - i) - abs(b - j)
            accept = np.log(replicas.uniform()[:, 0]) < -replicas.beta[:, 0] * rise
            rows[each, i], rows[each, j] = np.where(accept, b, a), np.where(accept, a, b)
        self.evaluate(replicas)


EVERY = np.array(list(itertools.permutations(range(SIZE))))
WEIGHTS = np.exp(-np.abs(EVERY - np.arange(SIZE)).sum(axis=1))


def exact_draws(generator, count):
    return generator.choice(EVERY, count, p=WEIGHTS / WEIGHTS.sum())


if __name__ == "__main__":
    ptmpi.testing.check_kernel(Permutations(), exact_draws)
    print(ptmpi.sample(Permutations(), seed=1))
    print(f"The exact log evidence is {np.log(WEIGHTS.mean()):.4f}.")

"""Small models with exact answers."""

import ctypes
import dataclasses
import os
import time
from pathlib import Path

import numba
import numpy as np
from scipy import stats

from ptmpi.engine.metropolis_model import MetropolisModel
from ptmpi.engine.settings import Plan
from ptmpi.kernels.box_walk import BoxWalk, box_walk
from ptmpi.kernels.compiler import kernel
from ptmpi.kernels.metropolis import bind_energy, bind_move

LOW, HIGH = np.array([-1.0, -3.0]), np.array([4.0, 2.0])


@kernel
def _bowl(stiffness, proposal, log_ratio, energies):
    for pack in range(len(proposal)):
        for lane in range(proposal.shape[2]):
            x, y = proposal[pack, 0, lane], proposal[pack, 1, lane]
            energies[pack, lane] = stiffness * (x * x + y * y) / 2


class Bowl(MetropolisModel):
    """A standard normal cut off by a box."""

    state_size = 2
    plan = Plan(rungs=5, ladders=48, steps=2000, exchange_every=3, posterior=True)

    def __init__(self, move=box_walk, stiffness=1.0):
        box = BoxWalk(LOW, HIGH, 0.5, 0.05)
        self.move, self.fresh = bind_move(move, box), bind_move(box_walk, box)
        self.energy, self.stiffness = bind_energy(_bowl, stiffness), stiffness

    def start(self, replicas):
        self.start_from(self.fresh, replicas)

    def record(self, replicas):
        return {"x": replicas.state[:, 0], "both": replicas.state}

    def identity(self):
        return repr(self.stiffness)


def bowl_marginal(beta):
    width = 1 / np.sqrt(max(beta, 1e-8))
    return stats.truncnorm(LOW / width, HIGH / width, scale=width)


def bowl_draws(beta):
    return lambda generator, n: bowl_marginal(beta).rvs((n, 2), random_state=generator)


class Failing(Bowl):
    """Raises on the highest rung, after `calls` calls; with `stall` the other ranks hang."""

    def __init__(self, calls, stall=False):
        super().__init__()
        self.calls, self.stall = calls, stall

    def explore(self, replicas, steps):
        self.calls -= 1
        if self.calls < 0 and (replicas.beta == 1).any():
            raise ZeroDivisionError("a fault in the model")
        if self.calls < 0 and self.stall:
            time.sleep(200)
        super().explore(replicas, steps)


class Signalling(Bowl):
    """Sends its own process a signal at the given call."""

    def __init__(self, calls, number):
        super().__init__()
        self.calls, self.number = calls, number

    def explore(self, replicas, steps):
        self.calls -= 1
        if self.calls == 0:
            os.kill(os.getpid(), self.number)
        super().explore(replicas, steps)


class Faulty(Bowl):
    """Calls `action` on the rank with the highest rung, at the given call of `method`."""

    def __init__(self, method, call_count, action, is_python=False):
        super().__init__()
        self.method, self.call_count, self.action = method, call_count, action
        self.plan = dataclasses.replace(self.plan, slow=is_python)

    def _count_call(self, method, replicas):
        if method == self.method and (replicas.beta == 1).any():
            self.call_count -= 1
            if self.call_count == 0:
                self.action()

    def start(self, replicas):
        self._count_call("start", replicas)
        super().start(replicas)

    def explore(self, replicas, steps):
        super().explore(replicas, steps)
        self._count_call("explore", replicas)

    def survey(self, replicas, now):
        self._count_call("survey", replicas)
        return {}


@kernel
def _spin_while_set(flag):
    while flag[0]:
        _usleep(1000)


_usleep = numba.types.ExternalFunction("usleep", numba.intc(numba.intc))


def hang_in_compiled_code():
    _spin_while_set(np.zeros(1))
    Path("hanging").touch()
    _spin_while_set(np.ones(1))


def hang_in_python():
    Path("hanging").touch()
    time.sleep(600)


def hang_holding_gil():
    Path("hanging").touch()
    while True:  # the mutex is not recursive, so the second call never returns
        ctypes.PyDLL(None).pthread_mutex_lock(_MUTEX)


_MUTEX = ctypes.create_string_buffer(64)

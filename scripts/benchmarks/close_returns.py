"""The usual way to find Lorenz orbits, in plain Numba: close returns, then Newton's method."""

import time

import numba
import numpy as np

ORDER, STEP = 12, 0.02  # of the Taylor series, which gives periods to about 1e-10


@numba.njit(fastmath=True, inline="always")
def taylor_step(c, columns, h):
    """c[0, 0] is the point and c[0, 1:columns] are tangent vectors."""
    for k in range(ORDER):
        for v in range(columns):
            xz = xy = 0.0
            for i in range(k + 1):
                xz += c[i, 0, 0] * c[k - i, v, 2]
                xy += c[i, 0, 0] * c[k - i, v, 1]
                if v:
                    xz += c[i, v, 0] * c[k - i, 0, 2]
                    xy += c[i, v, 0] * c[k - i, 0, 1]
            x, y, z, unit = c[k, v, 0], c[k, v, 1], c[k, v, 2], 1 / (k + 1)
            c[k + 1, v, 0], c[k + 1, v, 1] = 10 * (y - x) * unit, (28 * x - y - xz) * unit
            c[k + 1, v, 2] = (xy - 8 / 3 * z) * unit
    for v in range(columns):
        for axis in range(3):
            total = c[ORDER, v, axis]
            for k in range(ORDER - 1, -1, -1):
                total = total * h + c[k, v, axis]
            c[0, v, axis] = total


@numba.njit
def newton(c, x, y, period):
    """The period of the orbit near (x, y, 27), or 0."""
    system = np.empty((3, 3))
    for _ in range(10):
        c[0] = np.array([[x, y, 27], [1.0, 0, 0], [0, 1.0, 0]])
        steps = int(period / STEP) + 1
        for _ in range(steps):
            taylor_step(c, 3, period / steps)
        a, b, z = c[0, 0, 0], c[0, 0, 1], c[0, 0, 2]
        system[:, 0], system[:, 1] = c[0, 1], c[0, 2]
        system[0, 0], system[1, 1] = system[0, 0] - 1, system[1, 1] - 1
        system[0, 2], system[1, 2], system[2, 2] = 10 * (b - a), (28 - z) * a - b, a * b - 8 / 3 * z
        move = np.linalg.solve(system, np.array([x - a, y - b, 27 - z]))
        x, y, period, size = x + move[0], y + move[1], period + move[2], np.abs(move).max()
        if not (size < 3 and period > 1):
            break
        if size < 1e-7:
            return period if abs(abs(x) - 72**0.5) > 0.01 else 0.0
    return 0.0


@numba.njit
def polished_returns(point, crossings, max_period, radius):
    """Periods of the orbits that the next `crossings` lead to. Moves `point` on."""
    walker, work = np.zeros((ORDER + 1, 3, 3)), np.zeros((ORDER + 1, 3, 3))
    marks, periods, count, now = np.empty((crossings, 3)), [0.0], 0, 0.0
    walker[0, 0] = point
    while count < crossings:
        x, y, z = walker[0, 0, 0], walker[0, 0, 1], walker[0, 0, 2]
        taylor_step(walker, 1, STEP)
        now += STEP
        if not z < 27 <= walker[0, 0, 2]:
            continue
        share = (27 - z) / (walker[0, 0, 2] - z)
        marks[count] = (
            x + share * (walker[0, 0, 0] - x),
            y + share * (walker[0, 0, 1] - y),
            now + (share - 1) * STEP,
        )
        for earlier in range(count - 1, -1, -1):
            x, y, period = marks[earlier, 0], marks[earlier, 1], marks[count, 2] - marks[earlier, 2]
            if period > max_period + 0.1:
                break
            if np.hypot(marks[count, 0] - x, marks[count, 1] - y) < radius:
                periods.append(newton(work, x, y, period))
        count += 1
    point[:] = walker[0, 0]
    return np.array(periods)


def close_returns(periods, max_period, radius, deadline):
    """How many of the known `periods` are met by the deadline. Mirror images come free."""
    known, point = np.sort(periods), np.array([1.0, 1.0, 20.0])
    met = np.zeros(len(known), bool)
    while not met.all() and time.perf_counter() < deadline:
        found = polished_returns(point, 1000, max_period, radius)
        met |= (np.abs(known[:, None] - found[found > 0]) < 1e-8).any(axis=1)
    return int(met.sum())

"""Members of continuous families, with all that following a family asks of each."""

from typing import NamedTuple

import numpy as np

from ptmpi.apps.orbits import stability
from ptmpi.apps.orbits.polisher import Orbits, Polisher
from ptmpi.apps.orbits.signatures import signatures

_SINGULAR = 1e-6  # of the largest singular value; differences leave errors near 1e-9
_MOST_BLOCKS, _MOST_STRETCH = 12, 100.0  # into which an orbit is cut; in one, if that can be
_BEYOND_THE_BOX = 0.08  # a family is followed past the last member that a search could meet


class Member(NamedTuple):
    nodes: np.ndarray  # (row, node)
    period: float
    signature: np.ndarray
    multipliers: np.ndarray
    trace: float  # of the multipliers that tell
    growth: float
    excess: float  # by which the period or a varied parameter lies past its limit
    near_the_box: bool
    freedom: int  # in how many ways the first node and the period can change and still close
    way: np.ndarray  # the freest of them
    stride: float = 0.0  # the length of the chord that led here
    astray: bool = False
    superstable: bool = False


def members_of(polisher: Polisher, orbits: Orbits, to_follow: bool = True) -> list[Member]:
    space, (nodes, periods) = polisher.space, orbits
    jacobians = polisher.jacobians(orbits)
    multipliers = polisher.multipliers(jacobians)
    telling = stability.telling(multipliers, int(not space.step))
    past_ends = np.abs(space.unit_box(nodes[:, 0])[polisher.system.size :] - 0.5) - 0.5
    too_long = -1 if space.step else periods / polisher.max_period - 1
    freedom, ways = np.zeros(len(periods), int), np.zeros((len(periods), 0))
    if to_follow:
        freedom, ways = _free_directions(polisher, orbits, jacobians)
    columns = (
        nodes.transpose(2, 0, 1).copy(),
        periods.tolist(),
        signatures(polisher, orbits),
        multipliers,
        telling.sum(axis=1).real.tolist(),
        stability.growth(telling, 0).tolist(),
        np.maximum(past_ends.max(axis=0, initial=-1), too_long).tolist(),
        polisher.meet_the_box(nodes, _BEYOND_THE_BOX).tolist(),
        freedom.tolist(),
        ways,
    )
    return list(map(Member, *columns))


def joined(members: list[Member]) -> Orbits:
    nodes = np.array([member.nodes for member in members])
    return Orbits(nodes.transpose(1, 2, 0), np.array([member.period for member in members]))


def _free_directions(
    polisher: Polisher, orbits: Orbits, jacobians: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    space, (count, segments, size, _) = polisher.space, jacobians.shape
    # With the period as a last coordinate, which a segment keeps.
    steps, phase = np.zeros((count, segments, size + 1, size + 1)), np.zeros((count, size + 1))
    steps[..., :size, :size] = jacobians
    steps[..., size, size] = 1
    phase[:, size] = bool(space.step)
    if not space.step:
        starts = orbits.nodes[:, :: orbits.nodes.shape[1] // segments]
        slopes = polisher.fine.velocity(starts).T / space.scales
        steps[..., :size, size] = (
            np.roll(slopes, -1, axis=1) * (orbits.periods / segments)[:, None, None]
        )
        phase[:, :size] = slopes[:, 0] / np.linalg.norm(slopes[:, 0], axis=1, keepdims=True)
    freedom, ways, left = np.empty(count, int), np.empty((count, size + 1)), np.arange(count)
    steps[~np.isfinite(steps)] = 0
    while len(left):
        # Neighbouring steps are multiplied out for as long as that hides no direction.
        longer, pairs = steps[:, ::2].copy(), steps.shape[1] // 2
        longer[:, :pairs] = steps[:, 1::2] @ longer[:, :pairs]
        if steps.shape[1] <= _MOST_BLOCKS:
            done = (np.abs(longer[..., :-1]).max(axis=(1, 2, 3)) > _MOST_STRETCH) | (not pairs)
            if done.any():
                freedom[left[done]], ways[left[done]] = _null_space(
                    steps[done], phase[left[done]], polisher.system.size
                )
                left, longer = left[~done], longer[~done]
        steps = longer
    return freedom, ways


def _null_space(blocks: np.ndarray, phase: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the equations that join each block to the next: its dimension, and one direction.

    The unknowns are each block's `size` coordinates, and once any varied parameters and the period.
    """
    count, shared = blocks.shape[1], blocks.shape[2] - size
    joints, kept = count * size, [*range(size), *range(-shared, 0)]
    system = np.zeros((len(blocks), joints + 1, joints + shared))
    system[:, :-1, :joints] = -np.roll(np.eye(joints), size, axis=1)
    system[:, :-1, joints:] = blocks[..., :size, size:].reshape(len(blocks), joints, shared)
    system[:, -1, kept] = phase
    for i in range(count):
        here = slice(i * size, (i + 1) * size)
        system[:, here, here] += blocks[:, i, :size, :size]
    system[..., joints:-1] /= np.sqrt(count)  # a parameter weighs as much as a coordinate
    _, values, ways = np.linalg.svd(system)
    ways[..., joints:-1] /= np.sqrt(count)
    return (values < _SINGULAR * values[:, :1]).sum(axis=1) + shared - 1, ways[:, -1, kept]

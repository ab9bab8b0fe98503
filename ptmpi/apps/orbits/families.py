"""The continuous families found so far, each once.

A conserved quantity makes them, and so does a varied parameter, whose families are the branches of
the bifurcation diagram. One of one dimension is followed and kept as a chain of members. Wider
ones keep the members that the search met, and are told apart only by dimension and turns.
"""

import numpy as np

from ptmpi.apps.orbits.catalogue import UNKNOWN, appended, as_pairs
from ptmpi.apps.orbits.continuation import follow
from ptmpi.apps.orbits.landmarks import Landmarks
from ptmpi.apps.orbits.members import Member, members_of
from ptmpi.apps.orbits.polisher import Orbits, Polisher
from ptmpi.apps.orbits.signatures import SAME_FAMILY, chord_distances, signature_size, signatures
from ptmpi.apps.orbits.space import Space
from ptmpi.engine.model import Arrays

MOST_FAMILIES = 500
_WAVES_A_ROUND, _EXAMINED_A_ROUND = 20, 200
_WIDEST_WAVE, _NUMBERS_A_WAVE = 64, 20_000  # seeds followed at once, and the numbers in their nodes
_SAME_PLACE, _APART = 0.02, 0.05  # in a signature
_MOST_LOOSE_MEMBERS = 50_000
_NEAR_ONE = 1e-2  # a repeated multiplier is only good to half the digits
# Of the scales: a slow spiral round an equilibrium closes too well below it.
_SMALLEST_MEMBER = 1e-3
_SHARED = 0.3  # of a chain's members: with more on a known family, it is more of that family
_NEIGHBOURS = 12


def no_families(polisher: Polisher) -> Arrays:
    """Part of the run's memory: a row for each family, and for each member."""
    whole = ("dimension", "turns", "found_at", "sightings")
    return {
        **{f"family_{name}": np.zeros(0, np.int64) for name in whole},
        "member_family": np.zeros(0, np.int64),
        "member_linked": np.zeros(0, bool),  # by a chord, to the next
        "member_superstable": np.zeros(0, bool),
        "member_point": np.zeros((0, len(polisher.space.low))),
        "member_period": np.zeros(0),
        "member_multipliers": np.zeros((0, polisher.system.size, 2)),
        "member_signature": np.zeros((0, signature_size(polisher))),
    }


def seeds(memory: Arrays) -> np.ndarray:
    """A member from the middle of each family."""
    owners = memory["member_family"]
    counts = np.bincount(owners)
    return np.asarray(np.argsort(owners, kind="stable")[counts.cumsum() - (counts + 1) // 2])


def identify(memory: Arrays, found: np.ndarray, first_member: int = 0) -> np.ndarray:
    """The followed family that each signature lies on, or UNKNOWN."""
    chords = first_member + np.flatnonzero(memory["member_linked"][first_member:])
    families, asked = np.full(len(found), UNKNOWN), np.flatnonzero(np.isfinite(found).all(axis=1))
    if not (len(chords) and len(asked)):
        return families
    from scipy.spatial import KDTree  # slow to import, and isolated orbits do not need it

    starts, ends = memory["member_signature"][chords], memory["member_signature"][chords + 1]
    tree = KDTree((starts + ends) / 2, balanced_tree=False)
    near = tree.query(found[asked], range(1, min(_NEIGHBOURS, len(chords)) + 1))[1]
    distances = chord_distances(found[asked, None], starts[near], ends[near])
    best = chords[near[np.arange(len(asked)), distances.argmin(axis=1)]]
    families[asked] = np.where(
        distances.min(axis=1) < SAME_FAMILY, memory["member_family"][best], UNKNOWN
    )
    return families


def with_families(
    memory: Arrays,
    polisher: Polisher,
    found: tuple[Orbits, Landmarks],
    multipliers: np.ndarray,
    step: int,
) -> tuple[Arrays, np.ndarray]:
    """The memory with the families of the `found` orbits, and which of those are isolated instead."""
    (orbits, marks), continuous, varied = found, not polisher.space.step, polisher.varied
    most_ways = (
        (np.abs(multipliers - 1) < _NEAR_ONE).sum(axis=1).clip(continuous) - continuous + varied
    )
    isolated = most_ways == 0
    waiting = ~isolated & ((polisher.extents(orbits.nodes) > _SMALLEST_MEMBER) | (not continuous))
    waiting &= np.isfinite(multipliers).all(axis=1)
    if not waiting.any():
        return memory, isolated
    turns = np.bincount(marks.orbit) * (varied > 0 or not continuous)
    dimensions, marked = np.where(waiting & (varied > 1), varied, 0), signatures(polisher, orbits)
    waiting &= (varied <= 1) & (identify(memory, marked) == UNKNOWN)
    examined = 0
    for _ in range(_WAVES_A_ROUND):
        room = MOST_FAMILIES - len(memory["family_dimension"])
        if not waiting.any() or room <= 0 or examined >= _EXAMINED_A_ROUND:
            break
        most = min(room, _WIDEST_WAVE, _NUMBERS_A_WAVE // orbits.nodes[..., 0].size + 1)
        wave = np.flatnonzero(waiting)[_wave(marked[waiting], turns[waiting], most)]
        starts, known = members_of(polisher, orbits.only(wave)), len(memory["member_family"])
        dimensions[wave] = np.minimum([start.freedom for start in starts], most_ways[wave])
        single = np.flatnonzero(dimensions[wave] == 1)
        chains = follow(polisher, [starts[i] for i in single])
        memory = _with_chains(memory, polisher.space, marked[wave[single]], chains, step)
        stuck = wave[single[np.array([len(chain) == 1 for chain in chains], bool)]]
        isolated[stuck] = polisher.meet_the_box(orbits.nodes[..., stuck]) & (not varied)
        isolated[wave[dimensions[wave] == 0]] = not varied
        waiting[wave], examined = False, examined + len(wave)
        waiting[waiting] = identify(memory, marked[waiting], known) == UNKNOWN
    for kind in sorted(set(zip(dimensions[dimensions > 1], turns[dimensions > 1], strict=True))):
        chosen = np.flatnonzero((dimensions == kind[0]) & (turns == kind[1]))
        memory = _with_loose_members(memory, polisher, orbits.only(chosen), kind, step)
    return memory, isolated


def _wave(marked: np.ndarray, turns: np.ndarray, most: int) -> np.ndarray:
    """The places of some signatures that probably lie on different families, shortest orbits first.

    Of those with as many turns, they are some that lie apart at about the commonest parameter.
    """
    chosen: list[int] = []
    for count in np.unique(turns):
        left = np.flatnonzero(turns == count)
        places = np.rint(marked[left, -1] / _SAME_PLACE)
        values, counts = np.unique(places, return_counts=True)
        left = left[places == values[counts.argmax()]]
        while len(left) and len(chosen) < most:
            chosen.append(left[0])
            left = left[1:][np.linalg.norm(marked[left[1:]] - marked[left[0]], axis=1) > _APART]
    return np.array(chosen)


def _with_chains(
    memory: Arrays, space: Space, marked: np.ndarray, chains: list[list[Member]], step: int
) -> Arrays:
    """A chain is dropped if its seed, whose signature is `marked`, lies on an earlier one."""
    wanted, known = np.array([len(chain) > 1 for chain in chains]), len(memory["member_family"])
    if not wanted.any():
        return memory
    # The older members are searched once for all, since indexing them costs more than the search.
    older = identify(memory, np.array([member.signature for chain in chains for member in chain]))
    cuts = np.cumsum([len(chain) for chain in chains])
    for place, (chain, owners) in enumerate(zip(chains, np.split(older, cuts[:-1]), strict=True)):
        if not wanted[place]:
            continue
        rows = _rows(space, chain)
        line = rows["member_signature"]
        wanted &= chord_distances(marked[:, None], line[:-1], line[1:]).min(axis=1) >= SAME_FAMILY
        owners = np.where(owners == UNKNOWN, identify(memory, line, known), owners)
        votes = np.bincount(owners[owners != UNKNOWN], minlength=1)
        family = int(votes.argmax())
        if votes[family] <= _SHARED * len(chain):
            family, memory = len(memory["family_dimension"]), _with_family(memory, (1, 0), step)
        rows["member_family"][:], rows["member_linked"][:-1] = family, True
        memory = appended(memory, rows)
    return memory


def _with_loose_members(
    memory: Arrays, polisher: Polisher, orbits: Orbits, kind: tuple[int, int], step: int
) -> Arrays:
    kinds = list(zip(memory["family_dimension"], memory["family_turns"], strict=True))
    if kind not in kinds:
        kinds, memory = [*kinds, kind], _with_family(memory, kind, step)
    elif len(memory["member_family"]) > _MOST_LOOSE_MEMBERS:
        return memory
    rows = _rows(polisher.space, members_of(polisher, orbits, to_follow=False))
    sightings = memory["family_sightings"].copy()
    rows["member_family"][:] = kinds.index(kind)
    sightings[kinds.index(kind)] += len(orbits.periods)
    return appended(memory, rows) | {"family_sightings": sightings}


def _with_family(memory: Arrays, kind: tuple[int, int], step: int) -> Arrays:
    row = {"dimension": kind[0], "turns": kind[1], "found_at": step, "sightings": 1}
    return appended(memory, {f"family_{name}": np.array([value]) for name, value in row.items()})


def _rows(space: Space, members: list[Member]) -> Arrays:
    return {
        "member_family": np.zeros(len(members), np.int64),
        "member_linked": np.zeros(len(members), bool),
        "member_superstable": np.array([member.superstable for member in members]),
        "member_point": space.wrapped(np.array([member.nodes[:, 0] for member in members]).T).T,
        "member_period": np.array([member.period for member in members]),
        "member_multipliers": as_pairs(np.array([member.multipliers for member in members])),
        "member_signature": np.array([member.signature for member in members]),
    }

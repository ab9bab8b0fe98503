"""The catalogue as plain data, and how complete it probably is."""

from typing import Any

import numpy as np

from ptmpi.apps.orbits import catalogue, families, stability
from ptmpi.apps.orbits.arguments import tried
from ptmpi.apps.orbits.catalogue import UNKNOWN
from ptmpi.apps.orbits.landmarks import highest
from ptmpi.apps.orbits.polisher import Polisher
from ptmpi.apps.orbits.sightings import images
from ptmpi.apps.orbits.signatures import SAME_FAMILY, chord_distances
from ptmpi.engine.model import Arrays

Entry = dict[str, Any]
_SLIGHT = 1e-4  # of a varied range
_LONG, _A_HAIR = 0.02, 1e-2  # in a signature; in a multiplier
_FEW_SEEN_ONCE = 0.02


def listing(memory: Arrays, polisher: Polisher, varied: list[str]) -> list[Entry]:
    """Orbits and families, shortest first. `mirror` is a place in the list."""
    entries = _isolated(memory, polisher) + _families(memory, polisher, varied)
    if not entries:
        return []
    points, periods = (np.array([entry[key] for entry in entries]) for key in ("point", "period"))
    residuals, size = polisher.residuals(points.T, periods), polisher.system.size
    order = sorted(
        np.flatnonzero(periods <= polisher.max_period * (1 + 1e-9)),
        key=lambda i: (periods[i], entries[i]["word"] or "", *points[i, size:], *points[i]),
    )
    places = {orbit: place for place, orbit in enumerate(order)}
    return [
        entries[i]
        | {
            "period": round(periods[i]) if polisher.system.discrete else periods[i],
            "point": points[i, :size],
            "residual": residuals[i],
            "mirror": places.get(entries[i]["mirror"]),
            **({"params": dict(zip(varied, points[i, size:], strict=True))} if varied else {}),
        }
        for i in order
    ]


def _complex(pairs: np.ndarray) -> np.ndarray:
    return np.asarray(pairs[..., 0] + 1j * pairs[..., 1])


def _entry_points(memory: Arrays, polisher: Polisher) -> list[tuple[np.ndarray, str | None]]:
    """The landmark that each orbit is listed by, and its word from there."""
    symbol, marks = polisher.system.symbol, catalogue.known_landmarks(memory)
    if symbol is None:
        return [(point, None) for point in highest(polisher, marks).point.T]
    entries: list[tuple[np.ndarray, str | None]] = []
    for points in np.split(marks.point.T, np.flatnonzero(np.diff(marks.orbit)) + 1):
        letters = [str(tried("symbol(u)", symbol, point)) for point in points]
        word, start = min(("".join(letters[i:] + letters[:i]), i) for i in range(len(letters)))
        entries.append((points[start], word))
    return entries


@catalogue.kept_while_unchanged
def _images(memory: Arrays, polisher: Polisher) -> np.ndarray:
    periods = memory["period"]
    if not (polisher.system.symmetry and len(periods)):
        return np.full(len(periods), UNKNOWN)
    seen = images(polisher, memory, catalogue.first_landmarks(memory), periods)
    found = catalogue.identify(memory, polisher, seen.point.T, seen.tag)
    return np.where(np.abs(periods[found] / periods - 1) > 1e-6, UNKNOWN, found)


def _mirrored(memory: Arrays, polisher: Polisher) -> tuple[np.ndarray, np.ndarray]:
    """Each orbit's image or UNKNOWN, and how often the two together were seen."""
    found, sightings = _images(memory, polisher), memory["sightings"]
    is_other = (found != UNKNOWN) & (found != np.arange(len(found)))
    return found, sightings + is_other * sightings[found]


def _isolated(memory: Arrays, polisher: Polisher) -> list[Entry]:
    periods = memory["period"]
    if not len(periods):
        return []
    found, sightings = _mirrored(memory, polisher)
    mirrors = np.where(found == UNKNOWN, np.arange(len(periods)), found)
    rates = stability.growth(_complex(memory["multipliers"]), int(not polisher.space.step))
    return [
        {
            # Mirror images have one period; the two estimates of it must not decide their order.
            "period": min(periods[i], periods[mirrors[i]]),
            "word": word,
            "point": point,
            "multipliers": memory["multipliers"][i],
            "stability": stability.verdict(rates[i]),
            "mirror": found[i],
            "sightings": sightings[i],
            "found_at": memory["found_at"][i],
        }
        for i, (point, word) in enumerate(_entry_points(memory, polisher))
    ]


def member_growth(memory: Arrays, polisher: Polisher) -> np.ndarray:
    """As `stability.growth`, of every member of every family."""
    varied = polisher.varied
    trivial = (
        memory["family_dimension"][memory["member_family"]] - varied + (not polisher.space.step)
    )
    rates, multipliers = np.zeros(len(trivial)), _complex(memory["member_multipliers"])
    for count in np.unique(trivial):
        rates[trivial == count] = stability.growth_on_a_branch(
            multipliers[trivial == count], max(count, 0)
        )
    return rates


def _stable_stretches(
    memory: Arrays, members: np.ndarray, rates: np.ndarray, along: np.ndarray, slight: float
) -> list[np.ndarray]:
    """Runs of stable members. Those of chains that overlap, or mirror each other, are joined."""
    calm, marks = members[rates[members] <= stability.NEUTRAL], memory["member_signature"]
    linked = np.append(memory["member_linked"], False)

    def is_stretch(run: np.ndarray) -> bool:
        """A branch that only ends on the unit circle, or a hair past it, is not stable there."""
        if max(np.ptp(along[run]) - slight, np.ptp(marks[run], axis=0).max() - _LONG) >= 0:
            return True
        at_an_end = not (linked[run[0] - 1] and linked[run[-1]])
        return bool(rates[run].min() < -(_A_HAIR if at_an_end else stability.NEUTRAL))

    def are_one(run: np.ndarray, other: np.ndarray) -> bool:
        if along[run].min() > along[other].max():
            return False
        gaps = [extreme(along[run]) - extreme(along[other]) for extreme in (np.min, np.max)]
        apart = chord_distances(marks[other, None], marks[run[:-1]], marks[run[1:]]).min()
        return bool(apart < SAME_FAMILY or np.abs(gaps).max() <= slight)

    breaks = (np.diff(calm) > 1) | ~linked[calm[:-1]]
    runs = [run for run in np.split(calm, np.flatnonzero(breaks) + 1) if len(run) > 1]
    joined: list[np.ndarray] = []
    for run in sorted(runs, key=lambda run: along[run].min()):
        same = [place for place, other in enumerate(joined) if are_one(run, other)]
        if same:
            joined[same[0]] = np.append(joined[same[0]], run)
        elif is_stretch(run):
            joined.append(run)
    return joined


def _critical(memory: Arrays, polisher: Polisher, rates: np.ndarray, end: int) -> str | None:
    """The kind of multiplier by which stability is lost at a member, if any."""
    beside = [end + way for way in (-1, 1) if memory["member_linked"][end + min(way, 0)]]
    unstable = [member for member in beside if rates[member] > stability.NEUTRAL]
    # In a very narrow window, rounding may leave the member that marks the end just outside.
    nearest = min([end, *unstable], key=lambda member: abs(rates[member]))
    multipliers = _complex(memory["member_multipliers"][nearest])
    kind = stability.critical(multipliers, not polisher.space.step)
    # A conservative system keeps a complex pair on the circle all along a stretch.
    return kind if kind != "complex" or unstable else None


def _families(memory: Arrays, polisher: Polisher, varied: list[str]) -> list[Entry]:
    size, rates, entries = polisher.system.size, member_growth(memory, polisher), []
    values = np.c_[memory["member_period"], memory["member_point"][:, size:]]
    names = ["period", *varied]
    along, slight = values[:, -1], _SLIGHT * polisher.space.scales[-1] * bool(varied)

    def ranges(members: np.ndarray) -> Entry:
        ends = np.c_[values[members].min(axis=0), values[members].max(axis=0)]
        return dict(zip(names, ends, strict=True))

    def critical(members: np.ndarray) -> list[str | None]:
        ends = members[[along[members].argmin(), along[members].argmax()]]
        return [_critical(memory, polisher, rates, end) for end in ends]

    for family, seed in enumerate(families.seeds(memory)):
        members = np.flatnonzero(memory["member_family"] == family)
        dimension = memory["family_dimension"][family]
        stretches = [members[rates[members] <= stability.NEUTRAL]]
        if dimension == 1:
            stretches = _stable_stretches(memory, members, rates, along, slight)
        best = members[
            memory["member_superstable"][members] & (rates[members] < -stability.NEUTRAL)
        ]
        best = best[np.argsort(along[best])]
        best = best[np.diff(along[best], prepend=-np.inf) > 1e-4 * slight]  # chains may overlap
        shown = best[0] if len(best) else seed
        entries.append(
            {
                "period": memory["member_period"][shown],
                "word": None,
                "point": memory["member_point"][shown],
                "multipliers": memory["member_multipliers"][shown],
                "stability": stability.verdict(rates[shown]),
                "mirror": UNKNOWN,
                "sightings": memory["family_sightings"][family],
                "found_at": memory["family_found_at"][family],
                "family": {
                    "dimension": dimension,
                    "exists": ranges(members),
                    "stable": [ranges(some) for some in stretches if len(some)],
                    "critical": list(map(critical, stretches))
                    if dimension == len(varied) == 1
                    else [],
                    "superstable": [dict(zip(names, values[i], strict=True)) for i in best],
                },
            }
        )
    return entries


def rarely_seen(memory: Arrays, polisher: Polisher) -> int:
    """How many were seen only once, or 0 if they are few. Others as rare may not have been seen."""
    sightings = np.append(_mirrored(memory, polisher)[1], memory["family_sightings"])
    once = int((sightings <= 1).sum())
    return once * (once > _FEW_SEEN_ONCE * len(sightings))


def completeness(orbits: list[Entry]) -> Entry:
    """The discovery curve, and the share of orbits that the search came upon only once."""
    steps, counts = np.unique([orbit["found_at"] for orbit in orbits], return_counts=True)
    once = sum(orbit["sightings"] <= 1 for orbit in orbits)
    return {
        "discovery": {"step": steps, "orbits": counts.cumsum()},
        "seen_once": once / len(orbits) if orbits else None,
    }

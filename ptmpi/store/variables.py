"""The names of recorded variables: as the user gave them, as keys, and as arrays in a store."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

ENERGY = "energy"  # the key of the energy that the engine records for every model
_KEY_PREFIX = "__"
_MAX_NAME_BYTES = 255  # of a directory entry
_TRUNCATED_LENGTH = 50  # characters of up to 4 bytes each
_SEPARATORS = re.compile(r"[/\\\0]")
_RESERVED_NAMES = {
    "posterior": {"chain", "draw", "zarr.json"},
    "chains": {"chain", "draw", "zarr.json", "rung", "beta", ENERGY},
}


def encode_key(name: str) -> str:
    """Return the key of a model's variable, which differs from `ENERGY` and from all others."""
    return _KEY_PREFIX + name if name == ENERGY or name.startswith(_KEY_PREFIX) else name


def decode_key(key: str) -> str:
    return key.removeprefix(_KEY_PREFIX)


def format_labels(name: str, shape: Sequence[int]) -> list[str]:
    """Return a label for each element of a variable, such as "x[0,1]", in row-major order."""
    if not shape:
        return [name]
    return [f"{name}[{','.join(map(str, index))}]" for index in np.ndindex(*shape)]


def is_reserved_name(name: str, group: str) -> bool:
    return name.lower() in _RESERVED_NAMES[group]


def assign_array_names(keys: Iterable[str], group: str) -> dict[str, str]:
    """Return each variable's array name in `group`, "chains" or "posterior", by its key.

    A name is kept if it is valid in a file system, Zarr and xarray. Otherwise separators become
    underscores, and more are appended until it is unique.
    """
    names = {key: decode_key(key) for key in keys if key != ENERGY}
    array_names = {key: name for key, name in names.items() if _is_valid_name(name, group)}
    used_names = set(array_names.values())
    for key, name in names.items():
        if key in array_names:
            continue
        candidate = re.sub(r"^_+", "_", _SEPARATORS.sub("_", name[:_TRUNCATED_LENGTH]))
        if not candidate.strip("._"):
            candidate = "unnamed"
        while candidate in used_names or is_reserved_name(candidate, group):
            candidate += "_"
        array_names[key] = candidate
        used_names.add(candidate)
    return array_names | ({ENERGY: ENERGY} if group == "chains" else {})


def _is_valid_name(name: str, group: str) -> bool:
    return not (
        is_reserved_name(name, group)
        or _SEPARATORS.search(name)
        or not name.strip(".")
        or name.startswith("__")  # which Zarr reserves
        or len(name.encode()) > _MAX_NAME_BYTES
    )

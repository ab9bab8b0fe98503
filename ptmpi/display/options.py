"""Keywords as the words of a command line."""

from typing import Any

PROBLEMS = ("model", "graph", "matrix", "data")  # a name or a path, or else an object from Python


def _as_text(value: Any, separator: str = ",") -> str:
    if isinstance(value, dict):
        return ",".join(f"{name}={_as_text(item, ':')}" for name, item in value.items())
    return separator.join(map(str, value)) if isinstance(value, list) else str(value)


def option_words(options: dict[str, Any]) -> list[str]:
    """True stands for a bare flag, and False for none."""
    return [
        "--" + name.replace("_", "-") + ("" if value is True else f"={_as_text(value)}")
        for name, value in options.items()
        if value is not False
    ]

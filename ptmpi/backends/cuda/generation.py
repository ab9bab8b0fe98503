"""Straight-line arithmetic for a GPU, generated as Python source."""

import functools
from typing import Any

from ptmpi.backends.cuda import operations
from ptmpi.kernels import dop853


class _SourceEmitter:
    """The GPU's `Emitter`: Python statements on scalars."""

    def __init__(self) -> None:
        self.statements: list[str] = []

    def assign(self, expression: str) -> str:
        name = f"v{len(self.statements)}"
        self.statements.append(f"{name} = {expression}")
        return name

    def constant(self, value: float) -> str:
        return repr(float(value))

    def add(self, a: str, b: str) -> str:
        return self.assign(f"{a} + {b}")

    def multiply(self, a: str, b: str) -> str:
        return self.assign(f"{a} * {b}")

    def divide(self, a: str, b: str) -> str:
        return self.assign(f"{a} / {b}")

    def absolute(self, a: str) -> str:
        return self.assign(f"abs({a})")

    def fma(self, a: str, b: str, c: str) -> str:
        return self.assign(f"fma({a}, {b}, {c})")


@functools.cache
def generate_dop853_step(size: int) -> Any:
    emitter, axes = _SourceEmitter(), range(size)

    def call_rhs(time: str, point: list[str]) -> list[str]:
        slopes = emitter.assign(f"make_indexable(field({time}, ({', '.join(point)},), p))")
        return [emitter.assign(f"{slopes}[{axis}]") for axis in axes]

    start, scales = (
        [emitter.assign(f"{name}[{axis}]") for axis in axes] for name in ("u", "floors")
    )
    end, error = dop853.emit_dop853_step(emitter, call_rhs, "t", start, "h", scales)
    lines = [*emitter.statements, f"return ({', '.join(end)},), {error}"]
    namespace = {
        "fma": operations.fma,
        "make_indexable": operations.make_indexable,
        "__name__": __name__,
    }
    exec("def dop853_step(field, t, u, p, h, floors):\n    " + "\n    ".join(lines), namespace)
    return operations.compile_device_function(namespace["dop853_step"])

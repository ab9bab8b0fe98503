"""One step of Dormand and Prince's eighth-order Runge-Kutta method, on lanes.

The stages are written out for the system's dimension, so the right-hand side is inlined, zeros of
the tableau vanish and the stages live in registers.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic

from ptmpi.kernels.emitter import Emitter, VectorEmitter, call_field


def emit_dop853_step(
    emitter: Emitter,
    rhs: Callable[[Any, list[Any]], list[Any]],
    time: Any,
    start: list[Any],
    step: Any,
    floors: list[Any],
) -> tuple[list[Any], Any]:
    """Code for the state after `step`, and for its squared error relative to `floors + |start|`."""
    from scipy.integrate import DOP853 as tableau  # slow to import, and only compiling needs it

    fma, constant = emitter.fma, emitter.constant

    def combine_stages(weights: Any, axis: int) -> Any:
        terms = [(constant(w), k[axis]) for w, k in zip(weights, stages, strict=False) if w]
        total = emitter.multiply(*terms[0])
        for weight, slope in terms[1:]:
            total = fma(weight, slope, total)
        return total

    def move_start(slopes: list[Any]) -> list[Any]:
        return [fma(step, slope, x) for slope, x in zip(slopes, start, strict=True)]

    axes = range(len(start))
    stages = [rhs(time, start)]
    for row, node in zip(tableau.A[1:], tableau.C[1:], strict=True):
        point = move_start([combine_stages(row, axis) for axis in axes])
        stages.append(rhs(fma(constant(node), step, time), point))
    slopes = [combine_stages(tableau.B, axis) for axis in axes]

    fifth = third = constant(0)
    for axis, floor in enumerate(floors):
        weight = emitter.divide(constant(1), emitter.add(floor, emitter.absolute(start[axis])))
        # E3 differs from B in three entries only.
        lower = emitter.add(slopes[axis], combine_stages(tableau.E3[:-1] - tableau.B, axis))
        e5, e3 = (emitter.multiply(e, weight) for e in (combine_stages(tableau.E5, axis), lower))
        fifth, third = fma(e5, e5, fifth), fma(e3, e3, third)
    scaled = emitter.multiply(fifth, step)
    blend = fma(constant(0.01), third, emitter.add(fifth, constant(1e-300)))
    error = emitter.divide(emitter.multiply(scaled, scaled), blend)
    return move_start(slopes), error


@functools.cache
def create_dop853_step(size: int) -> Any:
    """`emit_dop853_step` as the operation `(field, t, u, p, h, floors)` on tuples of `size` lanes."""

    @intrinsic
    def dop853_step(typing: Any, field: Any, t: Any, u: Any, p: Any, h: Any, floors: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            _, time, start, parameters, step, scales = values

            def call_rhs(at: Any, point: list[Any]) -> list[Any]:
                arguments = (at, context.make_tuple(builder, u, point), parameters)
                return call_field(context, builder, field, (t, u, p), arguments)

            start, scales = (cgutils.unpack_tuple(builder, rows) for rows in (start, scales))
            emitter = VectorEmitter(builder, step.type)
            end, error = emit_dop853_step(emitter, call_rhs, time, start, step, scales)
            results = [context.make_tuple(builder, u, end), error]
            return context.make_tuple(builder, signature.return_type, results)

        return types.Tuple([u, h])(field, t, u, p, h, floors), emit

    dop853_step.dop853_size = size  # from which a GPU generates its own
    return dop853_step

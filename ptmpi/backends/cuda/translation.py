"""Compiling a step for a GPU: its source, with the GPU's operations in place of the CPU's."""

import contextlib
import functools
import types as python_types
import warnings
from typing import Any

import numpy as np
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.cpython.unsafe.numbers import trailing_zeros
from numba_cuda_mlir import cuda
from numba_cuda_mlir.numba_cuda import types

from ptmpi.backends.cuda import operations, threads
from ptmpi.backends.cuda.arguments import ArrayType, TupleType
from ptmpi.backends.cuda.copying import copy_function
from ptmpi.backends.cuda.generation import generate_dop853_step
from ptmpi.backends.cuda.operations import compile_device_function
from ptmpi.errors import InputError
from ptmpi.kernels import fields, gathering, lanes, maths, rows, steps
from ptmpi.kernels.fingerprint import is_library
from ptmpi.kernels.functions import compile_failure

_PACK_ENTRY = (
    "pack = np.int64(cuda.blockIdx.x) * cuda.blockDim.y + cuda.threadIdx.y\n"
    "    {arguments}, = assume_contiguous(({arguments},))\n"
    "    if pack < {names[1]}.shape[0]: step(pack, {arguments})"
)
_QUEUE_ENTRY = "{arguments}, = assume_contiguous(({arguments},))\n    step(queue, {arguments})"
_LENGTH_NAME = "<len>"  # the compiler refuses a global that is called `len`
# A worker integrates one trajectory at a time. `min` and `max` treat NaN as those of `Lanes` do.
_OVERRIDES = {
    "WIDTH": 1,
    "GROUPS": 1,
    "min": operations.find_minimum,
    "max": operations.find_maximum,
}


def compile_step(
    kernel: Any, signature: tuple[Any, ...], compute_capability: tuple[int, int], max_threads: int
) -> Any:
    """Compile for types from `describe_type`. The result's `metadata` has "cubin" and "func_name"."""
    namespace = {
        "step": _Translator(kernel.uses_queue).translate_function(kernel.step),
        "cuda": cuda,
        "np": np,
        "assume_contiguous": operations.assume_contiguous,
    }
    body, prefix = (_QUEUE_ENTRY, "queue, ") if kernel.uses_queue else (_PACK_ENTRY, "")
    entry = steps.create_caller(kernel.step, body, namespace, prefix)
    dispatcher = cuda.jit(entry, cc=compute_capability, launch_bounds=max_threads)
    try:
        # The compiler prints the whole module when it fails.
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(None):
            result = dispatcher.compile(tuple(map(_convert_type, signature)))
    except Exception as error:
        raise _explain_failure(compile_failure(error)) from error
    if "alloca." in result.metadata["ptx"]:  # in a loop it would overflow a thread's stack
        raise _explain_failure("it creates an array whose size is not a constant")
    return result


def _explain_failure(cause: str) -> InputError:
    return InputError(
        f"the model does not compile for --device cuda: {cause}. On a GPU a function computes with "
        "scalars, and returns a tuple or an array made by np.empty or np.zeros. Rewrite it so, or "
        "pass --device cpu."
    )


def _convert_type(kind: Any) -> Any:
    if isinstance(kind, ArrayType):
        return types.Array(_convert_type(kind.dtype), kind.ndim, "C", readonly=not kind.writeable)
    if isinstance(kind, TupleType):
        return types.BaseTuple.from_types(list(map(_convert_type, kind.items)), kind.tuple_class)
    return types.none if kind is None else getattr(types, kind.replace("bool", "boolean"))


class _Translator:
    def __init__(self, has_one_lane: bool) -> None:
        self._translated = {
            id(original): replacement for original, replacement in _list_operations(has_one_lane)
        }
        self._translated[id(steps.join_stream)] = self.translate_function(threads.join_stream)

    def translate(self, value: Any) -> Any:
        if id(value) not in self._translated:
            if isinstance(value, Dispatcher):
                self._translated[id(value)] = self.translate_function(value.py_func)
            elif isinstance(value, _Intrinsic) and hasattr(value, "dop853_size"):
                self._translated[id(value)] = generate_dop853_step(value.dop853_size)
            elif isinstance(value, python_types.ModuleType) and _holds_kernels(value):
                self._translated[id(value)] = _LazyModule(value, self.translate)
        return self._translated.get(id(value), value)

    def translate_function(self, function: Any) -> Any:
        is_own = (function.__globals__.get("__package__") or "").startswith("ptmpi.")
        overrides = {_LENGTH_NAME: operations.get_length} | (_OVERRIDES if is_own else {})
        copy = copy_function(function, self.translate, overrides)
        names = tuple(_LENGTH_NAME if name == "len" else name for name in copy.__code__.co_names)
        copy.__code__ = copy.__code__.replace(co_names=names)
        return compile_device_function(copy)


def _holds_kernels(module: python_types.ModuleType) -> bool:
    return module is np or (module is not cuda and not is_library(module))


class _LazyModule(python_types.ModuleType):
    """A module whose attributes are translated when the compiler asks for them."""

    def __init__(self, module: python_types.ModuleType, translate: Any) -> None:
        super().__init__(module.__name__)
        self._module, self._translate = module, translate

    def __getattr__(self, name: str) -> Any:
        return self._translate(getattr(self._module, name))


@functools.cache
def _list_operations(has_one_lane: bool) -> list[tuple[Any, Any]]:
    """Each of the CPU's operations, with the GPU's."""
    shared_names = [
        (lanes, operations, "convert fma like mask_bits reinterpret select swap_pairs"),
        (maths, operations, "cos exp log polynomial sin"),
        (rows, operations, "load_rows select_rows store_rows"),
        (fields, operations, "make_indexable"),
        (steps, threads, "any_worker claim_jobs fork_stream get_member_index get_team_size"),
        (steps, threads, "sum_over_team synchronize_team"),
    ]
    memory_operations = operations.create_memory_operations(has_one_lane)
    return [
        *(
            (getattr(cpu, name), getattr(gpu, name))
            for cpu, gpu, names in shared_names
            for name in names.split()
        ),
        *zip((lanes.load, lanes.store, lanes.add), memory_operations, strict=True),
        (fields.evaluate, operations.evaluate_field),
        (steps.create_private_zeros, np.zeros),
        (gathering.gather, operations.gather),
        (np.rint, operations.rint),
        (trailing_zeros, operations.find_first_lane),
    ]

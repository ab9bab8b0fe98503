"""A slow GPU that runs the CUDA compiler's own LLVM IR on the CPU, with a coroutine for each thread.

It takes real launches, so it checks the translation of steps, their parameters, the shapes of
blocks, and that all threads of a block reach each barrier.
"""

import collections
import ctypes
import functools
import itertools
import re

import llvmlite.binding as llvm
import numpy as np
from emulated_gpu import EmulatedGpu
from numba_cuda_mlir.mlir_optimization import get_llvmir

from ptmpi.backends.cuda.translation import compile_step

WARP_SIZE, STACK_BYTES = 32, 2**17
EXIT, BARRIER, VOTE, SHUFFLE = range(4)
REGISTER_NAMES = ["ctaid.x", "tid.x", "tid.y", "tid.z", "ntid.x", "ntid.y", "ntid.z"]
libc = ctypes.PyDLL(None)


class Context(ctypes.Structure):
    """The start of glibc's ucontext_t, and room for the rest."""

    _fields_ = [
        (name, ctypes.c_size_t) for name in ("flags", "link", "stack", "stack_flags", "size")
    ]
    _fields_ += [("rest", ctypes.c_char * 8192)]


# What the running thread and the scheduler share.
registers, scheduler = (ctypes.c_int32 * len(REGISTER_NAMES))(), Context()
request, value, running, parameters = (ctypes.c_int64() for _ in range(4))


def format_pointer(variable):
    return f"ptr inttoptr (i64 {ctypes.addressof(variable)} to ptr)"


RUNTIME = f"""
declare i32 @swapcontext(ptr, ptr)
define i32 @yield(i64 %request, i32 %value) {{
  store volatile i64 %request, {format_pointer(request)}
  store volatile i32 %value, {format_pointer(value)}
  %context = load volatile ptr, {format_pointer(running)}
  call i32 @swapcontext(ptr %context, {format_pointer(scheduler)})
  %reply = load volatile i32, {format_pointer(value)}
  ret i32 %reply
}}
define double @integer_power(double %base, i32 %exponent) {{
  %real = sitofp i32 %exponent to double
  %power = call double @llvm.pow.f64(double %base, double %real)
  ret double %power
}}
define void @barrier() {{
  call i32 @yield(i64 {BARRIER}, i32 0)
  ret void
}}
define i1 @vote(i32 %mask, i1 %condition) {{
  %value = zext i1 %condition to i32
  %reply = call i32 @yield(i64 {VOTE}, i32 %value)
  %result = trunc i32 %reply to i1
  ret i1 %result
}}
define i32 @shuffle(i32 %mask, i32 %value, i32 %distance, i32 %clamp) {{
  %reply = call i32 @yield(i64 {SHUFFLE}, i32 %value)
  ret i32 %reply
}}
"""


def hoist_allocations(text):
    """As on a GPU, an array of constant size gets its memory once, also if a loop creates it."""
    pattern = r"(?m)^ *%(\d+) = (alloca [^%\n]*)\n"
    allocations = dict(re.findall(pattern, text))
    text = re.sub(r"; <label>:(\d+):", r"\1:", re.sub(pattern, "", text))
    text = re.sub(
        r"%(\d+)\b", lambda name: f"%stack{name[1]}" if name[1] in allocations else name[0], text
    )
    lines = "".join(
        f"%stack{number} = {allocation}\n" for number, allocation in allocations.items()
    )
    return re.sub(r"(?m)^define void .*\n", lambda header: header[0] + lines, text)


def retarget_to_host(text):
    """The IR with the GPU's built-ins replaced and an entry `run_thread`, and its parameter count."""
    for index, name in enumerate(REGISTER_NAMES):
        pointer = format_pointer(ctypes.c_int32.from_buffer(registers, 4 * index))
        text = text.replace(
            f'call i32 asm "mov.u32 $0, %{name};", "=r"()', f"load volatile i32, {pointer}"
        )
    text = re.sub(r"(?m)^(target |@llvm.used|!|declare .*@(llvm.nvvm|__nv_powi)).*$", "", text)
    for old, new in {
        'asm sideeffect "bar.sync 0;", ""()': "@barrier()",
        "@llvm.nvvm.vote.any.sync": "@vote",
        "@llvm.nvvm.shfl.sync.bfly.i32": "@shuffle",
        "@__nv_powi": "@integer_power",
        "@__nv_": "@",  # libdevice has the names of the C library
        "ptx_kernel ": "",
        "inaccessiblememonly": "",
    }.items():
        text = text.replace(old, new)
    text = hoist_allocations(text)
    name, declaration = re.search(r"define void (@[^(]+)\(([^)]*)\)", text).groups()
    kinds = declaration.split(", ")
    lines = ["define void @run_thread() {", f"%pointers = load ptr, {format_pointer(parameters)}"]
    for i, kind in enumerate(kinds):
        lines.append(f"%slot{i} = getelementptr ptr, ptr %pointers, i64 {i}")
        lines += [
            f"%pointer{i} = load ptr, ptr %slot{i}",
            f"%value{i} = load {kind}, ptr %pointer{i}",
        ]
    arguments = ", ".join(f"{kind} %value{i}" for i, kind in enumerate(kinds))
    lines += [
        f"call void {name}({arguments})",
        f"call i32 @yield(i64 {EXIT}, i32 0)",
        "unreachable",
        "}",
    ]
    return "\n".join([text, RUNTIME, *lines]), len(kinds)


class SimulatedFunction:
    def __init__(self, kernel, signature, max_threads):
        result = compile_step(kernel, signature, (9, 0), max_threads)
        text, self.parameter_count = retarget_to_host(get_llvmir(result.cres))
        machine = llvm.Target.from_default_triple().create_target_machine(opt=0, jit=True)
        self.engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine)
        self.engine.finalize_object()
        self.entry = ctypes.c_void_p(self.engine.get_function_address("run_thread"))
        self.max_threads = max_threads


compile_for_simulator = functools.cache(SimulatedFunction)


class SimulatedGpu(EmulatedGpu):
    def count_resident_blocks(self, function, thread_count):
        return 1

    def launch(self, launch):
        assert len(launch.parameters) == launch.function.parameter_count
        assert np.prod(launch.block_shape) <= launch.function.max_threads
        parameters.value = launch.parameter_pointers.ctypes.data
        for block in range(launch.block_count):
            run_block(launch, block)


def run_block(launch, block):
    indices = [index[::-1] for index in itertools.product(*map(range, launch.block_shape[::-1]))]
    stacks, contexts = np.empty((len(indices), STACK_BYTES), np.uint8), [Context() for _ in indices]
    for stack, context in zip(stacks, contexts, strict=True):
        libc.getcontext(ctypes.byref(context))
        context.stack, context.size = stack.ctypes.data, STACK_BYTES
        libc.makecontext(ctypes.byref(context), launch.function.entry, 0)
    ready, waiting = [(thread, 0) for thread in range(len(indices))], collections.defaultdict(dict)
    while ready:
        # The last thread runs first, and as far as it can, which exposes a missing barrier.
        thread, value.value = ready.pop()
        registers[:] = block, *indices[thread], *launch.block_shape
        running.value = ctypes.addressof(contexts[thread])
        libc.swapcontext(ctypes.byref(scheduler), ctypes.byref(contexts[thread]))
        if request.value == EXIT:
            continue
        group_size = len(indices) if request.value == BARRIER else WARP_SIZE
        group = request.value, thread // group_size
        waiting[group][thread] = value.value
        if len(waiting[group]) == group_size:
            values = waiting.pop(group)
            vote = any(values.values())
            for member in sorted(values):
                ready.append((member, values[member ^ 1] if request.value == SHUFFLE else vote))
    assert not waiting, "some threads wait for others that never arrive"

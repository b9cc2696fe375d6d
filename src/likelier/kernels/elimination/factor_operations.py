"""Factor product, sum-out and max-out, and their adjoints.

Forward, out += left × right over the joint axes of the two operands. Backward, the same loops
propagate the derivative of the total with respect to each entry. The derivative of `work[i]` is
`work[adjoint + i]`, and `adjoint` is 0 in a forward pass. In log space a derivative could
underflow, so each entry receives its posterior mass instead.
"""

import math
from typing import NamedTuple

from likelier.core.array_types import FloatArray
from likelier.kernels.elimination import records
from likelier.kernels.elimination.records import Plan, Record, uint
from likelier.kernels.jit import compile_forceinline

_MIN_RUN_LENGTH = 8


class _InnerLoop(NamedTuple):
    """The unrolled axes of a step: `run_count` contiguous runs of its output."""

    first_axis: int
    """The axes before this one belong to the outer loop."""
    run_count: int
    run_length: int
    left_stride: int
    """Along a run: 1, or 0 if the left operand is broadcast."""
    right_stride: int


class _Operands(NamedTuple):
    """Offsets in the work array."""

    out: int
    left: int
    right: int


@compile_forceinline
def _unroll_axes(plan: Plan, step: Record, batch_size: int) -> _InnerLoop:
    """Find the longest contiguous run, and list each run's operand offsets in `plan.offsets`."""
    axes, offsets, end = plan.axes, plan.offsets, step.end_axis
    run_length, left_varies, right_varies = batch_size, True, True
    if batch_size > 1 or step.entry_count >= _MIN_RUN_LENGTH:
        if batch_size == 1:
            left_varies, right_varies = axes[end - 1].left != 0, axes[end - 1].right != 0
        while (
            end > step.first_axis
            and (axes[end - 1].left != 0) == left_varies
            and (axes[end - 1].right != 0) == right_varies
        ):
            end -= 1
            run_length *= axes[end].length
        if batch_size == 1 and run_length < _MIN_RUN_LENGTH:
            end, run_length = step.end_axis, 1
    run_count = 1
    offsets[0, 0] = offsets[1, 0] = 0
    while end > step.first_axis and run_count * run_length < records.UNROLLED_SIZE:
        end -= 1
        left_stride, right_stride = axes[end].left * batch_size, axes[end].right * batch_size
        for run in range(run_count * (axes[end].length - 1)):
            offsets[0, uint(run + run_count)] = offsets[0, run] + left_stride
            offsets[1, uint(run + run_count)] = offsets[1, run] + right_stride
        run_count *= axes[end].length
    return _InnerLoop(end, run_count, run_length, int(left_varies), int(right_varies))


@compile_forceinline
def _multiply_add(work: FloatArray, run: _Operands, length: int, right_stride: int) -> None:
    """Compute out += left × right along one run. If `right_stride` is 0, right is a scalar."""
    out, left, right = run
    if right_stride:
        for index in range(length):
            work[uint(out + index)] += work[uint(left + index)] * work[uint(right + index)]
    else:
        scalar = work[uint(right)]
        for index in range(length):
            work[uint(out + index)] += work[uint(left + index)] * scalar


@compile_forceinline
def _multiply_runs(
    plan: Plan, work: FloatArray, loop: _InnerLoop, base: _Operands, adjoint: int
) -> None:
    """Execute the inner loop where runs are long enough to vectorize."""
    length, stride = loop.run_length, loop.left_stride & loop.right_stride
    for run in range(loop.run_count):
        out = base.out + run * length
        left, right = base.left + plan.offsets[0, run], base.right + plan.offsets[1, run]
        if not loop.left_stride:  # Only the right operand may be broadcast.
            left, right = right, left
        if not adjoint:
            _multiply_add(work, _Operands(out, left, right), length, stride)
            continue
        _multiply_add(work, _Operands(adjoint + left, adjoint + out, right), length, stride)
        if stride:
            _multiply_add(work, _Operands(adjoint + right, adjoint + out, left), length, stride)
        else:
            total = 0.0
            for index in range(length):
                total += work[uint(adjoint + out + index)] * work[uint(left + index)]
            work[adjoint + right] += total


@compile_forceinline
def _multiply_entries(
    plan: Plan, work: FloatArray, loop: _InnerLoop, base: _Operands, adjoint: int
) -> None:
    """Execute the inner loop where each run is one entry."""
    if not adjoint:
        for entry in range(loop.run_count):
            left, right = base.left + plan.offsets[0, entry], base.right + plan.offsets[1, entry]
            work[uint(base.out + entry)] += work[uint(left)] * work[uint(right)]
        return
    for entry in range(loop.run_count):
        left, right = base.left + plan.offsets[0, entry], base.right + plan.offsets[1, entry]
        derivative = work[uint(adjoint + base.out + entry)]
        work[uint(adjoint + left)] += derivative * work[uint(right)]
        work[uint(adjoint + right)] += derivative * work[uint(left)]


@compile_forceinline
def log_add_exp(first: float, second: float) -> float:
    """Return log(exp(first) + exp(second))."""
    high, low = max(first, second), min(first, second)
    return high + math.log1p(math.exp(low - high)) if low > -math.inf else high


@compile_forceinline
def _multiply_logs(
    plan: Plan, work: FloatArray, loop: _InnerLoop, base: _Operands, adjoint: int, is_max: bool
) -> None:
    """Execute the inner loop in log space, which cannot underflow and supports max-out."""
    for run in range(loop.run_count):
        for index in range(loop.run_length):
            out = base.out + run * loop.run_length + index
            left = base.left + plan.offsets[0, run] + index * loop.left_stride
            right = base.right + plan.offsets[1, run] + index * loop.right_stride
            term = work[left] + work[right]
            if not adjoint:
                work[out] = max(work[out], term) if is_max else log_add_exp(work[out], term)
            elif term > -math.inf:
                mass = work[adjoint + out] * math.exp(term - work[out])
                work[adjoint + left] += mass
                work[adjoint + right] += mass


@compile_forceinline
def combine_factors(
    plan: Plan, work: FloatArray, step: Record, batch_size: int, adjoint: int
) -> None:
    """Execute a PRODUCT, SUM_OUT or MAX_OUT step: forward if `adjoint` is 0, else backward."""
    axes, log_space = plan.axes, plan.header[0].log_space
    loop = _unroll_axes(plan, step, batch_size)
    term_count, left_stride, right_stride = 1, 0, 0
    if step.kind >= records.SUM_OUT:
        eliminated = axes[step.first_axis - 1]
        term_count, left_stride, right_stride = eliminated.length, eliminated.left, eliminated.right
    block_size, block = loop.run_count * loop.run_length, 0
    out, end = step.start * batch_size, (step.start + step.entry_count) * batch_size
    while out < end and not plan.header[0].cancelled:
        left, right, quotient = plan.steps[step.left].start, plan.steps[step.right].start, block
        for axis in range(loop.first_axis - 1, step.first_axis - 1, -1):
            state = quotient % axes[axis].length
            quotient //= axes[axis].length
            left += state * axes[axis].left
            right += state * axes[axis].right
        if not adjoint:
            for entry in range(block_size):
                work[uint(out + entry)] = -math.inf if log_space else 0.0
        for _ in range(term_count):
            base = _Operands(out, left * batch_size, right * batch_size)
            if log_space:
                _multiply_logs(plan, work, loop, base, adjoint, step.kind == records.MAX_OUT)
            elif loop.run_length == 1:
                _multiply_entries(plan, work, loop, base, adjoint)
            else:
                _multiply_runs(plan, work, loop, base, adjoint)
            left, right = left + left_stride, right + right_stride
        out += block_size
        block += 1

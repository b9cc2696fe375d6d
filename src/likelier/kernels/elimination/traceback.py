"""MAP traceback and backward sampling, on the factors that an executed plan leaves."""

import math

from likelier.core.array_types import FloatArray, StateArray
from likelier.kernels.elimination.records import MAX_OUT, Plan
from likelier.kernels.jit import compile_kernel


@compile_kernel
def trace_back(
    plan: Plan, work: FloatArray, kind: int, uniforms: FloatArray, states: StateArray
) -> None:
    """Choose a state for each variable that a step of `kind` eliminated, in reverse order.

    `plan` and `work` are those of a one-row execution. For MAX_OUT the state is the argmax. For
    SUM_OUT it is sampled from the posterior, using `uniforms`. Both `uniforms` and `states` are
    [variable, sample].
    """
    log_space = plan.header[0].log_space
    for index in range(plan.header[0].step_count - 1, 0, -1):
        step = plan.steps[index]
        if step.kind != kind:
            continue
        eliminated = plan.axes[step.first_axis - 1]
        for row in range(states.shape[1]):
            out, left, right = step.start, plan.steps[step.left].start, plan.steps[step.right].start
            for axis_index in range(step.first_axis, step.end_axis):
                axis = plan.axes[axis_index]
                out += axis.stride * states[axis.node, row]
                left += axis.left * states[axis.node, row]
                right += axis.right * states[axis.node, row]
            remainder, total = uniforms[step.node, row], work[out]
            for state in range(eliminated.length):
                first = work[left + state * eliminated.left]
                second = work[right + state * eliminated.right]
                ratio = math.exp(first + second - total) if log_space else first * second / total
                if ratio > 0:
                    states[step.node, row] = state
                    remainder -= ratio
                    if (ratio >= 1) if kind == MAX_OUT else (remainder < 0):
                        break

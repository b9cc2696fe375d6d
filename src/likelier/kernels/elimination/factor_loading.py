"""The steps that copy a CPT, or the evidence on a node, into the work array."""

import math

from likelier.core.array_types import FloatArray
from likelier.kernels.elimination import records
from likelier.kernels.elimination.records import Batch, Graph, Inputs, Plan, Record, uint
from likelier.kernels.jit import compile_forceinline


@compile_forceinline
def locate_slices(graph: Graph, plan: Plan, inputs: Inputs, node: int, batch: Batch) -> bool:
    """Write to `plan.offsets[0]` the offset of each row's slice of the CPT of `node`.

    Return whether any member of the family is observed.
    """
    is_sliced = False
    for lane in range(batch.size):
        plan.offsets[0, lane] = graph.nodes[node].cpt_offset
    for link in range(graph.nodes[node].first_link, graph.nodes[node].own_link + 1):
        member, stride = graph.links[link].node, graph.links[link].stride
        # A variable of cardinality 1 is flagged as observed, even where its value is missing.
        if plan.variables[member].flags & records.OBSERVED and graph.nodes[member].cardinality > 1:
            for lane in range(batch.size):
                plan.offsets[0, lane] += stride * inputs.states[member, uint(batch.start + lane)]
            is_sliced = True
    return is_sliced


@compile_forceinline
def load_factor(
    graph: Graph, plan: Plan, inputs: Inputs, work: FloatArray, step: Record, batch: Batch
) -> None:
    """Execute a load step for each row of `batch`."""
    node, slices, plane = step.node, plan.offsets, uint(plan.header[0].log_space)
    start, entry_count, first_offset = step.start * batch.size, step.entry_count, step.first_offset
    if step.kind == records.LOAD_CPT:
        is_sliced = locate_slices(graph, plan, inputs, node, batch)
        if batch.size == 1:
            for entry in range(entry_count):
                parameter = slices[0, 0] + plan.entry_offsets[uint(first_offset + entry)]
                work[uint(start + entry)] = graph.parameters[plane, uint(parameter)]
        else:
            for entry in range(entry_count):
                offset, out = plan.entry_offsets[first_offset + entry], start + entry * batch.size
                value = graph.parameters[plane, uint(slices[0, 0] + offset)]
                for lane in range(0 if is_sliced else batch.size):
                    work[uint(out + lane)] = value
                for lane in range(batch.size if is_sliced else 0):
                    work[uint(out + lane)] = graph.parameters[plane, uint(slices[0, lane] + offset)]
        if not plan.variables[node].flags & records.VARIES_BY_ROW:
            return
    else:
        one, zero = (0.0, -math.inf) if plane else (1.0, 0.0)
        for entry in range(entry_count):
            for lane in range(batch.size):
                state = inputs.states[node, uint(batch.start + lane)]
                is_zero = (step.kind == records.LOAD_INDICATOR) & (state >= 0) & (state != entry)
                work[uint(start + entry * batch.size + lane)] = zero if is_zero else one
        if step.kind != records.LOAD_LIKELIHOOD:
            return
        for lane in range(batch.size):
            slices[0, lane] = graph.parameters.shape[1] + graph.nodes[node].state_offset
    # Overwrite the entries that have a value for each row.
    for entry in range(entry_count):
        offset = plan.entry_offsets[first_offset + entry]
        for lane in range(batch.size):
            slot = inputs.slots[uint(slices[0, lane] + offset)]
            if slot >= 0:
                value = inputs.row_values[plane, uint(slot), uint(batch.start + lane)]
                work[uint(start + entry * batch.size + lane)] = value

"""A cheap proof that evidence has nonzero probability: one feasible assignment that extends it.

A component that is disconnected from the query matters only if its probability is zero. A greedy
assignment costs far less than elimination, and leaves only the components where it fails. A group
is processed node by node, which gives better branch prediction than row by row.
"""

from numba.cpython.unsafe.numbers import trailing_zeros

from likelier.kernels.elimination import records
from likelier.kernels.elimination.pruning import NEVER_SLICED
from likelier.kernels.elimination.records import Graph, Inputs, Plan, uint
from likelier.kernels.jit import as_int64, compile_forceinline

_NEVER_PROVEN = records.HAS_INDICATOR | records.HAS_LIKELIHOOD | records.VARIES_BY_ROW


@compile_forceinline
def _locate_entry(graph: Graph, plan: Plan, child: int, varied: int, row: int) -> tuple[int, int]:
    """Return the entry of `child`'s CPT with the node `varied` in state 0, and that node's stride.

    The other members of the family take their assigned states. If one has none, the entry is < 0.
    """
    record = graph.nodes[uint(child)]
    entry, stride = record.cpt_offset, 0
    for index in range(record.first_link, record.own_link + 1):
        link = graph.links[uint(index)]
        state = plan.assignments[uint(link.node), uint(row)]
        if link.node == varied:
            stride = link.stride
        else:
            entry += link.stride * state - (state < 0) * 2**40
    return entry, stride


@compile_forceinline
def _assign_state(graph: Graph, plan: Plan, node: int, row: int) -> None:
    """Assign the most probable state given the parents, and the children that `node` completes."""
    record, weights = graph.nodes[uint(node)], plan.scratch[0]
    for state in range(record.cardinality):
        weights[state] = 1.0
    for link in range(record.own_link, record.end_link):
        child = graph.links[uint(link)].node
        is_intervened = plan.variables[uint(child)].flags & records.INTERVENED
        if child == node or (graph.nodes[uint(child)].has_zero and not is_intervened):
            entry, stride = _locate_entry(graph, plan, child, node, row)
            for state in range(record.cardinality if entry >= 0 else 0):
                weights[state] *= graph.parameters[0, uint(entry + state * stride)]
    best_state, best_weight = 0, weights[0]
    for state in range(1, record.cardinality):
        best_state = state if weights[state] > best_weight else best_state
        best_weight = max(weights[state], best_weight)
    plan.assignments[uint(node), uint(row)] = best_state


@compile_forceinline
def check_feasibility(graph: Graph, plan: Plan, inputs: Inputs, first_row: int) -> None:
    """Assign the free variables of the group at `first_row` greedily, in topological order.

    A bit of `unproven_rows` stays set only where the assignment does not prove a CPT entry > 0.
    """
    group_size = plan.header[0].group_size
    for node in range(len(graph.nodes)):
        is_free = inputs.flags[node] & NEVER_SLICED
        min_state = 0 if graph.nodes[node].cardinality == 1 else -1
        for row in range(group_size):
            state = inputs.states[node, uint(first_row + row)]
            plan.assignments[node, row] = -1 if is_free else max(state, min_state)
    for index in range(len(graph.nodes)):
        node = graph.nodes[index].sorted_node
        variable, flags = plan.variables[uint(node)], inputs.flags[uint(node)]
        pending = variable.relevant_rows
        if not pending or flags & records.INTERVENED or (group_size == 1 and variable.family_added):
            continue
        if not flags & NEVER_SLICED:
            pending &= ~variable.observed_rows
        while pending:
            _assign_state(graph, plan, node, as_int64(trailing_zeros(pending)))
            pending &= pending - 1
        unproven = -1 if flags & _NEVER_PROVEN else 0
        for row in range(group_size if graph.nodes[uint(node)].has_zero else 0):
            entry = _locate_entry(graph, plan, node, as_int64(-1), row)[0]
            unproven |= ((entry < 0) | (graph.parameters[0, uint(max(entry, 0))] == 0)) << row
        variable.unproven_rows = unproven

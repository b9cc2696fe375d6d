"""Barren-node pruning: only ancestors of the query and the evidence are relevant."""

from likelier.kernels.elimination import records
from likelier.kernels.elimination.records import Graph, Inputs, Plan, uint
from likelier.kernels.jit import compile_forceinline

NEVER_SLICED = records.QUERIED | records.HAS_INDICATOR
_NEVER_PRUNED = NEVER_SLICED | records.HAS_LIKELIHOOD | records.REQUIRED | records.MAXIMIZED


@compile_forceinline
def prune_group(graph: Graph, plan: Plan, inputs: Inputs, first_row: int) -> None:
    """Set each variable's row masks for the group that starts at `first_row`."""
    nodes, group_size = graph.nodes, plan.header[0].group_size
    all_rows = (1 << group_size) - 1
    for node in range(len(nodes)):
        variable, flags = plan.variables[node], inputs.flags[node]
        observed_rows = all_rows if nodes[node].cardinality == 1 else 0
        for row in range(group_size):
            observed_rows |= (inputs.states[node, uint(first_row + row)] >= 0) << row
        variable.observed_rows = observed_rows
        variable.relevant_rows = all_rows if flags & _NEVER_PRUNED else observed_rows
        may_be_zero = nodes[node].has_zero | (flags & records.VARIES_BY_ROW)
        variable.unproven_rows = all_rows if may_be_zero else 0
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index].sorted_node
        rows = 0 if inputs.flags[node] & records.INTERVENED else plan.variables[node].relevant_rows
        for link in range(nodes[node].first_link, nodes[node].own_link):
            plan.variables[uint(graph.links[uint(link)].node)].relevant_rows |= rows


@compile_forceinline
def set_row_flags(plan: Plan, inputs: Inputs) -> None:
    """Add the observations of the current row to the query's flags, and reset the last plan."""
    row = plan.header[0].group_row
    for node in range(len(plan.variables)):
        variable, flags = plan.variables[node], int(inputs.flags[node])
        evidence_flag = records.HAS_INDICATOR if flags & NEVER_SLICED else records.OBSERVED
        variable.flags = flags | (variable.observed_rows >> row & 1) * evidence_flag
        variable.family_added, variable.vertex, variable.bucket = 0, -1, 0

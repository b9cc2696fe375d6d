"""Removal of weak arcs that alone would make exact inference exceed the memory limit."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from likelier.core import limits
from likelier.core.diagnostics import emit_warning
from likelier.core.evidence import Evidence
from likelier.core.schema import Schema
from likelier.graph.dag import DAG, sort_topologically
from likelier.inference.exact import queries
from likelier.inference.exact.compiled_network import CompiledNetwork
from likelier.network.bayesian_network import BayesianNetwork, compute_cpt_shapes
from likelier.network.tabular_cpd import FixedCPT

_MAX_BYTES = limits.DEFAULT_MEMORY_LIMIT // 4
"""For all marginals at once. The rest is a margin for queries with worse elimination orders."""
_MAX_LOSS = 0.25
"""The fraction of the arcs' total gain that pruning may give up."""

type ParentGains = Sequence[dict[int, float]]
"""[child]: its parents, best first, each with what it adds to the score of those before it."""


def prune_arcs(
    schema: Schema, gains: ParentGains, required: DAG, max_bytes: int | None = None
) -> DAG:
    """Return the graph of `gains` without as few of its weakest arcs as makes inference tractable.

    The `required` arcs and each variable's first parent stay. If strong arcs would have to go too,
    the data call for a wide graph, and it is returned unpruned. Given `max_bytes`, that limit
    is met whatever the arcs' strength, and with no warning.
    """
    is_tractable = partial(_is_tractable, schema, max_bytes=max_bytes or _MAX_BYTES)
    full_dag = tuple(map(tuple, gains))
    if is_tractable(full_dag):
        return full_dag
    # An arc is as strong as the strongest later one, whose gain may depend on it.
    strengths: dict[tuple[int, int], float] = {}
    for child, parents in enumerate(full_dag):
        maxima = accumulate(reversed(gains[child].values()), max)
        strengths.update(zip(((parent, child) for parent in parents[:0:-1]), maxima, strict=False))

    def prune_up_to(threshold: float) -> DAG:
        dag = list(map(list, full_dag))
        for (parent, child), strength in strengths.items():
            if strength <= threshold and parent not in required[child]:
                dag[child].remove(parent)
        return tuple(map(tuple, dag))

    def sum_gains(dag: DAG) -> float:
        return sum(gains[child][parent] for child, parents in enumerate(dag) for parent in parents)

    levels = sorted(set(strengths.values()))
    index = bisect_left(levels, True, key=lambda level: is_tractable(prune_up_to(level)))
    if max_bytes is not None:
        return prune_up_to(levels[index] if index < len(levels) else math.inf)
    if index == len(levels):
        return full_dag
    if sum_gains(pruned := prune_up_to(levels[index])) < (1 - _MAX_LOSS) * sum_gains(full_dag):
        return full_dag
    arc_count, kept_count = sum(map(len, full_dag)), sum(map(len, pruned))
    emit_warning(
        t"Pruned the weakest {arc_count - kept_count:,} of the {arc_count:,} arcs found, so that "
        t"exact inference fits in memory. Set {'max_parents':ref} to keep them all."
    )
    return pruned


def _is_tractable(schema: Schema, dag: DAG, max_bytes: int) -> bool:
    """Return whether all the marginals of `dag` can be computed within `max_bytes`."""
    if _has_small_cliques(schema, dag, max_bytes):
        return True
    cpts = (FixedCPT(np.full(shape, 1 / shape[-1])) for shape in compute_cpt_shapes(schema, dag))
    compiled = CompiledNetwork(BayesianNetwork(schema, dag, tuple(cpts)))
    cost = queries.estimate_cost(compiled, Evidence.create_empty(len(schema)), None)
    return cost.bytes <= max_bytes


def _has_small_cliques(schema: Schema, dag: DAG, max_bytes: int) -> bool:
    """Return whether eliminating children first is cheap enough, without loading the planner."""
    order = sort_topologically(dag, schema.names)
    ranks = {node: rank for rank, node in enumerate(order)}
    neighbors, entry_count = list(map(set, dag)), 0
    for node in reversed(order):
        entry_count += math.prod(schema.cardinalities[index] for index in (node, *neighbors[node]))
        if 16 * entry_count > max_bytes:
            return False
        if neighbors[node]:
            last = max(neighbors[node], key=ranks.__getitem__)
            neighbors[last] |= neighbors[node] - {last}
    return True

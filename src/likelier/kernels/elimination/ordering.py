"""Greedy elimination orders for one component: min-size, then randomized weighted min-fill.

The vertices of the moral graph are the free variables. Each has an adjacency bitset of `words`
64-bit words, which includes the vertex itself.
"""

import math

from numba.cpython.unsafe.numbers import trailing_zeros

from likelier.kernels.elimination import records
from likelier.kernels.elimination.records import Graph, Plan, uint
from likelier.kernels.jit import as_int64, compile_forceinline, compile_helper

_ONE = uint(1)
_LOG_UNIT = math.log(2) / 1024
_MAX_LOG_SIZE = math.log(records.MAX_FACTOR_SIZE) / _LOG_UNIT
_TIER = 1e13  # Exceeds any score, so that sums precede maxima, and queried variables come last.
_ATTEMPT_COST = 4000  # The cost of one attempt, in multiplications for each vertex.
_MAX_ATTEMPTS = 32


@compile_forceinline
def get_first_link(graph: Graph, plan: Plan, node: int) -> int:
    """Return the first link of the family of `node`. An intervention removes its parents."""
    is_intervened = plan.variables[node].flags & records.INTERVENED
    link: int = graph.nodes[node].own_link if is_intervened else graph.nodes[node].first_link
    return link


@compile_forceinline
def _add_neighbor(graph: Graph, plan: Plan, words: int, vertex: int, neighbor: int) -> None:
    word, bit = vertex * words + (neighbor >> 6), _ONE << uint(neighbor & 63)
    if not plan.adjacency[word] & bit:
        plan.adjacency[word] |= bit
        node = plan.component[neighbor].node
        plan.component[vertex].log_size += graph.nodes[node].log_cardinality


@compile_forceinline
def _moralize_component(graph: Graph, plan: Plan, words: int) -> None:
    """Connect the free variables that share a CPT."""
    header, component = plan.header[0], plan.component
    for word in range(header.free_count * words):
        plan.adjacency[word] = 0
    for vertex in range(header.free_count):
        record = component[vertex]
        record.log_size, record.is_stale, record.trial_order = 0, 1, vertex
    for index in range(header.family_count):
        child = component[index].family
        first_link, end_link = get_first_link(graph, plan, child), graph.nodes[child].own_link + 1
        for link in range(first_link, end_link):
            member = plan.variables[graph.links[link].node]
            if not member.flags & records.OBSERVED:
                for other_link in range(first_link, end_link):
                    other = plan.variables[graph.links[other_link].node]
                    if not other.flags & records.OBSERVED:
                        _add_neighbor(graph, plan, words, member.vertex, other.vertex)


@compile_forceinline
def _compute_fill_weight(graph: Graph, plan: Plan, words: int, vertex: int) -> float:
    """Return the sum, over the fill edges of `vertex`, of the product of their cardinalities."""
    fill_weight, adjacency, component = 0.0, plan.adjacency, plan.component
    for word in range(words):
        neighbors = adjacency[vertex * words + word]
        while neighbors:
            neighbor = word * 64 + as_int64(trailing_zeros(neighbors))
            neighbors &= neighbors - _ONE
            total = 0
            for index in range(word + 1):
                fill = adjacency[vertex * words + index] & ~adjacency[neighbor * words + index]
                while fill:
                    other = index * 64 + as_int64(trailing_zeros(fill))
                    fill &= fill - _ONE
                    total += graph.nodes[component[other].node].cardinality * (other < neighbor)
            fill_weight += total * graph.nodes[component[neighbor].node].cardinality
    return fill_weight


@compile_forceinline
def _score_vertex(graph: Graph, plan: Plan, words: int, vertex: int, attempt: int) -> float:
    """Return a priority, lowest first: clique size, plus fill from attempt 1, with noise from 2."""
    node, log_size = plan.component[vertex].node, plan.component[vertex].log_size
    flags = plan.variables[node].flags
    if flags & records.QUERIED:
        return float(3 * _TIER + node)
    score = float(log_size)
    if log_size > _MAX_LOG_SIZE:
        score += _TIER / 2
    elif attempt:
        score += 2048 * math.sqrt(_compute_fill_weight(graph, plan, words, vertex))
    if attempt > 1:  # A multiplicative hash gives a deterministic factor in [1, 1.5).
        score *= 1 + (((vertex + 1) * (2 * attempt + 1) * 2654435761 >> 12) & 1023) / 2048
    return score + _TIER if flags & records.MAXIMIZED else score


@compile_forceinline
def _eliminate_vertex(graph: Graph, plan: Plan, words: int, vertex: int) -> None:
    """Connect the neighbors of `vertex` to each other, and remove it from the graph."""
    adjacency, component = plan.adjacency, plan.component
    own_word, own_bit = vertex >> 6, _ONE << uint(vertex & 63)
    adjacency[vertex * words + own_word] &= ~own_bit
    for word in range(words):
        neighbors = adjacency[vertex * words + word]
        while neighbors:
            neighbor = word * 64 + as_int64(trailing_zeros(neighbors))
            neighbors &= neighbors - _ONE
            adjacency[neighbor * words + own_word] &= ~own_bit
            component[neighbor].log_size -= graph.nodes[component[vertex].node].log_cardinality
            component[neighbor].is_stale = 1
            for index in range(words):
                fill = adjacency[vertex * words + index] & ~adjacency[neighbor * words + index]
                while fill:
                    other = index * 64 + as_int64(trailing_zeros(fill))
                    fill &= fill - _ONE
                    _add_neighbor(graph, plan, words, neighbor, other)


@compile_forceinline
def _build_trial_order(graph: Graph, plan: Plan, attempt: int, max_cost: float) -> float:
    """Fill `trial_order` greedily. Return its cost, or infinity once that reaches `max_cost`."""
    vertex_count, component, scores = plan.header[0].free_count, plan.component, plan.scratch[0]
    words = (vertex_count + 63) >> 6
    _moralize_component(graph, plan, words)
    cost = 0.0
    for rank in range(vertex_count):
        best, min_score = rank, math.inf
        for index in range(rank, vertex_count):
            vertex = component[index].trial_order
            if component[vertex].is_stale:
                component[vertex].is_stale = 0
                scores[index] = _score_vertex(graph, plan, words, vertex, attempt)
            if scores[index] < min_score:
                best, min_score = index, scores[index]
        vertex = component[best].trial_order
        component[best].trial_order, scores[best] = component[rank].trial_order, scores[rank]
        component[rank].trial_order = vertex
        cost += math.exp(component[vertex].log_size * _LOG_UNIT)
        if cost >= max_cost:
            return math.inf
        _eliminate_vertex(graph, plan, words, vertex)
    return cost


@compile_helper
def find_elimination_order(graph: Graph, plan: Plan, execution_count: int) -> bool:
    """Fill `best_order`, and return False if every attempt exceeds `MAX_FACTOR_SIZE`.

    The number of attempts grows with the cost of executing the plan `execution_count` times.
    """
    vertex_count, component = plan.header[0].free_count, plan.component
    best_cost = records.MAX_FACTOR_SIZE
    for attempt in range(_MAX_ATTEMPTS):
        cost = _build_trial_order(graph, plan, attempt, best_cost)
        if cost < best_cost:
            best_cost = cost
            for rank in range(vertex_count):
                component[rank].best_order = component[component[rank].trial_order].node
        if attempt and best_cost == records.MAX_FACTOR_SIZE:
            return False
        if best_cost * execution_count < _ATTEMPT_COST * vertex_count * (attempt + 0.25):
            break
    return True

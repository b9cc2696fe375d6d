"""The layered (Sugiyama) layout of a graph's boxes and arrows, in inches.

fast-sugiyama assigns the nodes to layers, orders each layer to reduce crossings, and gives an arc a
dummy vertex in each layer that it crosses. This module spaces the layers for boxes of unequal size.
An arrow bends only between layers, so it never passes under a box. A vertex is a node or a dummy,
and dummies are numbered after the nodes. A segment joins two consecutive vertices of an arc.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched, count, pairwise
from typing import NamedTuple

import numpy as np
lazy from scipy.cluster.hierarchy import DisjointSet
lazy from scipy.optimize import isotonic_regression

from likelier.core.array_types import FloatArray, IntArray
from likelier.core.errors import import_extra

type Arc = tuple[int, int]
type VertexLists = list[list[int]]

_BOX_GAP, _ARROW_GAP, _LAYER_GAP = 0.2, 0.075, 0.36
_PAGE_ASPECT = np.array([1.4, 1.0])
_SWEEP_COUNT = 60
_MAX_SIBLINGS_PER_LAYER = 6


class Layout(NamedTuple):
    corners: FloatArray
    """[node, x or y]: the top left of each box. y increases downwards."""
    routes: list[FloatArray]
    """For each arc, [point, x or y]: the start, then three points for each cubic Bézier curve."""
    size: FloatArray
    """[width or height]"""


def compute_layout(sizes: FloatArray, arcs: Sequence[Arc]) -> Layout:
    """Lay out boxes of `sizes` [node, width or height] and the (parent, child) `arcs`.

    The layers run top to bottom or left to right, whichever fits a page better.
    """
    candidates = []
    sinks = sorted(set(range(len(sizes))).difference(parent for parent, _ in arcs))
    for tier_count in sorted({1, 2, round(len(sinks) ** 0.5 * 0.8) or 1}):
        layers, paths = _assign_layers(len(sizes), arcs, _stagger_sinks(sinks, arcs, tier_count))
        corners, routes, size = _assign_coordinates(sizes[:, ::-1], layers, paths)
        transposed = Layout(corners[:, ::-1], [route[:, ::-1] for route in routes], size[::-1])
        candidates += [_assign_coordinates(sizes, layers, paths), transposed]
    return min(candidates, key=lambda layout: (layout.size / _PAGE_ASPECT).max())


def _stagger_sinks(sinks: Sequence[int], arcs: Sequence[Arc], tier_count: int) -> list[Arc]:
    """Return invisible arcs that split many sibling sinks, as in naive Bayes, into tiers."""
    first_parents = {child: parent for parent, child in reversed(arcs)}
    siblings = defaultdict(list)
    for sink in filter(first_parents.__contains__, sinks):
        siblings[first_parents[sink]].append(sink)
    groups = (group for group in siblings.values() if len(group) > _MAX_SIBLINGS_PER_LAYER)
    chains = (chain for group in groups for chain in batched(group, tier_count, strict=False))
    return [arc for chain in chains for arc in pairwise(chain)]


def _assign_layers(
    node_count: int, arcs: Sequence[Arc], invisible_arcs: Sequence[Arc]
) -> tuple[VertexLists, VertexLists]:
    """Return the ordered vertices of each layer, and of each arc's path from parent to child."""
    visible_arcs, all_arcs = set(arcs), (*arcs, *invisible_arcs)
    components = DisjointSet(range(node_count))
    for parent, child in arcs:
        components.merge(parent, child)
    layers, paths, dummy_ids = defaultdict(list), {}, count(node_count)
    for nodes in sorted(sorted(subset) for subset in components.subsets() if len(subset) > 1):
        # The library numbers its dummies after the nodes, so those get the local ids 0, 1, 2...
        vertices, local_ids = dict(enumerate(nodes)), {node: i for i, node in enumerate(nodes)}
        edges = [(local_ids[u], local_ids[v]) for u, v in all_arcs if u in local_ids]
        from_edges = import_extra("fast_sugiyama", "plot").from_edges
        ((points, _, _, segments),) = from_edges(edges, vertex_spacing=1, dummy_vertices=True)
        successors = dict(segments)
        for path in sorted(list(segment) for segment in segments if segment[0] < len(nodes)):
            while path[-1] >= len(nodes):
                path.append(successors[path[-1]])
            if (arc := (vertices[path[0]], vertices[path[-1]])) in visible_arcs:
                vertices |= {dummy: next(dummy_ids) for dummy in path[1:-1]}
                paths[arc] = [vertices[local_id] for local_id in path]
        layer_ys = sorted({y for _, (_, y) in points}, reverse=True)
        for (_, y), vertex in sorted((point, vertices[i]) for i, point in points if i in vertices):
            layers[layer_ys.index(y)].append(vertex)
    ordered_layers = [layers[index] for index in sorted(layers)]
    # Isolated nodes follow in layers of their own.
    isolated = sorted(set(range(node_count)).difference(*ordered_layers))
    layer_sizes = [sum(vertex < node_count for vertex in layer) for layer in ordered_layers]
    layer_size = max([round(node_count**0.5), *layer_sizes])
    ordered_layers += map(list, batched(isolated, layer_size, strict=False))
    return ordered_layers, [paths[arc] for arc in arcs]


def _assign_coordinates(sizes: FloatArray, layers: VertexLists, paths: VertexLists) -> Layout:
    """Return the layout in which `layers` run from top to bottom."""
    widths, heights = np.pad(sizes, ((0, sum(map(len, layers)) - len(sizes)), (0, 0))).T
    segments = np.array([pair for path in paths for pair in pairwise(path)], int).reshape(-1, 2)
    x = _compute_centers(layers, widths, segments)
    top, bottom, y = np.zeros(len(widths)), np.zeros(len(widths)), 0.0
    for layer in layers:
        top[layer], bottom[layer] = y, y + heights[layer].max()
        offsets = np.abs(np.diff(x[segments[np.isin(segments[:, 0], layer)]]))
        y = bottom[layer[0]] + _LAYER_GAP + min(0.09 * offsets.max(initial=0), 0.6)
    box_top = (top + bottom - heights) / 2
    exits, entries = _assign_ports(segments, x, widths), _assign_ports(segments[:, ::-1], x, widths)
    routes = []
    for path in paths:
        points = [(exits[path[0], path[1]], box_top[path[0]] + heights[path[0]])]
        for upper, lower in pairwise(path):
            start_x, end_x = exits[upper, lower], entries[lower, upper]
            start_y, end_y = bottom[upper], top[lower] - 0.07  # An arrowhead needs a straight end.
            mid_y = (start_y + end_y) / 2
            points += [*[(start_x, start_y)] * 3, (start_x, mid_y), (end_x, mid_y), (end_x, end_y)]
        routes.append(np.array(points + [(points[-1][0], box_top[path[-1]])] * 3))
    corners = np.column_stack([x - widths / 2, box_top])[: len(sizes)]
    return Layout(corners, routes, np.array([(x + widths / 2).max(), bottom.max()]))


def _compute_centers(layers: VertexLists, widths: FloatArray, segments: IntArray) -> FloatArray:
    """Return x [vertex], as near to its neighbors' mean as the order within its layer allows."""
    vertices, neighbors = np.concatenate([segments, segments[:, ::-1]]).T
    weights = np.bincount(vertices, minlength=len(widths)) + 0.1  # The 0.1 pulls towards x = 0.
    spacings, x = np.where(widths > 0, widths + _BOX_GAP, _ARROW_GAP), np.zeros(len(widths))
    for layer in [*layers, *layers[::-1]] * (_SWEEP_COUNT // 2):
        barycenters = (np.bincount(vertices, x[neighbors], len(widths)) / weights)[layer]
        packed = spacings[layer].cumsum() - spacings[layer] / 2
        x[layer] = packed + isotonic_regression(barycenters - packed, weights=weights[layer]).x
    x -= (x - widths / 2).min()
    return x


def _assign_ports(segments: IntArray, x: FloatArray, widths: FloatArray) -> dict[Arc, float]:
    """Return the x at which each segment meets its first vertex, in the order of its other end."""
    adjacency, ports = defaultdict(list), {}
    for vertex, neighbor in segments.tolist():
        adjacency[vertex].append(neighbor)
    for vertex, neighbors in adjacency.items():
        gap = min(0.8 * widths[vertex] / len(neighbors), 0.2)
        for index, neighbor in enumerate(sorted(neighbors, key=x.__getitem__)):
            ports[vertex, neighbor] = x[vertex] + gap * (index - (len(neighbors) - 1) / 2)
    return ports

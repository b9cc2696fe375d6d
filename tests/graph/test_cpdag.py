from collections import defaultdict
from itertools import combinations, product

import numpy as np
import pytest

from likelier.core.errors import NetworkError
from likelier.graph.cpdag import compute_cpdag, compute_shd
from likelier.graph.dag import sort_topologically


def list_arcs(graph):
    return {(parent, child) for child, parents in enumerate(graph) for parent in parents}


def find_skeleton_and_colliders(graph):
    """Two graphs are equivalent exactly when they share these (Verma and Pearl)."""
    skeleton = frozenset(map(frozenset, list_arcs(graph)))
    return skeleton, frozenset(
        (child, frozenset(pair))
        for child, parents in enumerate(graph)
        for pair in combinations(parents, 2)
        if frozenset(pair) not in skeleton
    )


def enumerate_classes(nodes):
    pairs, classes = list(combinations(range(nodes), 2)), defaultdict(list)
    for directions in product((0, 1, -1), repeat=len(pairs)):
        arcs = [
            pair[::direction]
            for pair, direction in zip(pairs, directions, strict=True)
            if direction
        ]
        graph = tuple(tuple(p for p, c in arcs if c == child) for child in range(nodes))
        try:
            sort_topologically(graph, "abcde")
        except NetworkError:
            continue
        classes[find_skeleton_and_colliders(graph)].append(graph)
    return list(classes.values())


@pytest.mark.parametrize(("nodes", "count"), [(1, 1), (3, 11), (4, 185), (5, 8782)])
def test_an_arc_is_directed_when_every_equivalent_graph_has_it(nodes, count):
    classes = enumerate_classes(nodes)
    assert len(classes) == count
    for members in classes:
        shared = set.intersection(*map(list_arcs, members))
        others = {tuple(sorted(arc)) for arc in list_arcs(members[0]) - shared}
        assert all(compute_cpdag(graph) == (shared, others) for graph in members)


def test_distance_counts_the_pairs_that_two_classes_join_differently():
    classes, rng = enumerate_classes(4), np.random.default_rng(0)
    for one, other in rng.integers(len(classes), size=(500, 2)):
        first, second = (set.union(*map(list_arcs, classes[index])) for index in (one, other))
        differing = {frozenset(arc) for arc in first ^ second}
        assert compute_shd(classes[one][0], classes[other][-1]) == len(differing)
    assert all(compute_shd(members[0], members[-1]) == 0 for members in classes)

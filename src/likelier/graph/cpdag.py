"""Markov equivalence classes of DAGs, as completed partially directed graphs (CPDAGs)."""

from likelier.graph.dag import DAG, sort_topologically

type Pairs = set[tuple[int, int]]


def compute_cpdag(dag: DAG) -> tuple[Pairs, Pairs]:
    """Return the (parent, child) arcs that all equivalent graphs share, and the (low, high) edges
    whose direction differs among them. This is Chickering's labelling (1995).

    >>> compute_cpdag(((), (0,), (1,)))
    (set(), {(0, 1), (1, 2)})
    >>> sorted(compute_cpdag(((), (), (0, 1)))[0])
    [(0, 2), (1, 2)]
    """
    order = sort_topologically(dag, [str(node) for node in range(len(dag))])
    ranks = {node: rank for rank, node in enumerate(order)}
    compelled: list[set[int]] = [set() for _ in dag]
    for child in order:
        if parents := set(dag[child]):
            latest = max(parents, key=ranks.__getitem__)
            collides = not parents <= {latest, *dag[latest]}
            continues = not compelled[latest] <= parents
            compelled[child] = parents if collides or continues else compelled[latest]
    arcs = {(parent, child) for child, parents in enumerate(dag) for parent in parents}
    directed = {(parent, child) for parent, child in arcs if parent in compelled[child]}
    return directed, {(min(arc), max(arc)) for arc in arcs - directed}


def compute_shd(first: DAG, second: DAG) -> int:
    """Return the structural Hamming distance between two graphs' equivalence classes: the number
    of node pairs that are adjacent in only one, or whose edges differ in orientation.

    >>> chain, fork, collider = ((), (0,), (1,)), ((1,), (), (1,)), ((), (0, 2), ())
    >>> compute_shd(chain, fork), compute_shd(chain, collider)
    (0, 2)
    """
    (arcs, edges), (other_arcs, other_edges) = compute_cpdag(first), compute_cpdag(second)
    return len({frozenset(pair) for pair in (arcs ^ other_arcs) | (edges ^ other_edges)})

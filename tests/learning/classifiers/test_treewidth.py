from likelier.learning.classifiers.treewidth import EliminationCliques


def test_a_clique_may_not_exceed_its_budget():
    # 2**21 / 5 / 2 entries hold four columns of 20 states, but not five.
    cliques = EliminationCliques(range(5), [20] * 5, class_count=2)
    cliques.add_arcs(3, [0, 1, 2])
    assert cliques.allows_arcs(4, [0, 1, 3])
    assert not cliques.allows_arcs(4, [0, 1, 2, 3])


def test_fill_in_edges_count_against_the_budget():
    cliques = EliminationCliques(range(6), [20] * 6, class_count=2)
    cliques.add_arcs(4, [0, 1, 2])
    assert cliques.allows_arcs(5, [2, 3])
    assert not cliques.allows_arcs(5, [3, 4])

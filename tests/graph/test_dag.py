import pytest

import likelier as lk
from likelier.core.schema import Schema, Variable
from likelier.graph.dag import build_dag, find_ancestors, is_d_separated, sort_topologically

SCHEMA = Schema(tuple(Variable(name, (0, 1)) for name in "abcd"))


def test_arcs_keep_their_order_and_count_once():
    assert build_dag([("c", "a"), ["b", "a"], ("c", "a")], SCHEMA) == ((2, 1), (), (), ())


@pytest.mark.parametrize(
    ("arcs", "message"),
    [
        ([("b", "c"), ("c", "d"), ("d", "b"), ("d", "a")], "cycle: d -> b -> c -> d"),
        ([("a", "a")], "cycle: a -> a"),
        (("a", "b"), "pair, not 'a'"),
        ([("a", "b", "c")], "pair"),
    ],
)
def test_invalid_arcs_are_rejected(arcs, message):
    with pytest.raises(lk.NetworkError, match=message):
        build_dag(arcs, SCHEMA)


def test_a_long_chain_needs_no_recursion():
    chain = (*((node + 1,) for node in range(5000)), ())
    assert sort_topologically(chain, ()) == list(range(5000, -1, -1))
    assert len(find_ancestors(chain, [0])) == 5001
    assert not is_d_separated(chain, [0], [5000], [])
    assert is_d_separated(chain, [0], [5000], [2500])

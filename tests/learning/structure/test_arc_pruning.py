import pytest

import likelier as lk
from likelier.learning.structure import arc_pruning


@pytest.fixture(scope="module")
def frame(build_correlated_frame):
    # The search sorts columns by name, so in this order it plans the same queries as the model.
    return build_correlated_frame(20, 2000).sort_index(axis=1)


@pytest.fixture(scope="module")
def unpruned(frame):
    return lk.fit(frame)


def test_weak_arcs_are_pruned_until_all_marginals_fit_in_memory(frame, unpruned, monkeypatch):
    max_bytes = unpruned.cost().bytes / 4
    monkeypatch.setattr(arc_pruning, "_MAX_BYTES", max_bytes)
    with pytest.warns(lk.LikelierWarning, match="Pruned the weakest.*max_parents"):
        pruned = lk.fit(frame)
    assert pruned.cost().bytes <= max_bytes
    assert set(pruned.arcs) < set(unpruned.arcs)
    assert lk.fit(frame, max_parents=10).arcs == unpruned.arcs


def test_required_arcs_are_never_pruned(frame, unpruned, monkeypatch):
    monkeypatch.setattr(arc_pruning, "_MAX_BYTES", unpruned.cost().bytes / 4)
    assert set(lk.fit(frame, require=unpruned.arcs).arcs) >= set(unpruned.arcs)


@pytest.mark.filterwarnings("error")
def test_a_stack_prunes_its_learned_member_to_a_strict_limit(frame, monkeypatch):
    monkeypatch.setattr("likelier.stacking.member_fitting._MAX_INFERENCE_BYTES", 1)
    stack = lk.fit(frame, frame.columns[0]).stack
    assert max(map(len, stack.members[stack.names.index("learn")].parents)) == 1


def test_strong_arcs_are_never_pruned(sprinkler_frame, true_arcs, monkeypatch):
    monkeypatch.setattr(arc_pruning, "_is_tractable", lambda _, dag, **__: max(map(len, dag)) < 2)
    collider = sprinkler_frame[["rain", "sprinkler", "wet"]]
    assert set(lk.fit(collider).arcs) == set(true_arcs[1:3])

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from likelier.graph.layered_layout import compute_layout

pytest.importorskip("fast_sugiyama")


def sample_route(route):
    """Return points on a chain of cubic Bézier curves."""
    t = np.linspace(0, 1, 12)[:, None]
    bernstein_basis = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    return np.vstack(
        [bernstein_basis @ route[start : start + 4] for start in range(0, len(route) - 1, 3)]
    )


@given(st.integers(1, 30), st.sampled_from([0, 0.03, 0.08, 0.3]), st.booleans(), st.integers(0, 99))
def test_boxes_are_disjoint_and_arrows_touch_only_their_endpoints(
    node_count, density, has_hub, seed
):
    rng = np.random.default_rng(seed)
    order, sizes = rng.permutation(node_count).tolist(), rng.uniform(0.3, 2, (node_count, 2))
    arcs = [
        a for a in combinations(order, 2) if rng.random() < density or (has_hub and order[0] in a)
    ]
    layout = compute_layout(sizes, arcs)
    # Boxes shrink by more than the rounding error, so that touching first is not entering it.
    low, high = layout.corners + 1e-9, layout.corners + sizes - 1e-9
    assert (low >= 0).all()
    assert (high <= layout.size).all()
    for first, second in combinations(range(node_count), 2):
        assert (high[first] < low[second]).any() or (high[second] < low[first]).any()
    for arc, route in zip(arcs, layout.routes, strict=True):
        points = sample_route(route)[:, None]
        assert not ((low < points) & (points < high)).all(axis=2).any()
        for node, end in zip(arc, route[[0, -1]], strict=True):
            assert ((low[node] - 1e-6 < end) & (end < high[node] + 1e-6)).all()
    assert np.array_equal(compute_layout(sizes, arcs).corners, layout.corners)


def test_naive_bayes_children_span_several_layers():
    size = compute_layout(np.ones((41, 2)), [(0, child) for child in range(1, 41)]).size
    assert size.max() < 2.5 * size.min()

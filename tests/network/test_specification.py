import itertools

import numpy as np
import pytest

from likelier.core.errors import LimitError, NetworkError
from likelier.network.specification import build_network, given, noisy_max, noisy_or

COIN = {"yes": 0.5, "no": 0.5}
FLAG = {True: 0.5, False: 0.5}


def test_cpts_are_keyed_by_label_in_any_order():
    network = build_network(
        {
            "slip": given(
                ["wet", "shoes"],
                {("no", 2): {"fall": 0.1, "stay": 0.9}, ("yes", "1"): {"stay": 0.4, "fall": 0.6}},
                otherwise={"fall": 0, "stay": 1},
            ),
            "shoes": {1: 0.333, 2: 0.333, 3: 0.333},
            "wet": given("shoes", {3: COIN, 2: {"no": 1, "yes": 0}, 1: COIN}),
        }
    )
    assert network.arcs == [("wet", "slip"), ("shoes", "slip"), ("shoes", "wet")]
    assert network.schema[1].states == (1, 2, 3)
    assert network.cpts[0][..., 0].tolist() == [[0.6, 0, 0], [0, 0.1, 0]]
    np.testing.assert_allclose(network.cpts[1], 1 / 3, rtol=1e-15)
    assert network.cpts[2][1].tolist() == [0, 1]


def test_noisy_or_finds_the_present_state_by_label_and_not_by_index():
    network = build_network(
        {
            "flu": {"no": 0.9, "yes": 0.1},
            "cold": {"bad": 0.1, "none": 0.8, "slight": 0.1},
            "fever": noisy_or(
                {"flu": 0.8, "cold": {"bad": 0.5, "slight": 0.1}},
                leak=0.01,
                present="yes",
                absent="no",
            ),
        }
    )
    assert network.schema[2].states == ("yes", "no")
    np.testing.assert_allclose(network.cpts[2][..., 1], 0.99 * np.outer([1, 0.2], [0.5, 1, 0.9]))


def test_a_rare_leak_keeps_its_digits():
    network = build_network({"a": FLAG, "b": noisy_or({"a": 0.5}, leak=1e-20)})
    assert network.cpts[1][1, 0] == 1e-20


def test_noisy_max_equals_the_highest_of_independent_draws():
    rng, levels = np.random.default_rng(0), ["none", "mild", "bad", "dire"]
    first, second, leak = (rng.dirichlet(np.ones(4), size) for size in (3, 2, None))

    def build_row(values):
        return dict(zip(levels[1:], values[1:], strict=True))

    causes = {
        "a": dict(zip("xyz", map(build_row, first), strict=True)),
        "b": dict(zip(COIN, map(build_row, second), strict=True)),
    }
    pain = noisy_max(levels, causes, leak=build_row(leak))
    network = build_network({"a": dict.fromkeys("xyz", 1 / 3), "b": COIN, "pain": pain})
    expected = np.zeros((3, 2, 4))
    for i, j, k in itertools.product(range(4), repeat=3):
        expected[..., max(i, j, k)] += np.outer(first[:, i], second[:, j]) * leak[k]
    np.testing.assert_allclose(network.cpts[2], expected)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ({"x": 0.5, "y": 0.6}, "CPT of 'b' sums to 1.1"),
        (given("a", {"yes": COIN, "no": {"yes": 0.5, "no": 0.6}}), "'b' for a = no sums to 1.1"),
        (given("a", {"yes": COIN}), "row of 'b' for a = no is missing"),
        (given("a", {"yes": COIN, "noo": COIN}), "'a' has no state 'noo'. Did you mean 'no'"),
        (given("a", {"yes": COIN, "Yes": COIN}), "for a = yes is given twice"),
        (given("a", {"yes": COIN, "no": {"ys": 0.5, "no": 0.5}}), "'b' has no state 'ys'"),
        (given("a", {"yes": COIN, "no": {"no": 1}}), "no probability for 'yes'"),
        (given("a", {("yes", "no"): COIN}), "one state each of 'a'"),
        (given("aa", {"yes": COIN}), "'aa', which is not a variable. Did you mean 'a'"),
        (given(["a", "a"], {}, otherwise=COIN), "same parent twice"),
        (given("b", {}, otherwise=COIN), "cycle: b -> b"),
        (given("a", {}), "In 'b': Expected a dict"),
        ({"yes": COIN, "no": COIN}, r"For parents, use given"),
        ([0.5, 0.5], "In 'b': Expected a dict"),
        ({}, "'b' has no states"),
        ({None: 1}, "A state must be"),
        ({"x": "0.5", "y": 0.5}, "'0.5' is not a probability"),
        ({"x": -0.5, "y": 1.5}, "-0.5 is not a probability"),
        ({"x": np.nan}, "nan is not a probability"),
        (noisy_or({"a": 0.8}), "effect of 'a' on 'b': 'a' has no state 'true'"),
        (noisy_or({"a": {"yes": 80}}), "80 is not a probability"),
        (noisy_or({}, leak=-1), "leak of 'b'"),
        (noisy_max([0, 1, 2], {"a": {"yes": {1: 0.6, 2: 0.6}}}), "for a = yes sums to 1.2"),
        (noisy_max([0, 1], {"a": {"yes": {3: 0.6}}}), "'b' has no state '3'"),
        (noisy_max([0, 1], {"a": 0.5}), "Expected a dict"),
    ],
)
def test_an_error_names_its_cause(node, message):
    with pytest.raises(NetworkError, match=message):
        build_network({"a": COIN, "b": node})


def test_an_oversized_cpt_is_rejected_before_allocation():
    causes = [f"cause {index}" for index in range(28)]
    spec = {**dict.fromkeys(causes, FLAG), "effect": noisy_or(dict.fromkeys(causes, 0.1))}
    with pytest.raises(LimitError, match="'effect'"):
        build_network(spec)

import numpy as np
import pytest

import likelier as lk


def test_a_required_arc_needs_no_support(sprinkler_frame):
    arcs = [("coin", "slip"), ("wet", "rain")]
    assert set(arcs) <= set(lk.fit(sprinkler_frame, require=arcs).arcs)


def test_forbidding_an_arc_allows_its_reverse(sprinkler_frame):
    for arc in [("season", "rain"), ("rain", "season")]:
        assert arc[::-1] in lk.fit(sprinkler_frame[["season", "rain"]], forbid=[arc]).arcs


def test_no_arc_runs_to_an_earlier_tier(sprinkler_frame):
    tiers = [["slip"], ["wet", "coin"], ["rain"]]
    rank = {name: index for index, tier in enumerate(tiers) for name in tier}
    arcs = lk.fit(sprinkler_frame, tiers=tiers).arcs
    assert ("slip", "wet") in arcs
    assert all(rank[parent] <= rank[child] for parent, child in arcs if {parent, child} <= {*rank})


@pytest.mark.parametrize("max_parents", [0, 1, 2])
def test_max_parents_bounds_the_in_degree(build_correlated_frame, max_parents):
    model = lk.fit(build_correlated_frame(8, 5000), max_parents=max_parents)
    assert max(len(model.table(name).parents) for name in model.variables) == max_parents


def test_a_continuous_node_gets_no_children(sprinkler_frame):
    depth = (sprinkler_frame.wet == "yes") * 5 + np.random.default_rng(0).normal(
        size=len(sprinkler_frame)
    )
    frame = sprinkler_frame.assign(depth=depth)
    arcs = lk.fit(frame, leaves="normal").arcs
    assert [arc for arc in arcs if "depth" in arc] == [("wet", "depth")]
    with pytest.raises(lk.OptionError, match="depth"):
        lk.fit(frame, leaves="normal", require=[("depth", "wet")])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "bdue"}, "Did you mean 'bdeu'"),
        ({"require": [("rain", "wet")], "forbid": [("rain", "wet")]}, "'rain' -> 'wet' is req"),
        ({"require": [("wet", "rain")], "tiers": [["rain"], ["wet"]]}, "'wet' -> 'rain' is req"),
        ({"require": [("wet", "rain"), ("rain", "wet")]}, "cycle.*Drop one"),
        ({"require": [("wet", "wet")]}, "cycle: wet -> wet"),
        (
            {"require": [("rain", "wet"), ("coin", "wet")], "max_parents": 1},
            r"required parents of 'wet' \(2\)",
        ),
        ({"tiers": [["rain"], ["wet", "rain"]]}, "'rain' is in two `tiers`"),
        ({"forbid": [("rian", "wet")]}, "In `forbid`.*Did you mean 'rain'"),
        ({"require": ("rain", "wet")}, "pairs; got 'rain'"),
        ({"require": [{"rain", "wet"}]}, "pairs"),
        ({"tiers": ["rain", "wet"]}, "lists of names"),
        ({"tiers": {("rain",), ("wet",)}}, "lists of names"),
        ({"max_parents": -1}, "max_parents"),
        ({"max_parents": 1.5}, "max_parents"),
        ({"max_parents": 2, "structure": "naive", "target": "wet"}, "Only the structure"),
    ],
)
def test_invalid_or_contradictory_options_raise(sprinkler_frame, options, message):
    with pytest.raises(lk.OptionError, match=message):
        lk.fit(sprinkler_frame, **options)


def test_errors_refer_to_options_by_reference(sprinkler_frame):
    with pytest.raises(lk.OptionError) as error:
        lk.fit(sprinkler_frame, require=[("rain", "wet"), ("coin", "wet")], max_parents=1)
    message = error.value.message.format_references(lambda reference: f"<{reference.name}>")
    assert "<max_parents> (1)" in message
    assert "<require>" in message

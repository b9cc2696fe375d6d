import numpy as np
import pytest

import likelier as lk


def draw_uniforms(frame, seed=0):
    return np.random.default_rng(seed).random(frame.shape)


@pytest.mark.parametrize("missing_rate", [0.1, 0.3])
@pytest.mark.parametrize("seed", range(3))
def test_values_missing_at_random_do_not_change_the_graph(
    sprinkler_frame, true_arcs, missing_rate, seed
):
    assert (
        lk.fit(sprinkler_frame.mask(draw_uniforms(sprinkler_frame, seed) < missing_rate)).distance(
            true_arcs
        )
        == 0
    )


def test_columns_that_are_missing_together_are_not_joined(sprinkler_frame, true_arcs):
    frame = sprinkler_frame.copy()
    frame.loc[::2, ["coin", "season", "slip"]] = None
    assert lk.fit(frame).distance(true_arcs) == 0


@pytest.mark.parametrize(
    ("cause", "masked"),
    [
        ("wet", ["coin"]),
        ("coin", ["rain", "slip"]),
        ("wet", ["rain"]),
        ("wet", ["rain", "sprinkler"]),
        ("slip", ["rain", "sprinkler"]),
        ("slip", ["wet"]),
        ("season", ["rain"]),
    ],
)
def test_missingness_that_depends_on_another_column_adds_no_arcs(
    sprinkler_frame, true_arcs, cause, masked
):
    frame = sprinkler_frame.copy()
    frame.loc[(frame[cause] == "yes") & (draw_uniforms(frame)[:, 0] < 0.7), masked] = None
    assert lk.fit(frame).distance(true_arcs) == 0


@pytest.mark.parametrize("score", ["qnml", "bic", "bdeu"])
def test_columns_never_observed_together_are_not_joined(sprinkler_frame, score):
    frame = sprinkler_frame[["rain", "wet"]].copy()
    frame.loc[:1999, "rain"] = frame.loc[2000:, "wet"] = None
    assert lk.fit(frame, score=score).arcs == []


def test_a_column_that_is_mostly_missing_stays_isolated(sprinkler_frame, true_arcs):
    frame = sprinkler_frame.copy()
    frame.loc[40:, "coin"] = None
    assert lk.fit(frame).distance(true_arcs) == 0


def test_a_required_arc_needs_no_observed_support(sprinkler_frame):
    frame = sprinkler_frame.mask(draw_uniforms(sprinkler_frame) < 0.2)
    assert ("coin", "wet") in lk.fit(frame, require=[("coin", "wet")]).arcs


def test_blank_state_lets_missingness_have_arcs(sprinkler_frame):
    frame = sprinkler_frame.assign(coin=sprinkler_frame.coin.mask(sprinkler_frame.season == "yes"))
    assert {"coin", "season"} in map(set, lk.fit(frame, blank_state=["coin"]).arcs)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from likelier.core.dataset import EncodedBatch
from likelier.core.errors import OptionError
from likelier.core.schema import Schema, Variable
from likelier.learning.discretization import discretize_schema

SCHEMA = Schema((Variable.create_continuous("x"), Variable("y", ("no", "yes"))))


def discretize_column(values, labels=None, bins=None, weights=None):
    values = np.array(values, float)
    states = np.zeros((2, len(values)), np.int16)
    states[1] = 0 if labels is None else labels
    rows = EncodedBatch(states, {0: values}, weights)
    return discretize_schema(SCHEMA, rows, None if labels is None else 1, bins)[0]


@given(
    st.lists(st.tuples(st.floats(), st.integers(-1, 1)), max_size=60), st.none() | st.integers(1, 9)
)
def test_any_numbers_give_finite_increasing_edges_and_no_empty_bin(pairs, bins):
    values = np.array([value for value, _ in pairs])
    variable = discretize_column(values, [label for _, label in pairs], bins)
    assert not variable.is_continuous
    assert np.isfinite(variable.edges).all()
    assert list(variable.edges) == sorted(set(variable.edges))
    if variable.edges:
        assert set(variable.find_bins(values).tolist()) - {-1} == set(range(variable.cardinality))


def test_a_count_gives_equal_frequency_bins_with_round_edges():
    values = np.random.default_rng(0).normal(170, 10, 5000)
    variable = discretize_column(values, bins=5)
    # Each of a bin's two edges may shift by 5% of its rows.
    assert np.bincount(variable.find_bins(values)) == pytest.approx([1000] * 5, rel=0.1)
    assert all(round(edge, 1) == edge for edge in variable.edges)


def test_a_frequent_value_takes_only_one_bin():
    values = np.concatenate([np.zeros(900), np.arange(1, 101)])
    counts = np.bincount(discretize_column(values, bins=5).find_bins(values))
    assert counts[0] == 900
    # Each edge is within one row of its quantile, and may shift by one more (5% of 25).
    assert counts[1:] == pytest.approx([25] * 4, abs=4)


def test_a_threshold_in_the_tail_is_found_and_noise_is_not():
    rng = np.random.default_rng(1)
    values = rng.uniform(0, 100, 2000).round()
    assert 97 in discretize_column(values, values > 97).edges
    assert (
        discretize_column(values, rng.integers(2, size=2000)).edges
        == discretize_column(values).edges
    )


def test_integer_weights_equal_repeated_rows():
    rng = np.random.default_rng(2)
    values, repeats = rng.normal(size=200), rng.integers(0, 9, 200)
    weighted = discretize_column(values, values > 1, weights=repeats.astype(float))
    assert weighted == discretize_column(values.repeat(repeats), (values > 1).repeat(repeats))


def test_a_numeric_target_is_binned_and_guides_the_other_columns():
    schema = Schema((Variable.create_continuous("x"), Variable.create_continuous("y")))
    values = np.arange(1000.0)
    rows = EncodedBatch(np.zeros((2, 1000), np.int16), {0: values, 1: values})
    x, y = discretize_schema(schema, rows, 1, {"y": [950]})
    assert y.edges == (950,)
    assert 950 in x.edges


def test_specified_edges_are_used_without_the_infinite_ones():
    assert discretize_column(range(100), bins={"x": [-np.inf, 3.25, 70, np.inf]}).edges == (
        3.25,
        70,
    )


@pytest.mark.parametrize(
    ("bins", "message"),
    [
        (0, "must be an integer"),
        (2.5, "must be an integer"),
        ([1, 2], "by column"),
        ({"z": 3}, "not a column"),
        ({"y": 3}, "read as states"),
        ({"x": [2, 1]}, "increasing"),
        ({"x": [np.nan]}, "increasing"),
        ({"x": ["low"]}, "increasing"),
        ({"x": None}, "increasing"),
    ],
)
def test_invalid_bins_raise(bins, message):
    with pytest.raises(OptionError, match=message):
        discretize_column(range(10), bins=bins)

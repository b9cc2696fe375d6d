import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from likelier.conjugate.moments import Moments

# (group, value, weight)
row_lists = st.lists(
    st.tuples(st.integers(-1, 2), st.floats(-9, 9) | st.just(np.nan), st.sampled_from([0, 0.5, 3])),
    max_size=30,
)
# The rounding bound of a sum of 30 terms, each a weight of up to 3 times a square of up to 18².
TOLERANCE = 30 * np.finfo(float).eps * (30 * 3 * 18**2)


def compute_moments(rows, shift=0.0):
    groups, values, weights = np.reshape(rows, (-1, 3)).T
    return Moments.from_groups(groups.astype(int), values + shift, weights, 3)


@given(row_lists)
def test_moments_match_the_weighted_values_of_each_group(rows):
    moments = compute_moments(rows)
    for group in range(3):
        pairs = [row[1:] for row in rows if row[0] == group and not np.isnan(row[1])]
        count = sum(weight for _, weight in pairs)
        mean = sum(value * weight for value, weight in pairs) / count if count else 0
        squares = sum(weight * (value - mean) ** 2 for value, weight in pairs)
        actual = moments.count[group], moments.mean[group], moments.squares[group]
        assert actual == pytest.approx((count, mean, squares), abs=TOLERANCE)


@given(row_lists, row_lists)
def test_merging_batches_keeps_precision_at_a_large_offset(first, second):
    merged = compute_moments(first, 1e9) + compute_moments(second, 1e9)
    expected = compute_moments(first + second)
    # Half an ulp each for rounding the value, its batch's mean, and the two steps of the merge.
    error = 2 * np.spacing(1e9)
    assert np.array_equal(merged.count, expected.count)
    assert merged.mean - 1e9 * (expected.count > 0) == pytest.approx(expected.mean, abs=error)
    # By Cauchy–Schwarz, moving each deviation by `error` changes the sum of squares this much.
    bound = 2 * np.sqrt(expected.count * expected.squares) * error + expected.count * error**2
    assert (np.abs(merged.squares - expected.squares) <= bound + TOLERANCE).all()


@given(row_lists)
def test_pooling_equals_a_single_group(rows):
    pooled = compute_moments(rows).pool_groups()
    single = compute_moments([(min(group, 0), value, weight) for group, value, weight in rows])
    expected = single.mean[0], single.squares[0]
    assert (pooled.mean, pooled.squares) == pytest.approx(expected, abs=TOLERANCE)


@pytest.mark.parametrize("value", [0.1, 1e9 + 0.1, 1e-7])
def test_equal_values_have_exactly_zero_variance(value):
    merged = Moments.from_values(np.full(1001, value)) + Moments.from_values(np.full(3, value))
    assert merged.squares == 0

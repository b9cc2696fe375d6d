import math

import numpy as np
import pytest

import likelier as lk
from likelier.core.dataset import EncodedBatch
from likelier.learning.resampling import are_frequency_weights, split_folds, subsample_rows

LABELS = np.array([0] * 20 + [1] * 5 + [-1] * 5)
STATES = np.array([LABELS, np.arange(30)], np.int16)
"""The target, and each row's identifier."""


def sum_weights_by_row(rows):
    return np.bincount(rows.state_indices[1], rows.weights, 30)


def subsample_identifiers(row_count, weights, max_count):
    rows = EncodedBatch(np.arange(row_count, dtype=np.int16)[None], weights=weights)
    return subsample_rows(rows, max_count).state_indices[0].tolist()


@pytest.mark.parametrize(
    "weights", [None, np.arange(30.0), np.linspace(0, 2, 30), np.arange(30.0) * 1e9]
)
def test_each_labeled_instance_is_tested_once_and_trained_on_otherwise(weights):
    rows = EncodedBatch(STATES, {}, weights)
    expected = sum_weights_by_row(rows)
    folds = [tuple(map(sum_weights_by_row, fold)) for fold in split_folds(rows, 0, 5, seed=1)]
    for train_weights, test_weights in folds:
        assert train_weights + test_weights == pytest.approx(expected)
    assert sum(test_weights for _, test_weights in folds) == pytest.approx(expected * (LABELS >= 0))


def test_folds_are_stratified():
    folds = split_folds(EncodedBatch(STATES), 0, 5, seed=0)
    assert [np.bincount(test.state_indices[0]).tolist() for _, test in folds] == [[4, 1]] * 5


def test_a_row_with_a_fractional_weight_is_never_split():
    for train, test in split_folds(EncodedBatch(STATES, {}, np.full(30, 2.5)), 0, 5, seed=0):
        assert sorted([*train.state_indices[1], *test.state_indices[1]]) == list(range(30))


@pytest.mark.parametrize("scale", [1.01, 1e5 + 0.01])
def test_fractional_counts_are_split_among_folds_like_integer_ones(scale):
    data = {"smoker": list("yynn"), "cough": [1, 0, 1, 0], "n": scale * np.array([30, 10, 12, 48])}
    scores = lk.evaluate(data, "cough", ["auto"], folds=2, weights="n")
    # Each instance is tested once, and predicted as the majority class of its group.
    assert scores["auto"].accuracy == pytest.approx((30 + 48) / 100)


def test_subsampling_favors_heavy_rows_but_never_copies_a_fractional_weight():
    weights = np.random.default_rng(3).exponential(size=500)
    selected = subsample_identifiers(500, weights, 10_000)
    assert len(set(selected)) == len(selected)
    # A row is drawn with probability at least 1 - exp(-weight), whose mean is 1 / 2. By the
    # Efron-Stein inequality, the variance of the number of distinct rows is at most n / 2.
    assert len(selected) > 500 / 2 - 4 * math.sqrt(500 / 2)
    assert weights[selected].mean() > weights.mean()


@pytest.mark.parametrize("weight", [None, 1.0, 0.7, 1e300])
def test_subsampling_nearly_all_rows_takes_none_twice(weight):
    selected = subsample_identifiers(1010, None if weight is None else np.full(1010, weight), 1000)
    assert len(set(selected)) == len(selected) <= 1000
    # With a fractional weight, adjacent strata draw the same row with mean probability 1 / 6.
    assert len(selected) > 1000 * 5 / 6 - 4 * math.sqrt(1000 * 5 / 36)


def test_large_fractional_weights_of_single_instances_are_not_frequencies():
    rng = np.random.default_rng(0)
    weights = rng.uniform(500, 1500, 300)
    for column_count in (2, 8, 40):
        states = rng.integers(2, size=(column_count, 300), dtype=np.int16)
        assert not are_frequency_weights(EncodedBatch(states), weights)
    states = np.array([rng.integers(2, size=300), np.zeros(300)], np.int16)
    assert not are_frequency_weights(EncodedBatch(states, {1: rng.normal(size=300)}), weights)


def test_the_weights_of_a_sparse_contingency_table_are_frequencies():
    rng = np.random.default_rng(0)
    states = np.array(np.unravel_index(rng.permutation(1024)[:300], [2] * 10), np.int16)
    assert are_frequency_weights(EncodedBatch(states), rng.uniform(1, 50, 300))

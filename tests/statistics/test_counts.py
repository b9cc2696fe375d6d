from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from likelier.core.dataset import EncodedBatch
from likelier.kernels.counting import COUNTING_SCRATCH_SIZE
from likelier.statistics import mutual_information as information
from likelier.statistics.contingency_tables import compute_contingency_tables
from likelier.statistics.mutual_information import compute_mutual_information

cardinalities = st.lists(st.integers(1, 5), min_size=3, max_size=5)
lengths = st.sampled_from([0, 1, 40, COUNTING_SCRATCH_SIZE + 3])
seeds = st.integers(0, 1000)


def sample_batch(cardinalities, length, weighted, rng):
    states = np.array([rng.integers(-1, size, length) for size in cardinalities], np.int16)
    return EncodedBatch(states, weights=rng.random(length) if weighted else None)


def count_by_loop(batch, family):
    counts = Counter()
    for row, entry in enumerate(zip(*batch.state_indices[list(family)].tolist(), strict=True)):
        if min(entry) >= 0:
            counts[entry] += 1 if batch.weights is None else batch.weights[row]
    return counts


@given(cardinalities, lengths, st.booleans(), seeds)
def test_counts_equal_a_loop_over_the_fully_observed_rows(cardinalities, length, weighted, seed):
    rng = np.random.default_rng(seed)
    batch = sample_batch(cardinalities, length, weighted, rng)
    families = [rng.permutation(len(cardinalities))[:members].tolist() for members in (1, 3, 2)]
    for family, table in zip(
        families, compute_contingency_tables(batch, cardinalities, families), strict=True
    ):
        expected = np.zeros([cardinalities[member] for member in family])
        for entry, count in count_by_loop(batch, family).items():
            expected[entry] = count
        assert table == pytest.approx(expected)


@given(cardinalities, lengths, st.booleans(), st.sampled_from([(), (2,)]), seeds)
def test_information_equals_a_sum_of_entropies(cardinalities, length, weighted, layer, seed):
    batch = sample_batch(cardinalities, length, weighted, np.random.default_rng(seed))
    counts = count_by_loop(batch, (0, 1, *layer))

    def sum_n_log_n(*axes):
        marginal = Counter()
        for entry, count in counts.items():
            marginal[(*(entry[axis] for axis in axes), *entry[2:])] += count
        return sum(count * np.log(count) for count in marginal.values())

    expected = sum_n_log_n(0, 1) + sum_n_log_n() - sum_n_log_n(0) - sum_n_log_n(1)
    result = compute_mutual_information(batch, cardinalities, [(0, 1), (1, 0)], *layer)
    assert result.nats == pytest.approx([expected] * 2, abs=1e-8)


def test_degrees_of_freedom_count_only_the_states_that_occur():
    batch = EncodedBatch(np.array([[0, 1, 2, 0], [0, 1, 1, 1]], np.int16))
    assert compute_mutual_information(batch, (9, 9), [(0, 1)]).degrees_of_freedom.tolist() == [2]


def test_chunking_changes_nothing_and_an_oversized_pair_is_skipped(monkeypatch):
    cardinalities = (3, 4, 5, 40)
    batch = sample_batch(cardinalities, 300, False, np.random.default_rng(0))
    pairs = [(0, 1), (0, 3), (1, 2), (0, 2), (2, 1)]
    expected = compute_mutual_information(batch, cardinalities, pairs).nats * [1, 0, 1, 1, 1]
    monkeypatch.setattr(information, "MAX_TABLE_ENTRIES", 25)
    assert (
        compute_mutual_information(batch, cardinalities, pairs).nats.tolist() == expected.tolist()
    )
    assert not len(compute_mutual_information(batch, cardinalities, []).nats)

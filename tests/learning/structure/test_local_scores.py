import math

import numpy as np
import pytest
from scipy.special import gammaln, xlogy
from scipy.stats import binom, poisson

from likelier.core.dataset import EncodedBatch
from likelier.core.schema import Schema, Variable
from likelier.kernels.structure.local_scores import (
    PARAMETER_PENALTY,
    SCORES,
    compute_gains,
    score_table,
)
from likelier.learning.structure.canonical_order import build_problem
from likelier.learning.structure.local_scores import build_scorer
from likelier.learning.structure.search_options import SearchOptions


def score_counts(counts, name, is_resampled=False):
    counts = np.asarray(counts, float)
    return score_table(counts.ravel(), counts.shape[-1], SCORES.index(name), is_resampled)


def compute_log_likelihood(counts):
    totals = counts.sum(axis=-1)
    return xlogy(counts, counts).sum() - xlogy(totals, totals).sum()


def compute_exact_regret(row_count, entry_count):
    """The log of the sum of all datasets' maximum likelihoods, by its recurrence."""
    heads = np.arange(row_count + 1)
    sums = [1.0, binom.pmf(heads, row_count, heads / row_count).sum()]
    for size in range(1, entry_count - 1):
        sums.append(sums[-1] + row_count / size * sums[-2])
    return math.log(sums[entry_count - 1])


@pytest.fixture(params=[(1, 2), (3, 4), (12, 3), (40, 2)], ids=str)
def counts(request):
    rng = np.random.default_rng(1)
    probabilities = rng.dirichlet(np.full(math.prod(request.param), 0.3))
    return rng.multinomial(200, probabilities).reshape(request.param)


def test_bic_charges_half_log_n_per_parameter(counts):
    parameter_count = counts.size - len(counts)
    assert score_counts(counts, "bic") == pytest.approx(
        compute_log_likelihood(counts) - math.log(200) / 2 * parameter_count
    )


def test_bdeu_is_the_marginal_likelihood(counts):
    alpha, row_alpha = 1 / counts.size, 1 / len(counts)
    row_terms = gammaln(row_alpha) - gammaln(row_alpha + counts.sum(axis=1))
    entry_terms = gammaln(alpha + counts) - gammaln(alpha)
    assert score_counts(counts, "bdeu") == pytest.approx(row_terms.sum() + entry_terms.sum())


def test_qnml_is_close_to_its_exact_sum(counts):
    regret = compute_exact_regret(200, counts.size) - compute_exact_regret(200, len(counts))
    expected = (
        compute_log_likelihood(counts)
        - regret
        - PARAMETER_PENALTY * 200 * math.log((200 + counts.size) / (200 + len(counts)))
    )
    # For m entries the formula is off by Stirling's remainder for Γ(m / 2), at most 1 / (6 m) and
    # of one sign in both regrets, and by a term of order 1 / sqrt(n).
    tolerance = 1 / (6 * max(len(counts), 2)) + 1 / math.sqrt(200)
    assert score_counts(counts, "qnml") == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("name", SCORES)
def test_scores_are_equal_for_equivalent_graphs(name, counts):
    forward_score = score_counts(counts.sum(axis=1), name) + score_counts(counts, name)
    assert forward_score == pytest.approx(
        score_counts(counts.sum(axis=0), name) + score_counts(counts.T, name)
    )


@pytest.mark.parametrize("name", SCORES)
def test_an_empty_table_scores_zero(name):
    assert score_counts(np.zeros((3, 2)), name) == 0


@pytest.mark.parametrize("row_count", [1, 2, 3, 5, 20])
def test_the_bootstrap_correction_preserves_the_mean_score(row_count):
    draws = np.arange(100)
    scores = [score_counts([k, 10**6], "bic", is_resampled=True) for k in draws]
    expected = score_counts([row_count, 10**6], "bic")
    # 0.06 is the bound that the bias correction is specified to meet.
    assert poisson.pmf(draws, row_count) @ scores == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("weights", [[1.0], [1.0, 2.0, 7.0, 1000.0], [0.25, 1.5]], ids=str)
@pytest.mark.parametrize("row_count", [1, 64, 3001])
def test_bitset_and_row_counting_match_naive_counting(name, weights, row_count):
    rng = np.random.default_rng(row_count)
    sizes = np.array([2, 3, 1, 5, 2, 30, 4, 2])
    states = np.array([rng.binomial(size - 1, 0.3, row_count) for size in sizes], np.int16)
    rows = EncodedBatch(states, weights=rng.choice(weights, row_count))
    variables = (Variable(f"x{index}", tuple(range(size))) for index, size in enumerate(sizes))
    problem = build_problem(Schema(tuple(variables)), rows, SearchOptions(name), ())
    scorer = build_scorer(problem._replace(cardinalities=sizes), rows)

    def score_naively(family):
        counts = np.zeros(sizes[family])
        np.add.at(counts, tuple(states[family]), rows.weights)
        return (
            score_counts(counts, name)
            if counts.size <= scorer.max_entries[family[-1]]
            else -math.inf
        )

    for size in [2, 3, 4, 5] * 10:
        family, gain = rng.permutation(8)[:size], np.empty(1)
        if (base_score := score_naively(family[1:])) > -math.inf:
            compute_gains(scorer, family.copy(), family[:1].copy(), gain)
            expected = score_naively(family) - base_score - scorer.arc_penalty
            # The search treats smaller differences as rounding error.
            assert gain[0] == pytest.approx(expected, abs=scorer.tolerance)

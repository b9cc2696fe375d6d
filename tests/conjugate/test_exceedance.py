import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from likelier.conjugate import Beta, GammaPoisson

MAX_HYPERPARAMETER = 1e12
hyperparameters = st.floats(-12, 12).map(lambda exponent: 10.0**exponent)

# A log-odds is the difference of two rounded logs, and a Beta's CDF over log-odds has a slope of
# up to the square root of its hyperparameters.
TOLERANCE = 2 * np.log(MAX_HYPERPARAMETER) * np.finfo(float).eps * MAX_HYPERPARAMETER**0.5


@given(hyperparameters, hyperparameters, hyperparameters, hyperparameters)
@pytest.mark.parametrize("family_type", [Beta, GammaPoisson])
def test_the_two_exceedance_probabilities_sum_to_one(family_type, a, b, c, d):
    first, second = family_type(a, b), family_type(c, d)
    total = first.probability_exceeds(second) + second.probability_exceeds(first)
    assert total == pytest.approx(1, abs=TOLERANCE)
    assert first.probability_exceeds(first) == pytest.approx(0.5, abs=TOLERANCE)


@given(hyperparameters, hyperparameters)
def test_exceedance_over_a_uniform_equals_the_mean(alpha, beta):
    probability = Beta(alpha, beta).probability_exceeds(Beta(1, 1))
    assert probability == pytest.approx(alpha / (alpha + beta), abs=TOLERANCE)


@pytest.mark.parametrize(
    ("a", "b", "c", "d"),
    [(3, 0.01, 0.5, 0.02), (40, 900, 55, 880), (10, 500, 400, 90), (2, 1e9, 5, 1e9)],
)
def test_an_integer_alpha_matches_the_finite_sum_even_in_the_tail(a, b, c, d):
    i = np.arange(a)
    log_terms = special.betaln(c + i, b + d) - np.log(b + i) - special.betaln(1 + i, b)
    expected = np.exp(log_terms - special.betaln(c, d)).sum()
    probability = Beta(a, b).probability_exceeds(Beta(c, d))
    assert probability == pytest.approx(expected, rel=TOLERANCE, abs=0)


@pytest.mark.parametrize("count", [1e12, 1e14])
def test_huge_hyperparameters_reach_the_normal_limit(count):
    shift, berry_esseen_order = count**0.5, count**-0.5
    probability = Beta(count + shift, count - shift).probability_exceeds(Beta(count, count))
    assert probability == pytest.approx(special.ndtr(1), abs=berry_esseen_order)
    probability = GammaPoisson(count + shift, 3).probability_exceeds(GammaPoisson(count, 3))
    assert probability == pytest.approx(special.ndtr(0.5**0.5), abs=berry_esseen_order)


@pytest.mark.parametrize("family_type", [Beta, GammaPoisson])
def test_tiny_shapes_compare_by_their_ratio(family_type):
    probability = family_type(3e-200, 1).probability_exceeds(family_type(1e-200, 1))
    assert probability == pytest.approx(0.75, abs=TOLERANCE)

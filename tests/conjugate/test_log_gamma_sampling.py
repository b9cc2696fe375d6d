import numpy as np
import pytest
from scipy import stats

from likelier.conjugate.log_gamma_sampling import sample_log_gamma

ALPHAS = np.array([1e-4, 0.3, 1.0, 1.7, 12.0, 4e5])
SIGNIFICANCE_LEVEL = 0.001


@pytest.mark.parametrize("draw_count", [600, 5001, 200_000])
def test_draws_follow_the_log_gamma_distribution(draw_count):
    log_draws = sample_log_gamma(ALPHAS, draw_count, np.random.default_rng(0))
    for alpha, row in zip(ALPHAS, log_draws, strict=True):
        assert stats.kstest(row, stats.loggamma(alpha).cdf).pvalue > SIGNIFICANCE_LEVEL


def test_entries_are_uncorrelated_in_value_and_in_squared_deviation():
    log_draws = sample_log_gamma(np.full(4, 50.0), 8000, np.random.default_rng(0))
    for values in (log_draws, (log_draws - log_draws.mean()) ** 2):
        # Four standard errors of a zero correlation.
        assert np.corrcoef(values) == pytest.approx(np.eye(4), abs=4 / np.sqrt(8000))


def test_a_huge_alpha_keeps_its_small_relative_variance():
    log_draws = sample_log_gamma(np.array([1e18]), 20_000, np.random.default_rng(0))[0]
    assert stats.kstest((log_draws - np.log(1e18)) * 1e9, "norm").pvalue > SIGNIFICANCE_LEVEL


@pytest.mark.parametrize("draw_count", [0, 10, 5000])
def test_only_a_zero_alpha_gives_minus_infinity(draw_count):
    log_draws = sample_log_gamma(
        np.array([0.0, 5e-324, 1e-9]), draw_count, np.random.default_rng(0)
    )
    assert log_draws.shape == (3, draw_count)
    assert np.isneginf(log_draws[0]).all()
    assert np.isfinite(log_draws[1:]).all()

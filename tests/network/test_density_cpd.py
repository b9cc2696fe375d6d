import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

from likelier.conjugate.estimators import ESTIMATORS
from likelier.conjugate.hyperparameters import GammaHyperparameters, NormalHyperparameters
from likelier.conjugate.moments import Moments
from likelier.core.errors import NetworkError, QuestionError
from likelier.network.density_cpd import NormalCPD, PoissonCPD

each_cpd_type = pytest.mark.parametrize("cpd_type", [NormalCPD, PoissonCPD])
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS)


def compute_moments(*groups):
    groups_by_row = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return Moments.from_groups(
        groups_by_row, np.concatenate(groups).astype(float), None, len(groups)
    )


def create_rng():
    return np.random.default_rng(0)


def build_small_cpd(cpd_type):
    return cpd_type.from_moments(
        compute_moments([1, 3, 2, 0, 2], [5, 7, 4, 9, 6, 5]), (-1.0, 0.0, 2.5, 6.0)
    )


def compute_second_posterior(*log_terms):
    return softmax(sum(np.ravel(term) for term in log_terms))[1]


def compute_log_density(cpd, value, estimator="mle"):
    return cpd.compute_log_density(np.array([float(value)]), estimator)


def assert_mean_is_close(draws, expected):
    """Within five standard errors of the mean along the last axis."""
    standard_error = draws.std(axis=-1) / np.sqrt(draws.shape[-1])
    assert (np.abs(draws.mean(axis=-1) - expected) <= 5 * standard_error).all()


def test_mle_gives_gaussian_naive_bayes():
    cpd = NormalCPD.from_moments(compute_moments([1, 3], [5, 7]))
    assert compute_second_posterior(compute_log_density(cpd, 3), np.log([0.5, 1])) == pytest.approx(
        0.035337, abs=1e-6
    )
    assert compute_second_posterior(compute_log_density(cpd, 4)) == pytest.approx(0.5)


@each_estimator
def test_one_columns_scale_does_not_affect_another(estimator):
    narrow = compute_log_density(
        NormalCPD.from_moments(compute_moments([1, 3], [5, 7])), 3, estimator
    )
    wide = compute_log_density(
        NormalCPD.from_moments(compute_moments([-1e6, 1e6], [-1e6, 1e6])), 0, estimator
    )
    assert compute_second_posterior(narrow, wide) == pytest.approx(compute_second_posterior(narrow))
    if estimator == "mle":
        assert compute_second_posterior(narrow, wide) == pytest.approx(0.017986, abs=1e-6)


def test_one_row_in_each_class_is_enough_with_a_prior():
    cpd = NormalCPD(compute_moments([1], [5]), NormalHyperparameters(3, 1, 1, 1))
    assert compute_second_posterior(compute_log_density(cpd, 2.9, "bayes")) == pytest.approx(
        0.471493, abs=1e-6
    )


@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_the_default_prior_does_not_depend_on_units(factor, shift):
    groups = np.array([[1, 3, 4], [5, 7, 12]])
    original = compute_log_density(NormalCPD.from_moments(compute_moments(*groups)), 5, "bayes")
    rescaled = compute_log_density(
        NormalCPD.from_moments(compute_moments(*(groups * factor + shift))),
        5 * factor + shift,
        "bayes",
    )
    assert compute_second_posterior(rescaled) == pytest.approx(
        compute_second_posterior(original), abs=1e-6
    )


@pytest.mark.parametrize(
    ("cpd", "estimator", "expected"),
    [
        (NormalCPD, "mle", stats.norm(3, np.sqrt(14 / 3))),
        (NormalCPD, "map", stats.norm(2.25, np.sqrt(13.375 / 5))),
        (NormalCPD, "bayes", stats.t(7, 2.25, np.sqrt(13.375 / 3.5 * 5 / 4))),
        (PoissonCPD, "mle", stats.poisson(3)),
        (PoissonCPD, "map", stats.poisson(10 / 4)),
        (PoissonCPD, "bayes", stats.nbinom(11, 4 / 5)),
    ],
)
def test_densities_and_bins_match_scipy_far_into_the_tails(cpd, estimator, expected):
    prior = NormalHyperparameters(0, 1, 2, 3) if cpd is NormalCPD else GammaHyperparameters(2, 1)
    cpd = cpd(compute_moments([1, 2, 6]), prior, (-30.0, 0.0, 2.5, 40.0, 45.0))
    log_density = getattr(expected, "logpdf", None) or expected.logpmf
    for values in (np.array([0.0, 3, 70]), np.arange(50.0) % 7):
        assert cpd.compute_log_density(values, estimator)[0] == pytest.approx(log_density(values))
    low = np.diff(expected.cdf([-np.inf, -30, 0, 2.5, 40]))
    high = -np.diff(expected.sf([40, 45, np.inf]))
    assert cpd.compute_cpt(estimator)[0] == pytest.approx([*low, *high], rel=1e-9, abs=0)


@each_cpd_type
@each_estimator
def test_samples_fall_in_the_bins_as_predicted(cpd_type, estimator):
    cpd = build_small_cpd(cpd_type)
    for configuration, expected in enumerate(cpd.compute_cpt(estimator)):
        bins = np.searchsorted(
            cpd.edges, cpd.sample_values(np.full(40_000, configuration), estimator, create_rng())
        )
        assert np.bincount(bins, minlength=5) / 40_000 == pytest.approx(
            expected, abs=2.5 / 200
        )  # 5 SE


@each_cpd_type
def test_posterior_draws_average_to_the_predictive(cpd_type):
    cpd = build_small_cpd(cpd_type)
    draws = cpd.sample_cpts(20_000, create_rng())
    assert_mean_is_close(draws, cpd.compute_cpt("bayes"))
    logs = cpd.sample_log_density(4, 200_000, create_rng())
    assert_mean_is_close(np.exp(logs), np.exp(compute_log_density(cpd, 4, "bayes")[:, 0]))


@each_cpd_type
@pytest.mark.parametrize("value", [0.0, 4.0, 15.0])
def test_the_density_variance_is_that_of_the_draws(cpd_type, value):
    cpd = build_small_cpd(cpd_type)
    draws = cpd.sample_log_density(value, 200_000, create_rng())
    squared_deviations = np.square(draws - draws.mean(axis=1, keepdims=True))
    assert_mean_is_close(
        squared_deviations, cpd.compute_log_density_variance(np.array([value]))[:, 0]
    )


@each_cpd_type
def test_an_update_equals_a_refit_near_a_billion_and_takes_new_parent_states(cpd_type):
    rng = create_rng()
    values = 1e9 + rng.poisson(3, 600)
    first, second = rng.integers(0, [2, 3], (300, 2)), rng.integers(0, [3, 4], (300, 2))

    def compute_group_moments(parents, values, shape):
        return Moments.from_groups(np.ravel_multi_index(parents.T, shape), values, None, shape)

    cpd = cpd_type.from_moments(compute_group_moments(first, values[:300], (2, 3)), (1e9 + 2,))
    updated = cpd.add_states((3, 4, 2)).add_statistics(
        compute_group_moments(second, values[300:], (3, 4))
    )
    refit = cpd_type(
        compute_group_moments(np.vstack([first, second]), values, (3, 4)), cpd.prior, cpd.edges
    )
    assert updated.compute_cpt("bayes").shape == (3, 4, 2)
    # Adjacent floats near 1e9 are 1.2e-7 apart.
    assert updated.compute_cpt("bayes") == pytest.approx(refit.compute_cpt("bayes"), abs=1e-6)


@each_cpd_type
def test_a_cpd_may_have_no_parents_and_no_edges(cpd_type):
    cpd = cpd_type.from_moments(Moments.from_values(np.array([1.0, 2.0])))
    assert cpd.compute_cpt("bayes").tolist() == [1.0]
    assert cpd.sample_cpts(2, create_rng()).tolist() == [[[1.0, 1.0]]]
    assert compute_log_density(cpd, 1).shape == (1, 1)
    assert cpd.compute_log_density(np.empty(0), "bayes").shape == (1, 0)


@each_cpd_type
@pytest.mark.parametrize("groups", [([7, 7, 7], [7]), ([0, 0], [0]), ([], [])])
def test_a_constant_or_empty_column_gives_no_nan(cpd_type, groups):
    cpd = cpd_type.from_moments(compute_moments(*groups), (3.0,))
    assert np.isfinite(cpd.compute_log_density(np.array([0.0, 7, 8]), "bayes")).all()
    for estimator in ("bayes", "map"):
        assert cpd.compute_cpt(estimator).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("cpd_type", "undefined"),
    [(NormalCPD, [False, True, True]), (PoissonCPD, [False, False, True])],
)
def test_mle_is_nan_without_data_or_variance(cpd_type, undefined):
    cpd = cpd_type.from_moments(compute_moments([1, 2], [0.1, 0.1, 0.1], []), (1.5,))
    assert np.isnan(cpd.compute_cpt("mle")).all(axis=1).tolist() == undefined
    assert np.isnan(compute_log_density(cpd, 1)[:, 0]).tolist() == undefined
    assert np.isnan(cpd.sample_values(np.arange(3), "mle", create_rng())).tolist() == undefined


@each_cpd_type
def test_a_missing_value_has_log_density_zero(cpd_type):
    cpd, values = build_small_cpd(cpd_type), np.array([np.nan, 1, 0, np.nan])
    for terms in (
        cpd.compute_log_density(values, "bayes"),
        cpd.compute_log_density_variance(values),
    ):
        assert (terms == 0).tolist() == [[True, False, False, True]] * 2
    assert not cpd.sample_log_density(np.nan, 3, create_rng()).any()


@pytest.mark.parametrize("value", [-1, 2.5, np.inf])
def test_a_poisson_cpd_rejects_a_value_that_is_not_a_count(value):
    with pytest.raises(QuestionError, match="is not a count"):
        compute_log_density(build_small_cpd(PoissonCPD), value)


def test_tiny_priors_give_no_nan_in_draws():
    empty = Moments.create_empty(2)
    for cpd in (
        NormalCPD(empty, NormalHyperparameters(0, 1e-6, 1e-6, 1e-6), (1.0,)),
        PoissonCPD(empty, GammaHyperparameters(1e-6, 1e-6), (1.0,)),
    ):
        assert np.isfinite(cpd.sample_log_density(2, 500, create_rng())).all()
        assert cpd.sample_cpts(500, create_rng()).sum(axis=1) == pytest.approx(1)


def test_invalid_statistics_and_priors_are_rejected():
    with pytest.raises(NetworkError, match="kappa"):
        NormalCPD(compute_moments([1]), NormalHyperparameters(0, 0, 1, 1))
    with pytest.raises(NetworkError, match="finite"):
        NormalCPD(Moments([1], [np.inf], [0]), NormalHyperparameters(0, 1, 1, 1))
    with pytest.raises(NetworkError, match="negative"):
        PoissonCPD.from_moments(compute_moments([-3]))

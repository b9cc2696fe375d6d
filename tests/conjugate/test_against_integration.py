"""Each family against Bayes' theorem computed numerically: prior × likelihood on a grid."""

import numpy as np
import pytest
from scipy import stats

from likelier.conjugate import Beta, Dirichlet, GammaExponential, GammaPoisson, NormalInverseGamma

NODES, WEIGHTS = np.polynomial.legendre.leggauss(300)


def integrate(function, *ranges):
    """Integrate `function` over the box `ranges` by Gauss–Legendre quadrature."""
    half_widths = [(high - low) / 2 for low, high in ranges]
    axes = [
        low + half_width * (NODES + 1)
        for (low, _), half_width in zip(ranges, half_widths, strict=True)
    ]
    total = function(*np.meshgrid(*axes, indexing="ij"))
    for half_width in half_widths:
        total = total @ WEIGHTS * half_width
    return total


def approximate_integral(value):
    # The rounding bound of a sum over the largest grid. The integrands are smooth, and the ranges
    # omit less than 1e-12 of their mass.
    return pytest.approx(value, rel=len(NODES) ** 2 * np.finfo(float).eps)


def assert_local_maximum(function, *point):
    for step in np.vstack([np.eye(len(point)), -np.eye(len(point))]) * 1e-5:
        assert function(*point) > function(*(point + step))


@pytest.mark.parametrize(
    (
        "family",
        "prior",
        "compute_likelihood",
        "upper_limit",
        "compute_predictive",
        "compute_conditional",
    ),
    [
        (
            Beta(2.5, 3).update([1, 0, 1, 1, 0]),
            stats.beta(2.5, 3),
            lambda p: p**3 * (1 - p) ** 2,
            1,
            lambda family: family.predictive(6).pmf(2),
            lambda p: stats.binom.pmf(2, 6, p),
        ),
        (
            GammaPoisson(2.5, 1.5).update([3, 0], [2, 0.5]).update(4),
            stats.gamma(2.5, scale=1 / 1.5),
            lambda r: stats.poisson.pmf(3, 2 * r) * np.exp(-r / 2) * stats.poisson.pmf(4, r),
            30,
            lambda family: family.predictive(exposure=2.5).pmf(3),
            lambda r: stats.poisson.pmf(3, 2.5 * r),
        ),
        (
            GammaExponential(2.5, 1.5).update([0.5, 2], censored=3),
            stats.gamma(2.5, scale=1 / 1.5),
            lambda r: r * np.exp(-0.5 * r) * r * np.exp(-2 * r) * np.exp(-3 * r),
            30,
            lambda family: family.predictive().pdf(1.2),
            lambda r: r * np.exp(-1.2 * r),
        ),
    ],
    ids=["beta", "poisson", "exponential"],
)
def test_a_family_with_one_parameter_matches_integration(
    family, prior, compute_likelihood, upper_limit, compute_predictive, compute_conditional
):
    def compute_joint(x):
        return prior.pdf(x) * compute_likelihood(x)

    evidence = integrate(compute_joint, (0, upper_limit))
    assert family.marginal_likelihood == approximate_integral(evidence)
    assert family.mean == approximate_integral(
        integrate(lambda x: x * compute_joint(x), (0, upper_limit)) / evidence
    )
    assert compute_predictive(family) == approximate_integral(
        integrate(lambda x: compute_conditional(x) * compute_joint(x), (0, upper_limit)) / evidence
    )
    assert [
        integrate(compute_joint, (0, bound)) / evidence for bound in family.interval(0.9)
    ] == approximate_integral([0.05, 0.95])
    assert_local_maximum(compute_joint, family.map)
    assert_local_maximum(compute_likelihood, family.mle)


def test_dirichlet_matches_integration():
    family = Dirichlet({"a": 2, "b": 1, "c": 3}).update(list("abaacb"))

    def compute_likelihood(a, b):
        return a**3 * b**2 * (1 - a - b)

    def compute_joint(a, b):
        return 60 * a * (1 - a - b) ** 2 * compute_likelihood(a, b)

    def integrate_joint(function, max_a=1):
        def evaluate_on_unit_square(a, fraction):
            return function(a, fraction * (1 - a)) * compute_joint(a, fraction * (1 - a)) * (1 - a)

        return integrate(evaluate_on_unit_square, (0, max_a), (0, 1))

    evidence = integrate_joint(lambda a, b: 1)
    assert family.marginal_likelihood == approximate_integral(evidence)
    assert family.mean["b"] == approximate_integral(integrate_joint(lambda a, b: b) / evidence)
    assert family.predictive(3).pmf([2, 1, 0]) == approximate_integral(
        integrate_joint(lambda a, b: 3 * a**2 * b) / evidence
    )
    bounds = family.interval(0.9)["a"]
    assert [
        integrate_joint(lambda a, b: 1, bound) / evidence for bound in bounds
    ] == approximate_integral([0.05, 0.95])
    assert_local_maximum(compute_joint, family.map["a"], family.map["b"])
    assert_local_maximum(compute_likelihood, family.mle["a"], family.mle["b"])


def test_normal_inverse_gamma_matches_integration():
    values = [1.0, 2.5, -0.5, 4.0, 3.0]
    family = NormalInverseGamma(1, 2, 4, 3).update(values)

    def compute_likelihood(mean, variance):
        return np.prod([stats.norm.pdf(x, mean, variance**0.5) for x in values], axis=0)

    def compute_joint(mean, variance):
        prior = stats.invgamma.pdf(variance, 4, scale=3)
        return (
            prior
            * stats.norm.pdf(mean, 1, (variance / 2) ** 0.5)
            * compute_likelihood(mean, variance)
        )

    def integrate_joint(function=lambda m, v: 1, max_mean=20, max_variance=1e3):
        def evaluate_on_log_scale(mean, log_variance):
            variance = np.exp(log_variance)
            return function(mean, variance) * compute_joint(mean, variance) * variance

        return integrate(evaluate_on_log_scale, (-20, max_mean), (-4, np.log(max_variance)))

    evidence = integrate_joint()
    assert family.marginal_likelihood == approximate_integral(evidence)
    assert family.mean == approximate_integral(
        (integrate_joint(lambda m, v: m) / evidence, integrate_joint(lambda m, v: v) / evidence)
    )
    density = integrate_joint(lambda m, v: stats.norm.pdf(0.3, m, v**0.5)) / evidence
    assert family.predictive().pdf(0.3) == approximate_integral(density)
    means, variances = family.interval(0.9)
    assert [integrate_joint(max_mean=bound) / evidence for bound in means] == approximate_integral(
        [0.05, 0.95]
    )
    assert [
        integrate_joint(max_variance=bound) / evidence for bound in variances
    ] == approximate_integral([0.05, 0.95])
    assert_local_maximum(compute_joint, *family.map)
    assert_local_maximum(compute_likelihood, *family.mle)


@pytest.mark.parametrize(
    ("first", "second", "densities", "upper_limit"),
    [
        (Beta(3.5, 8), Beta(6, 4.5), (stats.beta(3.5, 8), stats.beta(6, 4.5)), 1),
        (
            GammaPoisson(3, 2),
            GammaExponential(7, 5),
            (stats.gamma(3, scale=1 / 2), stats.gamma(7, scale=1 / 5)),
            30,
        ),
    ],
)
def test_exceedance_matches_integration(first, second, densities, upper_limit):
    expected = integrate(lambda x: densities[0].pdf(x) * densities[1].cdf(x), (0, upper_limit))
    assert first.probability_exceeds(second) == approximate_integral(expected)

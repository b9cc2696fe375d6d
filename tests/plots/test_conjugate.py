import numpy as np
import pytest
from scipy import stats

from likelier.conjugate import Beta, Dirichlet, GammaExponential, GammaPoisson, NormalInverseGamma
from likelier.core.errors import OptionError
from likelier.plots.conjugate import convergence, update

pytestmark = pytest.mark.filterwarnings("error")


def get_curve(panel, label):
    return next(line for line in panel.lines if line.get_label() == label).get_data()


def test_posterior_curve_is_proportional_to_prior_times_likelihood(collect_texts):
    figure = update(Beta(2, 2).update(successes=3, trials=10))
    (grid, prior), (_, likelihood), (_, posterior) = (
        get_curve(figure.axes[0], name) for name in ("prior", "likelihood", "posterior")
    )
    ratios = posterior / (prior * likelihood)
    # Each density is exp of a logarithm below 100 in magnitude, so it is exact to about 1e-13.
    assert ratios == pytest.approx(np.full_like(grid, ratios[0]), rel=1e-11)
    assert posterior == pytest.approx(stats.beta(5, 9).pdf(grid), rel=1e-11)
    assert {"mle 0.3", "map 0.333", "mean 0.357", "95% interval"} <= collect_texts(figure)


def test_normal_profile_likelihoods_peak_at_the_mle():
    family = NormalInverseGamma(0, 1, 2, 2).update([1, 2, 6, 4])
    for panel, mle in zip(update(family).axes, family.mle, strict=True):
        grid, likelihood = get_curve(panel, "likelihood")
        peak = likelihood.argmax()  # A unimodal function's maximum is within one grid step.
        assert grid[peak - 1] < mle < grid[peak + 1]


@pytest.mark.parametrize(
    "family",
    [
        Beta(0.5, 0.5),
        Beta(1e-6, 1e-6).update([1]),
        Beta(1e6, 1e6).update([1]),
        GammaPoisson(1e-3, 1e-3),
        GammaPoisson(1e-9, 1).update(0),
        GammaExponential(1, 1).update(censored=5),
        NormalInverseGamma(0, 1e-3, 1e-3, 1e-3),
        NormalInverseGamma(1e9, 1, 1, 1).update(1e9),
    ],
    ids=repr,
)
def test_extreme_hyperparameters_give_finite_axis_limits(family):
    for panel in update(family).axes:
        assert np.isfinite(panel.axis()).all()


def test_convergence_follows_each_estimate():
    panel = convergence(Beta(2, 2), [1, 1, 0]).axes[0]
    assert get_curve(panel, "mle")[1] == pytest.approx([np.nan, 1, 1, 2 / 3], nan_ok=True)
    assert get_curve(panel, "map")[1] == pytest.approx([1 / 2, 2 / 3, 3 / 4, 3 / 5])
    assert get_curve(panel, "mean")[1] == pytest.approx([1 / 2, 3 / 5, 4 / 6, 4 / 7])


def test_long_sequence_is_subsampled_but_fully_counted():
    steps, mle = get_curve(convergence(Dirichlet([1, 1]), [0] * 3000 + [1] * 1000).axes[0], "mle")
    assert len(steps) <= 75 + 300  # The first steps, and the evenly spaced ones.
    assert (steps[-1], mle[-1]) == (4000, 0.75)


def test_labels_are_not_parsed_as_math(pyplot, collect_texts):
    family = Dirichlet({r"$\nonsense^$": 1, "b": 1})
    _, axes = pyplot.subplots(1, 2)
    for figure in (update(family), convergence(family, ["b"], axes)):
        figure.canvas.draw()
        assert r"chance of $\nonsense^$" in collect_texts(figure)


def test_panels_show_the_most_probable_or_requested_states():
    family = Dirichlet(range(1, 21))
    assert [panel.get_xlabel() for panel in update(family).axes][::11] == [
        "chance of 8",
        "chance of 19",
    ]
    assert [panel.get_xlabel() for panel in update(family, states=["3"]).axes] == ["chance of 3"]


def test_plot_uses_the_given_axes(pyplot):
    figure, (left, right) = pyplot.subplots(1, 2)
    assert update(Beta(2, 2), right) is figure
    assert right.lines
    assert not left.lines
    with pytest.raises(OptionError, match="needs 3 matplotlib axes"):
        update(Dirichlet([1, 1, 1]), left)


@pytest.mark.parametrize(
    "invalid_call",
    [
        lambda: update(0.5),
        lambda: update(Beta(), states=["a"]),
        lambda: update(Dirichlet([1, 1]), states=[7]),
        lambda: convergence(Beta(), []),
        lambda: convergence(Beta(), [1], level=95),
    ],
)
def test_invalid_argument_creates_no_figure(invalid_call, pyplot):
    with pytest.raises(OptionError):
        invalid_call()
    assert not pyplot.get_fignums()

import numpy as np
import pytest
from scipy import stats

import likelier as lk
from likelier.inference.exact.compiled_network import CompiledNetwork
from likelier.inference.exact.posterior_sampling import sample_posterior
from tests import oracle

SIGNIFICANCE = 1e-6  # Of each comparison.


def test_sample_frequencies_match_enumeration():
    count = 20_000
    for network, evidence, variables, joint in oracle.make_random_queries(
        40, 5, max_cardinality=12
    ):
        states = sample_posterior(CompiledNetwork(network), evidence, count, seed=1).state_indices
        assert (joint[tuple(states)] > 0).all()
        indices = np.ravel_multi_index(states[variables], [joint.shape[i] for i in variables])
        expected = oracle.compute_posterior(joint, variables).clip(max=1)
        low, high = stats.binom.interval(1 - SIGNIFICANCE, count, expected)
        counts = np.bincount(indices, minlength=len(expected))
        assert ((low <= counts) & (counts <= high)).all()


@pytest.mark.parametrize("estimator", ["bayes", "mle"])
@pytest.mark.parametrize("family", ["normal", "poisson"])
@pytest.mark.parametrize("bin_indices", [[0], [1], [0, 2]])
def test_continuous_variable_given_bins_matches_rejection_sampling(bin_indices, family, estimator):
    rng, edges = np.random.default_rng(0), [2, 6]
    y = rng.integers(2, size=40)
    options = {"leaves": {"x": family}, "bins": {"x": edges}, "estimator": estimator}
    model = lk.fit({"y": y, "x": rng.poisson(2 + 4 * y)}, "y", structure="naive", **options)
    bins = [model.states("x")[index] for index in bin_indices]
    samples = model.sample(4000, given={"x": set(bins) if len(bins) > 1 else bins[0]})["x"]
    proposals = model.sample(100_000, seed=1)["x"]
    accepted = proposals[np.isin(np.searchsorted(edges, proposals), bin_indices)]
    assert set(np.searchsorted(edges, samples)) == set(bin_indices)
    assert (samples % 1 == 0).all() == (family == "poisson")
    assert stats.ks_2samp(samples, accepted, method="asymp").pvalue > SIGNIFICANCE

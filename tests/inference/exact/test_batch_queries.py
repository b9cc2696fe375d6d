import numpy as np
import pytest

from likelier.core.dataset import EncodedBatch
from likelier.core.evidence import Evidence
from likelier.core.schema import MISSING
from likelier.inference.exact import batch_queries
from likelier.inference.exact.batch_queries import compute_batch_posteriors, compute_log_likelihoods
from likelier.inference.exact.compiled_network import CompiledNetwork
from tests import oracle


def sample_uniform_states(rng, network, row_count):
    cardinalities = np.array(network.schema.cardinalities)[:, None]
    return rng.integers(cardinalities, size=(len(cardinalities), row_count)).astype(np.int16)


@pytest.mark.parametrize("missing_fraction", [0.0, 0.05, 0.4])
@pytest.mark.parametrize("shared_cost", [1e-9, 1e9], ids=["shared_plan", "row_plans"])
def test_every_row_matches_enumeration(missing_fraction, shared_cost, monkeypatch):
    monkeypatch.setattr(batch_queries, "_SHARED_PRODUCT_COST", shared_cost)
    rng, tolerance = np.random.default_rng(4), oracle.ROUNDING_TOLERANCE
    for _ in range(25):
        network = oracle.make_random_network(rng)
        states = sample_uniform_states(rng, network, 70)
        is_missing = rng.random(states.shape) < missing_fraction
        states[is_missing | (rng.random((len(states), 1)) < 0.2)] = MISSING
        compiled, target = CompiledNetwork(network), int(rng.integers(len(states)))
        posteriors = compute_batch_posteriors(compiled, EncodedBatch(states), [target])
        likelihoods = np.exp(compute_log_likelihoods(compiled, EncodedBatch(states)))
        for row in range(states.shape[1]):
            joint = oracle.enumerate_joint(network, Evidence(states), row)
            assert likelihoods[row] == pytest.approx(joint.sum(), rel=tolerance)
            joint = oracle.enumerate_joint(network, Evidence(states).drop_variables([target]), row)
            with np.errstate(invalid="ignore"):  # An impossible row is NaN.
                expected = oracle.compute_posterior(joint, [target])
            assert posteriors[row] == pytest.approx(expected, rel=tolerance, nan_ok=True)


def test_feasibility_check_detects_every_impossible_row(monkeypatch):
    monkeypatch.setattr(batch_queries, "_SHARED_PRODUCT_COST", 1e9)
    rng, impossible_count = np.random.default_rng(7), 0
    for _ in range(60):
        network = oracle.make_random_network(rng, node_count=14, zero_fraction=0.3)
        states = sample_uniform_states(rng, network, 200)
        states[rng.random(states.shape) < 0.6] = states[0] = MISSING
        compiled, rows = CompiledNetwork(network), EncodedBatch(states)
        is_impossible = compute_log_likelihoods(compiled, rows) == -np.inf
        posteriors = compute_batch_posteriors(compiled, rows, [0])
        assert (np.isnan(posteriors[:, 0]) == is_impossible).all()
        impossible_count += is_impossible.sum()
    assert 0 < impossible_count < 60 * 200

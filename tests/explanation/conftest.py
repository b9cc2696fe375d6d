import numpy as np
import pytest

import likelier as lk
from tests import oracle


@pytest.fixture(scope="session")
def random_answers():
    """(network, evidence, target, answer) for random queries with possible evidence."""
    results = []
    for seed in range(300):
        rng = np.random.default_rng(seed)
        network = oracle.make_random_network(rng, zero_fraction=0.15 * (seed % 2))
        evidence = oracle.make_random_evidence(rng, network)
        states = evidence.state_indices[:, 0]
        if seed % 3 == 0:  # Observe most variables, so that Markov blankets are often observed.
            is_added = (states < 0) & (rng.random(len(states)) < 0.9)
            is_added[[0, *evidence.likelihoods]] = False
            states[is_added] = 0
        unobserved = np.flatnonzero(states < 0).tolist()
        if unobserved and oracle.enumerate_joint(network, evidence).any():
            given, do = oracle.decode_evidence(network, evidence)
            answer = lk.Model(network).query(f"v{unobserved[0]}", given, do=do)
            results.append((network, evidence, unobserved[0], answer))
    assert len(results) > 200
    return results

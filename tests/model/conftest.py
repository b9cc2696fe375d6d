import numpy as np
import pytest

import likelier as lk


def build_bernoulli(probability):
    return {0: 1 - probability, 1: probability}


@pytest.fixture(scope="session")
def diagnosis_model():
    """A disease D with two tests, A and B."""
    return lk.build_network(
        {
            "D": build_bernoulli(0.1),
            "A": lk.given("D", {0: build_bernoulli(0.2), 1: build_bernoulli(0.9)}),
            "B": lk.given("D", {0: build_bernoulli(0.3), 1: build_bernoulli(0.6)}),
        }
    )


@pytest.fixture(scope="session")
def confounded_model():
    """X is a parent of Y, and U is a parent of both X and W, the other parent of Y."""
    probabilities = {(0, 0): 0.1, (0, 1): 0.5, (1, 0): 0.4, (1, 1): 0.9}
    return lk.build_network(
        {
            "U": build_bernoulli(0.5),
            "X": lk.given("U", {0: build_bernoulli(0.2), 1: build_bernoulli(0.8)}),
            "W": lk.given("U", {0: build_bernoulli(0.3), 1: build_bernoulli(0.6)}),
            "Y": lk.given(
                ["X", "W"], {row: build_bernoulli(p) for row, p in probabilities.items()}
            ),
        }
    )


@pytest.fixture
def clinic_data():
    """Complete rows of text, booleans, identifiers, measurements and counts."""
    rng = np.random.default_rng(0)
    is_ill = rng.random(80) < 0.4
    fever = rng.random(80) < np.where(is_ill, 0.8, 0.2)
    return {
        "disease": np.where(is_ill, "flu", "none").tolist(),
        "fever": fever.tolist(),
        "cough": rng.choice(["dry", "wet", "é <none>"], 80).tolist(),
        "ward": (rng.integers(1, 3, 80) + fever).tolist(),
        "age": rng.normal(45 + 15 * is_ill, 10).round(1).tolist(),
        "visits": rng.poisson(3 + 4 * is_ill).tolist(),
    }

import numpy as np
import pytest

import likelier as lk


@pytest.fixture(scope="session")
def sample_patients():
    """A sampler of a naive Bayes model of `ill`, with a noise column and a duplicated column."""

    def sample_rows(row_count, seed=0):
        rng = np.random.default_rng(seed)
        ill = rng.random(row_count) < 0.3
        heat = rng.normal(1.5 * ill)
        return {
            "cough": rng.random(row_count) < np.where(ill, 0.8, 0.3),
            "rash": rng.random(row_count) < np.where(ill, 0.5, 0.1),
            "heat": heat,
            "fahrenheit": 98 + 1.8 * heat,
            "ward": rng.choice(["north", "south", "east"], row_count),
            "ill": ill,
        }

    return sample_rows


@pytest.fixture(scope="session")
def patient_model(sample_patients):
    return lk.fit(sample_patients(6000), "ill", structure="ensemble")


@pytest.fixture(scope="session")
def heart_model(examples):
    return lk.fit(examples / "heart.csv", "disease", structure="ensemble")

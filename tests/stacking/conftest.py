import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="package")
def frame():
    """Dependent categorical and numeric columns, with a target `y` of three classes."""
    rng = np.random.default_rng(0)
    labels, row_count = rng.integers(3, size=600), 600

    def copy_values(values, probability):
        return np.where(rng.random(row_count) < probability, values, rng.integers(3, size=600))

    a = copy_values(labels, 0.6)
    codes = {"y": labels, "a": a, "b": copy_values(a, 0.7), "c": copy_values((a + labels) % 3, 0.6)}
    columns = {name: np.array(list("pqr"))[values] for name, values in codes.items()}
    return pd.DataFrame(columns).assign(x=labels + rng.normal(size=row_count))

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def sprinkler_frame():
    """Rows from season -> rain -> wet <- sprinkler and wet -> slip, with an independent coin."""
    rng = np.random.default_rng(0)

    def draw_bits(probability):
        return (rng.random(4000) < probability).astype(int)

    season, sprinkler = draw_bits(0.5), draw_bits(0.4)
    rain = draw_bits(0.2 + 0.6 * season)
    wet = draw_bits(0.05 + 0.45 * rain + 0.45 * sprinkler)
    columns = {"season": season, "rain": rain, "sprinkler": sprinkler, "wet": wet}
    frame = pd.DataFrame({**columns, "slip": draw_bits(0.1 + 0.7 * wet), "coin": draw_bits(0.5)})
    return frame.replace({0: "no", 1: "yes"})


@pytest.fixture(scope="session")
def true_arcs():
    """The arcs that generated `sprinkler_frame`."""
    return [("season", "rain"), ("rain", "wet"), ("sprinkler", "wet"), ("wet", "slip")]


@pytest.fixture(scope="session")
def build_correlated_frame():
    """Builds a frame of three-state columns that all depend on three latent factors."""

    def build_frame(column_count, row_count, seed=0):
        rng = np.random.default_rng(seed)
        values = rng.normal(size=(row_count, 3)) @ rng.normal(size=(3, column_count))
        states = np.digitize(values + rng.normal(size=values.shape), [-0.7, 0.7])
        return pd.DataFrame(np.array(list("abc"))[states]).add_prefix("x")

    return build_frame

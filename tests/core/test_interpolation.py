"""Interpolation between the states of ordered variables."""

import numpy as np
import pytest

from likelier.core.evidence import Evidence
from likelier.core.interpolation import Interpolator
from likelier.core.schema import Schema, Variable
from likelier.tables.scanning import encode_table

KNOTS = (0, 1, 4, 10)
SCHEMA = Schema(tuple(Variable(name, KNOTS, ordered=True, knot_count=4) for name in "abc"))


def test_additive_function_is_interpolated_exactly_and_alike_for_one_row():
    rng = np.random.default_rng(0)
    values = rng.choice([-1, 0, 0.5, 2, 4, 7.25, 10, 12, np.nan], (3, 200))
    effects = rng.normal(size=(3, len(KNOTS) + 1))  # The last is that of a missing value.

    def compute_sum(rows):
        return np.take_along_axis(effects, rows.state_indices, axis=1).sum(axis=0)[:, None]

    expected = sum(
        np.where(np.isnan(column), effect[-1], np.interp(column, KNOTS, effect[:-1]))
        for column, effect in zip(values, effects, strict=True)
    )
    (batch,) = encode_table(dict(zip("abc", values, strict=True)), SCHEMA)
    interpolator = Interpolator(SCHEMA)
    assert not batch.unseen_counts
    assert interpolator.interpolate_batch(compute_sum, batch.encoded)[:, 0] == pytest.approx(
        expected
    )
    for row in range(20):
        encoded = batch.encoded.select_rows([row])
        evidence = Evidence(encoded.state_indices, encoded.unseen_numbers)
        assert len(interpolator.expand_evidence(evidence)) <= len(SCHEMA) + 1
        result = interpolator.interpolate_evidence(compute_sum, evidence)
        assert result.item() == pytest.approx(expected[row])

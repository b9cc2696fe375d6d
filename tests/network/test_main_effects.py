import numpy as np
import pytest
from scipy.special import softmax

from likelier.network.main_effects import MainEffects, SparseCounts


def sample_counts(shape, row_count, seed):
    """Return counts of a main-effects model, with correlated parents."""
    rng = np.random.default_rng(seed)
    logits = sum(
        rng.normal(size=(len(i.ravel()), shape[-1]))[i] for i in np.indices(shape[:-1], sparse=True)
    )
    joint = rng.gamma(2, size=(*shape[:-1], 1)) * softmax(logits, axis=-1)
    return rng.multinomial(row_count, joint.ravel() / joint.sum()).reshape(shape).astype(float)


@pytest.mark.parametrize("shape", [(2, 2, 2), (3, 4, 3), (2, 3, 2, 4, 2), (5, 5, 6)], ids=str)
@pytest.mark.parametrize("row_count", [30, 3000])
def test_the_effects_maximize_the_penalized_likelihood(shape, row_count):
    counts = sample_counts(shape, row_count, 0)
    rows = SparseCounts.from_dense(counts)
    model = MainEffects.fit_counts(rows)
    assert model.probabilities == pytest.approx(model.compute_cpt()[counts.any(axis=-1)])
    expected = rows.counts.sum(axis=1, keepdims=True) * model.probabilities
    for level, penalty in enumerate(model.penalties):
        has_level = (rows.levels == level).any(axis=0)
        gradient = (rows.counts - expected)[has_level].sum(axis=0) - penalty * model.effects[level]
        # The last sweep moved the effects by under 0.1 standard errors, and then the penalties.
        assert (abs(gradient) < 0.2 * np.sqrt(expected[has_level].sum(axis=0) + penalty)).all()


@pytest.mark.parametrize("shape", [(3, 4, 2), (2, 3, 2, 4, 2), (3, 3, 4)], ids=str)
def test_the_leave_one_out_likelihood_is_near_that_of_refits(shape):
    counts = sample_counts(shape, 300, 1)
    rows = SparseCounts.from_dense(counts)
    model, exact = MainEffects.fit_counts(rows), []
    for entry in zip(*counts.nonzero(), strict=True):
        others = counts.copy()
        others[entry] -= 1
        exact.append(MainEffects.fit_counts(SparseCounts.from_dense(others)).compute_cpt()[entry])
    is_nonzero = rows.counts > 0
    fitted, approximate, refitted = (
        rows.counts[is_nonzero] @ np.log(values)
        for values in (model.probabilities[is_nonzero], model.held_out[is_nonzero], exact)
    )
    # The optimism is about 1 nat for each parameter. The approximation holds the penalties fixed,
    # which is one further parameter for each parent.
    assert fitted - approximate == pytest.approx(fitted - refitted, abs=len(shape) - 1)


@pytest.mark.parametrize("scale", [0.0, 1e-9, 1.0, 1e9, 1e90])
def test_separated_counts_of_any_scale_give_positive_probabilities(scale):
    counts = np.zeros((3, 2, 3))
    counts[0, :, 0] = counts[1, 0, 1] = scale
    cpt = MainEffects.fit_counts(SparseCounts.from_dense(counts)).compute_cpt()
    assert (cpt > 0).all()
    assert cpt.sum(axis=-1) == pytest.approx(np.ones((3, 2)))

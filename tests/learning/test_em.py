import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import likelier as lk
from likelier.core.dataset import EncodedBatch, InMemoryDataset
from likelier.core.evidence import Evidence
from likelier.inference.exact.compiled_network import CompiledNetwork
from likelier.inference.exact.expected_statistics import compute_expected_statistics
from likelier.learning.em import EmOptions
from likelier.learning.network_spec import NetworkSpec
from likelier.learning.parameter_estimation import fit_parameters
from tests.oracle import enumerate_joint, make_random_network

ARC = [("x", "y")]
CONVERGED = 1e-6
"""The objective is quadratic at its maximum, so its tolerance of 1e-14 leaves errors near 1e-7."""


def sample_incomplete_rows(seed, rows, missing_fraction=0.3):
    rng = np.random.default_rng(seed)
    truth = lk.Model(make_random_network(rng, node_count=5, zero_fraction=0))
    frame = truth.sample(rows, seed=seed).to_pandas()
    states = {name: truth.states(name) for name in truth.variables}
    return truth, frame.mask(rng.random(frame.shape) < missing_fraction), states


def test_rows_with_a_missing_parent_are_imputed_from_their_children():
    rows = {"x": [*"aaabbb", None, None, None], "y": [1, 1, 0, 0, 0, 1, 1, 1, 1]}
    model = lk.fit(rows, structure=ARC, estimator="mle")
    assert model.query("x")["a"] == pytest.approx(5 / 9, abs=CONVERGED)
    assert model.query("y", {"x": "a"})[1] == pytest.approx(4 / 5, abs=CONVERGED)
    assert model.query("y", {"x": "b"})[1] == pytest.approx(1 / 2, abs=CONVERGED)
    assert model.convergence.converged
    assert model.convergence.incomplete_rows == 3


def test_rows_with_a_missing_child_still_count_for_the_parent():
    rows = {"x": [*"aaaabbbb", *"a" * 8], "y": [0, 1] * 4 + [None] * 8}
    model = lk.fit(rows, structure=ARC, estimator="mle")
    assert model.query("x")["a"] == pytest.approx(3 / 4)
    assert model.convergence is None


def test_expected_counts_equal_those_of_the_enumerated_joint():
    rng = np.random.default_rng(0)
    for _ in range(30):
        network = make_random_network(rng, zero_fraction=0)
        cardinalities = np.array(network.schema.cardinalities)
        states = rng.integers(cardinalities[:, None], size=(len(cardinalities), 20)).astype(
            np.int16
        )
        states[rng.random(states.shape) < 0.3] = -1
        sinks = set(range(len(cardinalities))).difference(*network.parents)
        states[list(sinks)] = (
            0  # Every missing value then has an observed descendant, and so counts.
        )
        weights, compiled = rng.random(20), CompiledNetwork(network)
        result = compute_expected_statistics(compiled, EncodedBatch(states, weights=weights))
        joints = [enumerate_joint(network, Evidence(states), row) for row in range(20)]
        total = sum(w * joint / joint.sum() for w, joint in zip(weights, joints, strict=True))
        families = ([*parents, node] for node, parents in enumerate(network.parents))
        expected = [
            np.einsum(total, range(len(cardinalities)), family).ravel() for family in families
        ]
        assert result.counts == pytest.approx(np.concatenate(expected))
        assert result.log_likelihood == pytest.approx(weights @ np.log([t.sum() for t in joints]))


@given(st.integers(0, 10**6), st.sampled_from(["mle", "map", "bayes"]), st.sampled_from([2, None]))
def test_the_objective_never_falls(seed, estimator, prior):
    truth, frame, states = sample_incomplete_rows(seed, 60)
    options = {"estimator": estimator, "prior": prior, "states": states, "tolerance": 1e-9}
    model = lk.fit(frame, structure=truth.arcs, max_iterations=10_000, **options)
    assert (np.diff(model.convergence.objectives if model.convergence else [0]) > -1e-9).all()


def test_the_last_objective_is_the_rows_log_likelihood():
    truth, frame, states = sample_incomplete_rows(3, 300)
    model = lk.fit(frame, structure=truth.arcs, states=states, estimator="mle", tolerance=1e-10)
    assert model.convergence.objectives[-1] == pytest.approx(model.log_likelihood(frame).sum())


def test_values_missing_at_random_leave_no_bias():
    rng = np.random.default_rng(0)
    x = rng.random(20_000) < 0.3
    y = rng.random(20_000) < np.where(x, 0.8, 0.2)
    frame = pd.DataFrame({"x": np.where(y & (rng.random(20_000) < 0.8), None, x), "y": y})
    tolerance = 4 * np.sqrt(0.25 / (0.2 * 20_000))  # Each x is observed with probability >= 0.2.
    assert lk.fit(frame, structure=ARC).query("x")[True] == pytest.approx(0.3, abs=tolerance)
    # The complete rows alone estimate 0.108 / (0.108 + 0.588) = 0.155.
    assert lk.fit(frame, structure=ARC, max_iterations=0).query("x")[True] < 0.2


def test_non_convergence_is_reported():
    truth, frame, states = sample_incomplete_rows(3, 300)
    with pytest.warns(lk.LikelierWarning, match="did not converge"):
        model = lk.fit(frame, structure=truth.arcs, states=states, max_iterations=2, tolerance=0)
    assert not model.convergence.converged
    assert "stopped short" in str(model.summary())


@pytest.mark.parametrize(
    "option", [{"restarts": 0}, {"max_iterations": -1}, {"tolerance": "x"}, {"tolerance": -1}]
)
def test_invalid_options_are_rejected(option):
    with pytest.raises(lk.OptionError, match=next(iter(option))):
        lk.fit({"x": ["a", None], "y": ["u", "v"]}, structure=ARC, **option)


def test_a_table_of_counts_equals_its_rows():
    truth, frame, states = sample_incomplete_rows(3, 400)
    counts = frame.astype(object).value_counts(dropna=False).reset_index(name="n")
    options = {"structure": truth.arcs, "states": states, "tolerance": 1e-12}
    expected, counted = lk.fit(frame, **options), lk.fit(counts, weights="n", **options)
    for one, other in zip(expected.network.cpts, counted.network.cpts, strict=True):
        assert one == pytest.approx(other)


def test_rows_beyond_the_sample_count_in_full():
    truth, frame, states = sample_incomplete_rows(3, 2000)
    rows = EncodedBatch(np.array([frame[name].cat.codes for name in states], np.int16))

    class SampledDataset:
        schema, sample, row_count = truth.schema, rows.select_rows(slice(200)), len(rows)
        map_reduce = InMemoryDataset(truth.schema, rows).map_reduce

    spec, em = NetworkSpec(truth.schema, truth.network.parents), EmOptions(tolerance=1e-13)
    streamed, expected = (
        fit_parameters(spec, dataset, "bayes", 1.0, {}, {}, em)[0].cpts
        for dataset in (SampledDataset, InMemoryDataset(truth.schema, rows))
    )
    # The objective, near 1e4, converges to 1e-9, and parameters to the square root of that.
    for one, other in zip(streamed, expected, strict=True):
        assert one == pytest.approx(other, abs=1e-4)


def test_a_latent_variable_finds_the_groups_behind_the_columns():
    rng = np.random.default_rng(0)
    group = rng.choice(3, 3000, p=[0.5, 0.3, 0.2])
    probabilities = np.where(np.arange(9) % 3 == np.arange(3)[:, None], 0.9, 0.1)
    frame = pd.DataFrame(rng.random((3000, 9)) < probabilities[group]).add_prefix("q")
    model = lk.fit(frame, "kind", structure="naive", hidden={"kind": 3})
    proportions = sorted(model.query("kind").probabilities.values())
    assert proportions == pytest.approx([0.2, 0.3, 0.5], abs=4 * np.sqrt(0.25 / 3000))
    # Two groups differ in 6 columns, so the Bayes error is below 0.018; 4 SE add 0.01.
    assert pd.crosstab(model.predict(frame).best, group).max().sum() > 0.97 * 3000


def test_a_latent_parent_of_a_normal_node_is_a_mixture():
    rng = np.random.default_rng(0)
    values = np.r_[rng.normal(0, 1, 700), rng.normal(6, 1, 300)]
    model = lk.fit({"x": values}, "kind", structure="naive", hidden={"kind": 2}, leaves="normal")
    low, high = (model.query(given={"x": x}).best for x in (0, 6))
    assert low != high
    # A value lies nearer the other mean with probability 0.00135; the prior adds 2 rows.
    assert model.query("kind")[high] == pytest.approx(0.3, abs=0.00135 + 4 * 0.0012 + 0.002)


def test_rows_that_are_uninformative_about_a_variable_do_not_narrow_its_interval():
    labeled = {"x": list("ab" * 10), "y": list("uuvv" * 5)}
    augmented = {"x": labeled["x"] + [None] * 2000, "y": labeled["y"] + list("uv" * 1000)}
    few, many = (
        lk.fit(r, structure=ARC, prior=1).query("x").interval()["a"] for r in (labeled, augmented)
    )
    # A 2.5% quantile of 10,000 draws has a standard error of 0.003 here.
    assert many == pytest.approx(few, abs=4 * np.sqrt(2) * 0.003)


def test_an_update_imputes_missing_values_and_keeps_the_earlier_counts():
    model = lk.fit({"x": list("aaabbb"), "y": [1, 1, 0, 0, 0, 1]}, structure=ARC, estimator="mle")
    updated = model.update({"x": [None] * 3, "y": [1] * 3})
    assert updated.query("x")["a"] == pytest.approx(5 / 9, abs=CONVERGED)


def test_a_missing_value_can_be_a_state_of_its_own():
    rows = {"test": [None] * 8 + ["low", "high"] * 4, "ill": ["no"] * 8 + ["yes"] * 8}
    model = lk.fit(rows, "ill", structure="naive", blank_state=["test"], estimator="mle")
    assert model.predict({"test": [None, "low"]})["no"].tolist() == [1, 0]


def test_an_incomplete_row_that_the_prior_holds_impossible_still_counts():
    never = {"a": {"u": 1.0, "v": 0.0, "w": 0.0}, "b": {"u": 0.5, "v": 0.5, "w": 0.0}}
    expert = lk.build_network({"x": {"a": 0.5, "b": 0.5}, "y": lk.given("x", never)})
    updated = expert.with_sample_size(10).update({"y": ["w", "v"]})
    counts = updated.network.cpds[1].counts
    assert counts[:, 2].sum() == pytest.approx(1)
    assert counts[:, 1].tolist() == [0, pytest.approx(1)]


def sample_grouped_rows(proportions, seed):
    """Four noisy copies of a group. Their plurality is wrong in under 2% of rows; 4 SE add 1%."""
    rng = np.random.default_rng(seed)
    group = rng.choice(len(proportions), 3000, p=proportions)
    noise = rng.integers(len(proportions), size=(4, 3000))
    rows = {
        f"x{index}": np.where(rng.random(3000) < 0.85, group, noise[index]) for index in range(4)
    }
    return np.array(list("abc"))[group], rows


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("about", ["proportions", "child"])
def test_a_belief_names_the_latent_states_that_the_rows_find(about, seed):
    group, rows = sample_grouped_rows([0.15, 0.3, 0.55], seed)
    belief = lk.Belief("kind", {"a": 0.15, "b": 0.3}, worth=20)
    if about == "child":
        belief = lk.Belief("x0", {"a": {0: 0.7}, "b": {1: 0.7}, "c": {2: 0.7}}, 1, given="kind")
    options = {"structure": "naive", "hidden": {"kind": list("abc")}, "restarts": 2, "seed": seed}
    model = lk.fit(rows, "kind", prior=belief, **options)
    assert (model.predict(rows).best == group).mean() > 0.97
    assert (np.diff(model.convergence.objectives) > -1e-6).all()


def test_a_belief_in_equal_proportions_does_not_leave_latent_states_symmetric():
    group, rows = sample_grouped_rows([0.5, 0.5], 0)
    belief = lk.Belief("kind", {"a": 0.5}, worth=20)
    model = lk.fit(rows, "kind", structure="naive", hidden={"kind": ["a", "b"]}, prior=belief)
    assert abs((model.predict(rows).best == group).mean() - 0.5) > 0.47


@pytest.mark.parametrize("seed", range(4))
def test_a_belief_names_the_components_of_a_mixture(seed):
    rng = np.random.default_rng(0)
    rows = {"x": np.r_[rng.normal(0, 1, 700), rng.normal(6, 1, 300)]}
    options = {"hidden": {"kind": ["rare", "usual"]}, "leaves": "normal", "restarts": 1}
    belief = lk.Belief("kind", {"rare": 0.3}, worth=10)
    model = lk.fit(rows, "kind", structure="naive", prior=belief, seed=seed, **options)
    assert model.predict({"x": [0.0, 6.0]}).best.tolist() == ["usual", "rare"]


def test_values_with_a_missing_parent_count_for_less_in_a_normal_nodes_interval(monkeypatch):
    monkeypatch.setattr("likelier.learning.em_bootstrap._MIN_MISSING_FRACTION", 1)  # No replicates.
    rng, is_covered = np.random.default_rng(1), []
    for _ in range(100):
        classes = rng.integers(2, size=300)
        labels = np.where(rng.random(300) < 0.8, None, np.array(["a", "b"])[classes])
        model = lk.fit(
            {"x": rng.normal(classes), "t": labels}, "t", structure="naive", leaves="normal"
        )
        low, high = model.predict({"x": [-1.0, 2.0]}).interval(0.9)[:, :, 1]
        truth = 1 / (1 + np.exp([1.5, -1.5]))
        is_covered.append((low <= truth) & (truth <= high))
    assert np.mean(is_covered) > 0.9 - 4 * np.sqrt(0.9 * 0.1 / 100)

"""The public queries, against the enumerated joint of small random networks."""

from itertools import combinations

import numpy as np
import pytest

import likelier as lk
from tests import oracle
from tests.oracle import decode_evidence


def generate_queries(count):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        network = oracle.make_random_network(rng)
        evidence = oracle.make_random_evidence(rng, network)
        joint = oracle.enumerate_joint(network, evidence)
        if joint.any():
            yield rng, lk.Model(network), *decode_evidence(network, evidence), joint


def test_joint_posterior_has_its_variables_in_the_requested_order():
    for rng, model, given, do, joint in generate_queries(120):
        indices = rng.permutation(joint.ndim)[:3].tolist()
        answer = model.query([f"v{i}" for i in indices], given, do=do)
        expected = np.einsum(joint, range(joint.ndim), indices) / joint.sum()
        assert list(answer.probabilities.values()) == pytest.approx(expected.ravel())
        assert [answer[state] for state in answer] == pytest.approx(expected.ravel())
        assert dict(answer) == dict(answer.items()) == answer.probabilities
        assert answer[answer.best] == pytest.approx(expected.max())
        assert answer.evidence_probability == pytest.approx(joint.sum())


def test_marginals_equal_the_enumerated_marginals():
    for _, model, given, do, joint in generate_queries(120):
        for i, answer in enumerate(model.marginals(given, do=do).values()):
            expected = oracle.marginalize_joint(joint, [i]) / joint.sum()
            assert list(answer.probabilities.values()) == pytest.approx(expected)


def test_map_assignment_is_the_largest_joint_entry():
    for rng, model, given, do, joint in generate_queries(120):
        assert model.most_probable(None, given, do=do).probability == pytest.approx(
            joint.max() / joint.sum()
        )
        indices = rng.permutation(joint.ndim)[:2].tolist()
        best = model.most_probable([f"v{i}" for i in indices], given, do=do)
        marginal = np.einsum(joint, range(joint.ndim), indices) / joint.sum()
        state_indices = tuple(int(state[1:]) for state in best.states.values())
        assert marginal[state_indices] == pytest.approx(marginal.max())
        assert best.probability == pytest.approx(marginal.max())


def test_samples_and_sampled_posteriors_match_the_exact_posterior(confounded_model):
    evidence = {"given": {"Y": {0: 0.2, 1: 0.9}}, "do": {"W": 1}}
    exact = confounded_model.query("U", **evidence)[1]
    standard_error = (exact * (1 - exact) / 20_000) ** 0.5
    frequency = (confounded_model.sample(20_000, **evidence)["U"] == 1).mean()
    assert frequency == pytest.approx(exact, abs=4 * standard_error)
    sampled = confounded_model.query("U", samples=20_000, **evidence)
    assert abs(sampled[1] - exact) < 4 * sampled.standard_errors[1]
    # Weights in [0.2, 0.9] inflate the standard error by at most their ratio.
    assert sampled.standard_errors[1] < standard_error * 0.9 / 0.2
    assert "Approximate" in repr(sampled)
    assert confounded_model.query("U", samples=20_000, **evidence)[1] == sampled[1]
    assert confounded_model.query("U", samples=20_000, seed=1, **evidence)[1] != sampled[1]


def is_independent(joint, first, second, given):
    def sum_to_variables(*variables):
        return joint.sum(axis=tuple(set(range(joint.ndim)) - {*variables, *given}), keepdims=True)

    joint_product, marginal_product = (
        sum_to_variables(*first, *second) * sum_to_variables(),
        sum_to_variables(*first) * sum_to_variables(*second),
    )
    return np.allclose(joint_product, marginal_product, rtol=1e-12, atol=0)


def format_names(indices):
    return [f"v{i}" for i in indices]


def test_d_separation_and_markov_blankets_match_the_joints_independences():
    separations = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        network = oracle.make_random_network(rng, node_count=6, zero_fraction=0)
        if 1 in network.schema.cardinalities:
            continue
        model, joint = lk.Model(network), oracle.enumerate_joint(network)
        for first, second in combinations(range(6), 2):
            others = sorted(set(range(6)) - {first, second})
            given = [i for i in others if rng.random() < 0.4]
            separations.append(model.d_separated(f"v{first}", f"v{second}", format_names(given)))
            assert separations[-1] == is_independent(joint, [first], [second], given)
            is_separated = is_independent(joint, [first], [second], others)
            assert (f"v{second}" not in model.markov_blanket(f"v{first}")) == is_separated
        expected = is_independent(joint, [0, 1], [2, 3], [4])
        assert model.d_separated(["v0", "v1"], {"v2", "v3"}, "v4") == expected
    assert 0.1 < np.mean(separations) < 0.9


def test_d_separation_does_not_condition_on_the_target_by_default(clinic_data):
    model = lk.fit(clinic_data, "disease", structure="naive")
    assert model.d_separated("fever", "age", "disease")
    assert not model.d_separated("fever", "age", None)


def test_set_of_names_takes_the_schema_order(confounded_model):
    assert confounded_model.query({"Y", "W", "X", "U"}).variables == ("U", "X", "W", "Y")


@pytest.mark.parametrize("leaves", [None, {"age": "normal", "visits": "poisson"}])
@pytest.mark.parametrize("structure", ["auto", "naive", "tan", "kdb", "joint", "learn"])
def test_batch_equals_single_queries(clinic_data, structure, leaves):
    model = lk.fit(clinic_data, "disease", structure=structure, leaves=leaves)
    rng = np.random.default_rng(0)
    rows = [
        {name: None if rng.random() < 0.3 else column[i] for name, column in clinic_data.items()}
        for i in range(30)
    ]
    assert model.log_likelihood(rows) == pytest.approx([model.log_evidence(row) for row in rows])
    for target in ("disease", "ward", "age"):
        answers = [model.query(target, row | {target: None}) for row in rows]
        result = model.predict(rows, target)
        assert result.states == answers[0].states
        expected = [list(answer.probabilities.values()) for answer in answers]
        assert result.probabilities == pytest.approx(np.array(expected))


def test_prediction_keeps_row_order_and_index_in_every_output(clinic_data, tmp_path):
    pandas = pytest.importorskip("pandas")
    model = lk.fit(clinic_data, "disease", structure="naive")
    frame = pandas.DataFrame(clinic_data).sample(frac=1, random_state=0)
    result = model.predict(frame[frame.columns[::-1]])
    table = result.to_pandas(interval=0.9)
    assert table.index.equals(frame.index)
    assert table["P(flu)"].sort_index().to_numpy() == pytest.approx(
        model.predict(clinic_data)["flu"]
    )
    assert (table["P(flu) low"] < table["P(flu) high"]).all()
    model.predict_to(frame, tmp_path / "scores.csv", interval=0.9, carry="age")
    written = pandas.read_csv(tmp_path / "scores.csv")
    assert list(written) == ["age", *table]
    expected = table["P(flu) low"].to_numpy()
    # The file has at least six significant digits.
    assert written["P(flu) low"].to_numpy() == pytest.approx(expected, rel=5e-6)


def test_cpt_is_a_mapping_by_label(confounded_model):
    table = confounded_model.table("Y")
    assert table[1, "0"] == pytest.approx({0: 0.6, 1: 0.4})
    assert list(table) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert (1, 1) in table
    assert (1, 2) not in table
    assert table.get(1) is None

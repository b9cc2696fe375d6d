from types import SimpleNamespace

import numpy as np

import likelier as lk
from tests import oracle

STEP = 1e-20  # A complex step has no cancellation, and its truncation error is O(STEP²).


def differentiate_posterior(network, evidence, target, node, entry):
    """Return [state]: the derivative by a CPT `entry`, with proportional covariation of its row."""
    cpts = [cpt.astype(complex) for cpt in network.cpts]
    row = cpts[node][entry[:-1]]
    is_other = np.arange(len(row)) != entry[-1]
    proportions = row[is_other] if row[is_other].any() else np.ones(is_other.sum())
    row[entry[-1]] += STEP * 1j
    row[is_other] -= STEP * 1j * proportions / proportions.sum()
    perturbed = SimpleNamespace(schema=network.schema, parents=network.parents, cpts=cpts)
    joint = oracle.enumerate_joint(perturbed, evidence)
    return oracle.compute_posterior(joint, [target]).imag / STEP


def test_derivatives_match_complex_step_differentiation(random_answers):
    checked_count = 0
    for network, evidence, target, answer in random_answers:
        if sum(cpt.size for cpt in network.cpts) > 50:
            continue
        expected = {
            (node, entry): differentiate_posterior(network, evidence, target, node, entry)[-1]
            for node, cpt in enumerate(network.cpts)
            if cpt.shape[-1] > 1
            for entry in np.ndindex(cpt.shape)
        }
        sensitivities = answer.sensitivity(answer.states[-1], most=1000)
        for item in sensitivities:
            node = network.schema.get_index(item.variable)
            entry = tuple(int(label[1:]) for label in (*item.given.values(), item.state))
            assert item.derivative == oracle.expect_close(expected[node, entry])
            assert item.probability == network.cpts[node][entry]
        checked_count += len(sensitivities)
        magnitudes = [abs(item.derivative) for item in sensitivities]
        assert magnitudes == sorted(magnitudes, reverse=True)
        assert max(magnitudes, default=0) == oracle.expect_close(
            max(map(abs, expected.values()), default=0)
        )
    assert checked_count > 300


def test_continuous_evidence_enters_as_the_likelihood_of_its_densities():
    rows = {"d": [0, 0, 0, 1, 1], "x": [1, 2, 3, 5, 7]}
    model = lk.fit(rows, "d", structure="naive", leaves={"x": "normal"})
    answer, prior = model.query(given={"x": 4}), model.query()[1]
    (item,) = answer.sensitivity(1)
    assert item.derivative == oracle.expect_close(answer[0] * answer[1] / (prior * (1 - prior)))


def test_derivative_that_depends_on_an_undefined_mle_row_is_omitted(examples):
    model = lk.fit(examples / "meningitis.csv", "meningitis", structure="joint", estimator="mle")
    given = {"headache": True, "fever": True, "vomiting": False}
    assert model.query(given=given, estimator="bayes").sensitivity(True)
    sensitivities = model.query(given=given).sensitivity(True)
    assert list(sensitivities) == []
    assert "No single entry" in repr(sensitivities)


def test_to_dict_has_states_as_text():
    cpt = {True: {True: 0.75, False: 0.25}, False: {True: 0.5, False: 0.5}}
    model = lk.build_network({"a": {True: 0.5, False: 0.5}, "b": lk.given(["a"], cpt)})
    (entry,) = model.query("b", {"a": True}).sensitivity(True).to_dict()["entries"]
    assert entry == {
        "variable": "b",
        "state": "true",
        "given": {"a": "true"},
        "probability": 0.75,
        "derivative": oracle.expect_close(1),
    }

"""Queries on small networks, against closed-form values."""

import math

import pytest

import likelier as lk


def test_model_and_answer_agree_on_the_evidence_probability(diagnosis_model):
    assert diagnosis_model.evidence_probability({"A": 1}) == pytest.approx(0.27)
    assert diagnosis_model.query("B", {"A": 1}).evidence_probability == pytest.approx(0.27)


def test_impossible_evidence_raises_even_if_d_separated_from_the_target():
    copy = {0: {0: 1, 1: 0}, 1: {0: 0, 1: 1}}
    noisy = {0: {0: 0.7, 1: 0.3}, 1: {0: 0.4, 1: 0.6}}
    model = lk.build_network(
        {"A": {0: 0.5, 1: 0.5}, "B": lk.given("A", copy), "C": lk.given("B", noisy)}
    )
    impossible = {"A": 0, "B": 1}
    for method in (model.query, model.most_probable):
        with pytest.raises(lk.UndefinedError, match="A = 0 and B = 1"):
            method("C", impossible)
    with pytest.raises(lk.UndefinedError, match="A = 0 and B = 1"):
        model.marginals(impossible)
    with pytest.raises(lk.UndefinedError, match="A = 0 and B = 1"):
        model.sample(5, impossible)
    assert model.evidence_probability(impossible) == 0
    with pytest.warns(lk.LikelierWarning, match="undefined in 1 row"):
        result = model.predict({"A": [0, 1], "B": [1, 1]}, "C")
    assert result.undefined.tolist() == [True, False]
    assert result.best.tolist() == [None, 1]


def test_hundreds_of_rare_observations_do_not_underflow():
    rare, common = {0: 0.99, 1: 0.01}, {0: 0.98, 1: 0.02}
    cpts = [{0: rare, 1: common}] * 201 + [{0: common, 1: rare}] * 200
    features = {f"F{i}": lk.given("D", cpt) for i, cpt in enumerate(cpts)}
    model = lk.build_network({"D": {0: 0.5, 1: 0.5}, **features})
    assert model.query("D", dict.fromkeys(features, 1))[1] == pytest.approx(2 / 3)
    assert model.predict([dict.fromkeys(features, 1)], "D")[1] == pytest.approx([2 / 3])


def test_multiply_connected_network_is_exact(confounded_model):
    assert confounded_model.query("Y")[1] == pytest.approx(0.457)
    assert confounded_model.query("U", {"Y": 1})[1] == pytest.approx(314 / 457)


def test_intervention_differs_from_observation(confounded_model):
    assert confounded_model.query("Y", {"X": 1})[1] == pytest.approx(0.67)
    assert confounded_model.query("Y", do={"X": 1})[1] == pytest.approx(0.625)
    assert confounded_model.query("Y", {"W": 1}, do={"X": 1})[1] == pytest.approx(0.9)


def test_map_assignment_differs_from_the_marginal_modes():
    u, v = {"u": 1, "v": 0}, {"u": 0, "v": 1}
    model = lk.build_network(
        {"X": {"a": 0.4, "b": 0.35, "c": 0.25}, "Y": lk.given("X", {"a": u}, otherwise=v)}
    )
    best = model.most_probable()
    assert (best.states, best.probability) == ({"X": "a", "Y": "u"}, pytest.approx(0.4))
    assert model.most_probable("Y")["Y"] == "v"


def test_soft_evidence_does_not_affect_later_queries(diagnosis_model):
    assert diagnosis_model.query("D", {"A": {1: 0.8, 0: 0.2}})[1] == pytest.approx(37 / 181)
    assert diagnosis_model.query("D")[1] == pytest.approx(0.1)


def test_rounded_cpt_row_is_normalized_and_invalid_row_raises():
    model = lk.build_network({"X": dict.fromkeys("abc", 0.333)})
    assert model.query("X")["a"] == pytest.approx(1 / 3)
    with pytest.raises(lk.NetworkError, match=r"1\.1"):
        lk.build_network({"X": {"a": 0.5, "b": 0.6}})


def test_next_findings_ranks_by_mutual_information(diagnosis_model):
    ranked = diagnosis_model.query("D").next_findings()
    assert list(ranked) == ["A", "B"]
    assert list(ranked.values()) == pytest.approx([0.144830, 0.024670], abs=5e-7)  # Six decimals.


def test_weight_of_evidence_is_in_bits_for_the_best_state(diagnosis_model):
    for variable, bits in (("A", math.log2(0.9 / 0.2)), ("B", 1)):
        explanation = diagnosis_model.query("D", {variable: 1}).explain()
        assert (explanation.best, explanation.steps[0].weight) == (0, pytest.approx(-bits))


def test_sensitivities_are_derivatives(diagnosis_model):
    derivatives = {
        s.entry: s.derivative for s in diagnosis_model.query("D", {"A": 1}).sensitivity(1)
    }
    assert derivatives["P(D = 1)"] == pytest.approx(200 / 81)
    assert derivatives["P(A = 1 | D = 1)"] == pytest.approx(20 / 81)


def test_best_action_can_differ_from_the_best_state(diagnosis_model):
    answer = diagnosis_model.query("D", {"B": 1})
    decision = answer.decide({"wait": {1: 9, 0: 0}, "act": {1: 0, 0: 1}})
    assert answer[1] == pytest.approx(2 / 11)
    assert decision.best == "act"
    assert decision.expected_loss == pytest.approx({"act": 9 / 11, "wait": 18 / 11})

"""The state that an explanation follows, for networks, stacks and ensembles."""

import json
import math

import numpy as np
import pytest

import likelier as lk
from likelier.core.schema import Variable
from likelier.explanation.shapley_values import build_contributions

GIVEN = {"fever": "yes", "chills": "yes"}


@pytest.fixture(scope="module")
def rows():
    """A rare illness, a symptom, and a near copy of that symptom."""
    rng = np.random.default_rng(0)
    is_ill = rng.random(600) < 0.1
    fever = rng.random(600) < np.where(is_ill, 0.8, 0.3)
    columns = {"ill": is_ill, "fever": fever, "chills": fever ^ (rng.random(600) < 0.03)}
    return {name: np.where(values, "yes", "no").tolist() for name, values in columns.items()}


@pytest.fixture(scope="module", params=["naive", "auto", "ensemble"])
def model(request, rows):
    return lk.fit(rows, "ill", structure=request.param)


def test_by_default_fields_follow_the_best_state_and_printing_the_rarer(model):
    answer = model.query(given=GIVEN)
    explanation = answer.explain()
    assert (explanation.best, explanation.state, explanation.displayed_state) == ("no", "no", "yes")
    for impact in explanation.influence:
        assert impact.change == pytest.approx(answer["no"] - impact.without["no"])
    assert "P(yes) so far" in repr(explanation)
    assert "P(yes) without it" in repr(explanation)


@pytest.mark.parametrize("state", ["yes", "no"])
def test_fields_and_printing_follow_the_requested_state(model, state):
    answer = model.query(given=GIVEN)
    explanation = answer.explain(state=state.upper())
    assert (explanation.best, explanation.state) == ("no", state)
    assert f"P({state}) so far" in repr(explanation)
    for impact in explanation.influence:
        subset = {name: value for name, value in GIVEN.items() if name != impact.variable}
        assert impact.change == pytest.approx(answer[state] - model.query(given=subset)[state])


def test_an_unknown_state_is_rejected(model):
    with pytest.raises(lk.QuestionError, match="'ill' has no state 'yse'"):
        model.query(given=GIVEN).explain("yse")


def test_a_note_says_when_nothing_is_observed(model):
    assert "No evidence bears on ill: nothing is observed" in repr(model.query().explain())
    assert "No evidence bears" not in repr(model.query(given=GIVEN).explain())


def test_a_note_says_when_the_evidence_is_independent_of_the_target(rows):
    model = lk.fit(rows, "ill", structure=[("fever", "chills")])
    explanation = model.query(given=GIVEN).explain()
    assert not explanation.is_informative
    assert "No evidence bears on ill: no finding changes" in repr(explanation)


def build_test_result(ill, well):
    return lk.given("d", {1: {1: ill, 0: 1 - ill}, 0: {1: well, 0: 1 - well}})


def test_observations_that_cancel_are_informative():
    tests = {"a": build_test_result(0.8, 0.2), "b": build_test_result(0.2, 0.8)}
    answer = lk.build_network({"d": {1: 0.3, 0: 0.7}, **tests}).query("d", {"a": 1, "b": 1})
    assert answer[1] == pytest.approx(0.3)
    assert answer.explain().is_informative


def test_impacts_on_a_tiny_probability_are_ranked_and_keep_their_digits():
    tests = {"a": build_test_result(0.4, 0.2), "b": build_test_result(0.8, 0.1)}
    model = lk.build_network({"d": {1: 1e-20, 0: 1.0}, **tests})
    explanation = model.query("d", {"a": 1, "b": 1}).explain()
    assert [impact.variable for impact in explanation.influence] == ["b", "a"]
    assert explanation.build_reports()[1].rows[0] == ["b = 1", "2.0e-20", "+1.4e-17 points"]


def test_an_improbable_requested_state_is_printed_and_ranks_the_observations():
    prior = dict(zip("pqrs", [0.4, 0.3, 0.29, 0.01], strict=True))
    likelihoods = {"a": [0.9, 0.1, 0.5, 0.54], "b": [0.1, 0.1, 0.1, 0.9]}
    nodes = {
        name: lk.given("d", {s: {1: p, 0: 1 - p} for s, p in zip(prior, values, strict=True)})
        for name, values in likelihoods.items()
    }
    answer = lk.build_network({"d": prior, **nodes}).query("d", {"a": 1, "b": 1})
    assert answer.explain().displayed_state == answer.best
    assert [impact.variable for impact in answer.explain().influence] == ["a", "b"]
    assert [impact.variable for impact in answer.explain("q").influence] == ["a", "b"]
    explanation = answer.explain("s")
    assert [impact.variable for impact in explanation.influence] == ["b", "a"]
    assert "q" in answer.explain("q").build_reports()[0].header
    odds = answer["s"] / (1 - answer["s"]) / (0.01 / 0.99)
    assert sum(step.weight for step in explanation.steps) == pytest.approx(math.log2(odds))


@pytest.mark.parametrize("state", [None, 0, 1])
def test_fields_are_strict_json_where_an_observation_rules_a_state_out(state):
    tests = {"a": build_test_result(0.0, 0.5), "b": build_test_result(0.8, 0.1)}
    answer = lk.build_network({"d": {1: 0.3, 0: 0.7}, **tests}).query("d", {"a": 1, "b": 1})
    explanation = answer.explain(state)
    assert math.isinf(explanation.steps[0].weight)
    assert json.loads(json.dumps(explanation.to_dict(), allow_nan=False))["posterior"]["1"] == 0


@pytest.mark.filterwarnings("error")
def test_contributions_to_a_state_that_the_base_excludes_are_zero():
    base, scores = np.array([0.0, -np.inf]), np.array([[0.5, -0.5]])
    result = build_contributions(
        Variable("d", (0, 1)), [("a", "a = 1")], base, scores, [np.exp(base)]
    )
    assert result.steps[0].scores == {0: 0, 1: 0}
    assert result.posterior == {0: 1, 1: 0}


def test_one_adjustment_leads_from_the_steps_to_the_posterior_of_a_stack(rows):
    answer = lk.fit(rows, "ill").query(given=GIVEN)
    explanation = answer.explain("yes")
    adjustment, last = explanation.adjustment, explanation.steps[-1]
    assert sorted(step.variable for step in explanation.steps) == sorted(GIVEN)
    assert explanation.posterior == answer.probabilities
    for state, probability in answer.items():
        assert last.posterior[state] * adjustment.factor[state] == pytest.approx(probability)
    weight = adjustment.weight + sum(step.weight for step in explanation.steps)
    odds = answer["yes"] / answer["no"] * explanation.prior["no"] / explanation.prior["yes"]
    assert weight == pytest.approx(math.log2(odds))
    assert repr(explanation).count("× adjustment for overlap") == 1
    json.dumps(explanation.to_dict(), allow_nan=False)

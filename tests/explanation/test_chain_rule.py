import json
import math
from unittest import mock

import numpy as np
import pytest

import likelier as lk
from likelier.explanation import local_likelihood
from likelier.inference.exact import queries
from tests import oracle


@pytest.fixture(params=[0, 10**6], ids=["local_sums", "full_queries"])
def _likelihood_strategy(request, monkeypatch):
    monkeypatch.setattr(local_likelihood, "_LOCAL_THRESHOLD", request.param)


def get_values(mapping):
    return np.array(list(mapping.values()))


def assert_product_is_posterior(explanation, answer):
    factors = [explanation.prior, *(step.likelihood for step in explanation.steps)]
    with np.errstate(divide="ignore"):
        log_joint = np.log(list(map(get_values, factors))).sum(axis=0)
    product = np.exp(log_joint - explanation.log_evidence)
    assert product == oracle.expect_close(get_values(answer.probabilities))
    assert explanation.log_evidence == oracle.expect_close(answer.log_evidence)


@pytest.mark.usefixtures("_likelihood_strategy")
def test_each_step_has_the_posterior_given_its_prefix(random_answers):
    for network, evidence, target, answer in random_answers:
        explanation = answer.explain()
        assert_product_is_posterior(explanation, answer)
        nodes = [network.schema.get_index(step.variable) for step in explanation.steps]
        assert sorted(nodes) == evidence.list_observed()
        for prefix, step in enumerate(explanation.steps, 1):
            joint = oracle.enumerate_joint(network, evidence.drop_variables(nodes[prefix:]))
            expected = oracle.compute_posterior(joint, [target])
            assert get_values(step.posterior) == oracle.expect_close(expected)


@pytest.mark.usefixtures("_likelihood_strategy")
def test_observations_are_ranked_by_leave_one_out_impact(random_answers):
    for network, evidence, target, answer in random_answers:
        impacts = answer.explain().influence
        for impact in impacts:
            subset = evidence.drop_variables([network.schema.get_index(impact.variable)])
            expected = oracle.compute_posterior(oracle.enumerate_joint(network, subset), [target])
            assert get_values(impact.without) == oracle.expect_close(expected)
            assert impact.change == oracle.expect_close(
                answer[answer.best] - impact.without[answer.best]
            )
        distances = [round(impact.distance, 12) for impact in impacts]
        assert distances == sorted(distances, reverse=True)


def test_explanation_prints_and_converts_to_strict_json(random_answers):
    for *_, answer in random_answers[:30]:
        explanation = answer.explain()
        assert "= posterior" in repr(explanation)
        fields = json.loads(json.dumps(explanation.to_dict(), allow_nan=False))
        assert fields["posterior"] == answer.probabilities


@pytest.mark.parametrize("estimator", ["bayes", "mle"])
@pytest.mark.parametrize("target", ["disease", "vessels", "max_heart_rate"])
@pytest.mark.parametrize("structure", ["naive", "tan"])
def test_chain_rule_holds_for_densities_bins_and_state_sets(examples, structure, target, estimator):
    leaves = {"age": "normal", "cholesterol": "poisson", "max_heart_rate": "normal"}
    columns = [*leaves, "sex", "st_depression", "vessels", "exercise_angina"]
    model = lk.fit(
        examples / "heart.csv", "disease", structure=structure, leaves=leaves, columns=columns
    ).with_estimator(estimator)
    model = lk.Model(model.network)  # Without its metadata, the graph is stated, and accepts `do`.
    given = {"age": 61, "cholesterol": 240, "st_depression": 1.2, "sex": "male"}
    given |= {"max_heart_rate": model.states("max_heart_rate")[1], "vessels": {0, 1}}
    given.pop(target, None)
    do = {"exercise_angina": "yes"}
    answer = model.query(target, given, do=do)
    explanation = answer.explain()
    assert_product_is_posterior(explanation, answer)
    for impact in explanation.influence:
        subset = {name: value for name, value in given.items() if name != impact.variable}
        assert impact.without == oracle.expect_close(
            model.query(target, subset, do=do).probabilities
        )


def test_thousands_of_observations_need_one_full_query_and_print_truncated(monkeypatch):
    rng = np.random.default_rng(0)
    nodes, names = {"D": {0: 0.5, 1: 0.5}}, [f"F{index}" for index in range(2000)]
    for index, name in enumerate(names):
        parents = ["D", names[index - 1]] if index % 2 else ["D"]
        probabilities = rng.uniform(0.1, 0.11, [2] * len(parents))
        rows = {row: {0: 1 - p, 1: p} for row, p in np.ndenumerate(probabilities)}
        nodes[name] = lk.given(parents, rows)
    given = {name: 1 for name in names if rng.random() < 0.7}
    answer, spy = lk.build_network(nodes).query("D", given), mock.Mock(wraps=queries)
    monkeypatch.setattr(local_likelihood, "queries", spy)
    explanation = answer.explain()
    assert len(spy.method_calls) == 1
    assert_product_is_posterior(explanation, answer)
    text = repr(explanation)
    assert f"e{math.floor(explanation.log_evidence / math.log(10))}" in text
    assert f"{len(given) - 40:,} steps of lower weight" in text
    assert len(text.splitlines()) < 100


@pytest.mark.usefixtures("_likelihood_strategy")
def test_step_that_depends_on_an_undefined_mle_row_raises():
    rows = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 0], "y": [0, 1, 0, 1], "z": [0, 1, 1, 0]}
    model = lk.fit(rows, structure=[("a", "y"), ("b", "y")], estimator="mle")
    answer = model.query("y", {"a": 1, "b": 0})
    assert answer[1] == 0.5
    with pytest.raises(lk.UndefinedError, match=r"a step of its explanation.*'bayes'"):
        answer.explain()
    assert model.query("z", {"y": 1}).to_dict()["evidence_probability"] is None


def test_caution_names_an_observation_that_few_rows_support():
    rows = {"d": ["a", "b"] * 20, "x": ["rare"] * 2 + ["common"] * 38}
    model = lk.fit(rows, "d", structure="naive")
    assert model.query(given={"x": "common"}).explain().cautions == []
    assert "x = rare" in model.query(given={"x": "rare"}).explain().cautions[0]

import json
import math

import numpy as np
import pytest

import likelier as lk
from likelier.graph.dag import build_dag
from likelier.learning.expert_priors import apply_belief_parents
from likelier.learning.network_spec import NetworkSpec
from tests import oracle

STRUCTURES = ["auto", "naive", "tan", "kdb", "joint", "learn", [("ill", "a"), ("ill", "b")]]
LARGE_WORTH = 1e9
"""400 rows move such a belief by under 1e-5, even if it is divided among 16 CPT rows."""


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    ill = rng.random(400) < 0.5
    a = rng.random(400) < np.where(ill, 0.8, 0.2)
    b = rng.random(400) < 0.1 + 0.4 * ill + 0.4 * a
    return {"a": a, "b": b, "c": rng.random(400) < np.where(b, 0.9, 0.1), "ill": ill}


@pytest.mark.parametrize("structure", STRUCTURES, ids=str)
def test_a_believed_base_rate_moves_the_prior_odds_and_keeps_the_likelihood_ratio(rows, structure):
    model = lk.fit(rows, "ill", structure=structure, prior=lk.Belief("ill", {True: 0.1}, worth=600))
    prior, posterior = model.query()[True], model.query(given={"a": True, "b": True})[True]
    assert prior == pytest.approx((60 + rows["ill"].sum()) / 1000)
    assert posterior / (1 - posterior) > 4 * prior / (1 - prior)
    assert "An expert prior applies to 'ill'" in repr(model)


@pytest.mark.parametrize("structure", STRUCTURES, ids=str)
def test_a_belief_sets_an_entire_cpt(rows, structure):
    belief = lk.Belief("b", {True: {True: 0.3}, False: {True: 0.6}}, given="ill", worth=LARGE_WORTH)
    model = lk.fit(rows, "ill", structure=structure, prior=belief)
    assert model.query("b", {"ill": True})[True] == pytest.approx(0.3, abs=1e-5)
    assert model.query("b", {"ill": False})[True] == pytest.approx(0.6, abs=1e-5)


@pytest.mark.parametrize("structure", STRUCTURES, ids=str)
def test_a_belief_sets_one_row_and_the_other_is_learned(rows, structure):
    belief = lk.Belief("a", {True: 0.3}, given={"ill": True}, worth=LARGE_WORTH)
    model = lk.fit(rows, "ill", structure=structure, prior=belief)
    assert model.query("a", {"ill": True})[True] == pytest.approx(0.3, abs=1e-5)
    observed = rows["a"][~rows["ill"]]
    standard_error = observed.std() / np.sqrt(len(observed))
    assert model.query("a", {"ill": False})[True] == pytest.approx(
        observed.mean(), abs=standard_error
    )


@pytest.mark.parametrize("structure", ["auto", "tan", "kdb"])
def test_a_belief_that_omits_the_target_does_not_disconnect_the_variable_from_it(rows, structure):
    model = lk.fit(rows, "ill", structure=structure, prior=lk.Belief("a", {True: 0.5}, worth=2))
    assert model.query(given={"a": True})[True] > 0.7


@pytest.mark.parametrize("structure", ["auto", "tan", "kdb", "learn"])
def test_an_experts_arc_into_the_target_reverses_the_learned_one(rows, structure):
    belief = lk.Belief("ill", {True: 0.25}, given={"b": True}, worth=LARGE_WORTH)
    model = lk.fit(rows, "ill", structure=structure, prior=belief)
    assert model.query(given={"b": True})[True] == pytest.approx(0.25, abs=1e-5)
    assert ("ill", "a") in model.arcs


def test_learned_arcs_never_form_a_cycle_with_an_experts_arcs():
    for seed in range(200):
        rng = np.random.default_rng(seed)
        learned, expert = (oracle.make_random_network(rng, node_count=7) for _ in range(2))
        names = learned.schema.names
        beliefs = [
            lk.Belief(
                names[index], {"s0": 1}, 1, [names[parent] for parent in expert.parents[index]]
            )
            for index in rng.permutation(7)[:3]
        ]
        graph = apply_belief_parents(
            NetworkSpec(learned.schema, learned.parents), beliefs, 0
        ).parents
        arcs = {
            (names[parent], names[index])
            for index, parents in enumerate(graph)
            for parent in parents
        }
        build_dag(arcs, learned.schema)  # It raises on a cycle.
        assert arcs >= {(parent, b.variable) for b in beliefs for parent in b.parents}


def test_a_search_keeps_both_required_and_believed_arcs(rows):
    belief = lk.Belief("c", {True: 0.5}, given={"a": True}, worth=2)
    assert lk.fit(rows, prior=belief, require=[("ill", "c")]).table("c").counts.ndim == 3


def test_nested_and_tuple_keys_agree_and_a_number_covers_the_other_rows():
    rows, arcs = {"a": [0, 1], "b": [0, 1], "y": ["p", "q"]}, [("a", "y"), ("b", "y")]
    for table in ({0: {1: {"p": 0.9}}}, {(0, 1): {"p": 0.9}}):
        prior = [2, lk.Belief("y", table, given=["b", "a"], worth=5)]
        cpt = lk.fit(rows, structure=arcs, prior=prior).table("y")
        assert [cpt[row]["p"] for row in cpt] == pytest.approx([3 / 5, 1 / 2, 0.9, 2 / 5])


def test_beliefs_add_up_and_one_over_several_rows_divides_its_sample_size():
    rows, arcs = {"a": [0, 1], "y": ["p", "q"]}, [("a", "y")]
    prior = [lk.Belief("y", {"p": 1}, worth=4), lk.Belief("y", {"q": 1}, given={"a": 0}, worth=3)]
    table = lk.fit(rows, structure=arcs, prior=prior).table("y")
    assert (table[0]["p"], table[1]["p"]) == pytest.approx((3 / 6, 2 / 3))


def test_a_belief_about_bins_holds_where_a_density_might_be_chosen(examples):
    belief = lk.Belief("age", {"<=50": 0.2}, given={"disease": "yes"}, worth=LARGE_WORTH)
    model = lk.fit(examples / "heart.csv", "disease", bins={"age": [50]}, prior=belief)
    assert model.query("age", {"disease": "yes"})["<=50"] == pytest.approx(0.2, abs=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("il", {True: 0.1}, 5), "Did you mean 'ill'"),
        (("ill", {"maybe": 0.1}, 5), "no state 'maybe'.*`states`"),
        (("ill", {True: 0.7, False: 0.7}, 5), "sum to 1.4"),
        (("ill", {True: -0.1}, 5), ">= 0"),
        (("ill", {}, 5), "needs its probabilities"),
        (("ill", {True: 0.1}, 0), "> 0"),
        (("ill", {True: 0.1}, 5, {"ill": True}), "same variable twice"),
        (("a", {True: 0.1}, 5, "ill"), "needs a state of each of 'ill'"),
        (("a", {True: 0.1}, 5, {"b": True}), "given 'b', but its parents are 'ill'"),
    ],
)
def test_an_invalid_belief_is_rejected(rows, arguments, message):
    with pytest.raises(lk.OptionError, match=message):
        lk.fit(rows, "ill", structure="naive", prior=lk.Belief(*arguments))


@pytest.fixture
def plant():
    table = {"hot": {"yes": 0.9, "no": 0.1}, "cool": {"yes": 0.1, "no": 0.9}}
    return lk.build_network({"room": {"hot": 0.2, "cool": 0.8}, "fail": lk.given("room", table)})


def test_a_network_as_the_prior_gives_each_cpt_row_its_expected_count(plant, tmp_path):
    plant.save(tmp_path / "plant.bif")
    rows = {"room": ["cool"] * 4, "fail": ["yes", "yes", "no", "no"]}
    for prior in (plant, tmp_path / "plant.bif", str(tmp_path / "plant.bif")):
        model = lk.fit(rows, "fail", prior=prior, sample_size=20)
        assert model.query(given={"room": "cool"})["yes"] == pytest.approx((1.6 + 2) / 20)
        assert model.query(given={"room": "hot"})["yes"] == pytest.approx(0.9)
        assert model.query("room")["hot"] == pytest.approx(4 / 24)


def test_a_fit_from_a_network_keeps_its_estimator_and_its_missing_value_token(plant):
    rows = {"room": ["cool", "hot", "hot"], "fail": ["yes", "no", "-"]}
    model = lk.fit(rows, "fail", prior=plant, sample_size=20, estimator="mle", missing="-")
    assert model.query(given={"room": "-"})["yes"] == pytest.approx(1 / 3)


def test_a_sample_size_changes_no_cpt_and_narrows_intervals(plant):
    for seed in range(30):
        model = lk.Model(oracle.make_random_network(np.random.default_rng(seed)))
        for name in model.variables:
            sized = model.with_sample_size(50).table(name)
            assert sized.probabilities == pytest.approx(model.table(name).probabilities)
    bounds = [plant.with_sample_size(rows).query("fail").interval()["yes"] for rows in (10, 1000)]
    assert np.ptp(bounds[0]) > 5 * np.ptp(bounds[1])


def test_a_belief_about_one_row_leaves_the_intervals_of_the_others_alone():
    rows = {"a": list("xxxxyy") * 5, "b": list("uuuuvv") * 5, "t": list("nnnnmm") * 5}
    belief = lk.Belief("t", {"m": 0.5}, given={"a": "y", "b": "u"}, worth=1)
    plain, believing = (
        lk.fit(rows, "t", structure=[("a", "t"), ("b", "t")], prior=prior)
        .query(given={"a": "x", "b": "u"})
        .interval()["m"]
        for prior in (None, belief)
    )
    # A 97.5% quantile of 10,000 draws has a standard error below 0.002 here.
    assert believing == pytest.approx(plain, abs=4 * np.sqrt(2) * 0.002)
    assert plain[1] > 0.03


@pytest.mark.parametrize("structure", ["auto", "tan", "naive", "learn"])
@pytest.mark.parametrize(
    "belief",
    [
        lk.Belief("age", {"<=50": 0.3}, worth=5),
        lk.Belief("sex", {"male": 0.3}, given={"age": "<=50"}, worth=5),
    ],
)
def test_a_belief_never_discretizes_a_requested_density(examples, structure, belief):
    options = {"leaves": {"age": "normal"}, "bins": {"age": [50]}, "prior": belief}
    with pytest.raises(lk.OptionError, match="age"):
        lk.fit(examples / "heart.csv", "disease", structure=structure, **options)


CASE_CONTROL = {
    "ill": ["yes"] * 10 + ["no"] * 10,
    "test": ["positive"] * 8 + ["negative"] * 2 + ["positive"] + ["negative"] * 9,
}
FIXED_BASE_RATE = lk.Belief("ill", {"yes": 0.02}, worth=math.inf)


@pytest.mark.parametrize("estimator", ["bayes", "map"])
def test_an_infinite_worth_fixes_the_base_rate_of_a_case_control_table(estimator, tmp_path):
    prior = [1, FIXED_BASE_RATE]
    model = lk.fit(CASE_CONTROL, "ill", structure="naive", prior=prior, estimator=estimator)
    sensitivity, false_rate = (9 / 12, 2 / 12) if estimator == "bayes" else (0.8, 0.1)
    expected = 0.02 * sensitivity / (0.02 * sensitivity + 0.98 * false_rate)
    assert model.query(given={"test": "positive"})["yes"] == pytest.approx(expected)
    model.update(CASE_CONTROL).save(tmp_path / "model.likelier")
    for candidate in (model, lk.load(tmp_path / "model.likelier")):
        answer = candidate.query()
        assert answer["yes"] == pytest.approx(0.02, rel=1e-15)
        assert answer.interval(0.95)["yes"] == pytest.approx((0.02, 0.02))
        bounds = candidate.predict([{"test": None}]).interval(0.95)
        assert bounds[:, 0, answer.states.index("yes")] == pytest.approx([0.02, 0.02])
        for result in (answer, candidate.table("ill"), answer.explain()):
            json.dumps(result.to_dict(), allow_nan=False)


def test_a_fixed_row_keeps_its_zeros_and_gives_a_new_state_no_probability():
    belief = lk.Belief("test", {"positive": 1}, given={"ill": "yes"}, worth=math.inf)
    model = lk.fit(CASE_CONTROL, structure=[("ill", "test")], prior=belief)
    table = model.update({"ill": ["yes", "no"], "test": ["void", "void"]}).table("test")
    assert dict(table["yes"]) == {"negative": 0, "positive": 1, "void": 0}
    assert table["no"]["void"] > 0


def test_a_fixed_row_overrides_finite_beliefs_and_rejects_another_fixed_one():
    finite = lk.Belief("ill", {"yes": 0.5}, worth=1000)
    prior = [finite, FIXED_BASE_RATE, finite, FIXED_BASE_RATE]
    model = lk.fit(CASE_CONTROL, "ill", structure="naive", prior=prior)
    assert model.query()["yes"] == pytest.approx(0.02, rel=1e-15)
    conflicting = lk.Belief("ill", {"yes": 0.5}, worth=math.inf)
    with pytest.raises(lk.OptionError, match="fix the same CPT row"):
        lk.fit(CASE_CONTROL, "ill", structure="naive", prior=[FIXED_BASE_RATE, conflicting])


def test_em_converges_with_a_fixed_row_as_with_a_large_worth():
    rows = {"ill": [*CASE_CONTROL["ill"], *[None] * 20], "test": CASE_CONTROL["test"] * 2}
    fixed, finite = (
        lk.fit(rows, structure=[("ill", "test")], prior=[1, belief], **options).table("test")
        for belief, options in (
            (FIXED_BASE_RATE, {}),
            (lk.Belief("ill", {"yes": 0.02}, worth=1e7), {"tolerance": 0}),
        )
    )
    # 40 rows move the finite belief by under 40 / 1e7.
    assert fixed.probabilities == pytest.approx(finite.probabilities, abs=1e-5)

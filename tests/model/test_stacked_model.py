"""Every method of the default model gives the stack's posterior for the target."""

import json
import pickle

import numpy as np
import pytest
from scipy.stats import entropy

import likelier as lk
from likelier.model.stacked_model import StackedModel

EXACT = {"rtol": 1e-9, "atol": 1e-12}  # Rounding error only.
LIKELIHOOD = {"low": 0.2, "mid": 1.0, "high": 3.0}
EVIDENCE = [
    {},
    {"a": "p"},
    {"a": "q", "copy": "q", "size": 1.5},
    {"b": {"u", "v"}, "size": -0.5},
    {"b": {"u": 0.9, "v": 0.2, "w": 0.1}, "a": "r"},
    {"a": "p", "y": LIKELIHOOD},
]


def generate_rows(row_count, seed):
    """Return columns in which `copy` repeats `a`, and the target `y` is not the first or last."""
    rng = np.random.default_rng(seed)
    y = rng.choice(3, row_count, p=[0.5, 0.3, 0.2])

    def add_noise(values, labels, rate):
        is_random = rng.random(row_count) < rate
        return np.array(labels)[np.where(is_random, rng.integers(3, size=row_count), values)]

    a = add_noise(y, [0, 1, 2], 0.6)
    return {
        "a": add_noise(a, list("pqr"), 0),
        "copy": add_noise(a, list("pqr"), 0.2),
        "y": add_noise(y, list(LIKELIHOOD), 0),
        "b": add_noise(y, list("uvw"), 0.7),
        "size": rng.normal(y / 2, 1),
        "noise": add_noise(y, list("ijk"), 1),
    }


@pytest.fixture(scope="module")
def model():
    model = lk.fit(generate_rows(600, seed=0), "y")
    assert isinstance(model, StackedModel)
    return model


def to_array(answer):
    return np.array(list(answer.probabilities.values()))


def compute_posterior(model, given, target=None, **options):
    return to_array(model.query(target, given, **options))


@pytest.mark.parametrize("given", EVIDENCE[:3])
def test_a_prediction_and_its_interval_equal_those_of_the_query(model, given, tmp_path):
    answer, rows = model.query(given=given), [{"a": None} | given]
    prediction = model.predict(rows)
    np.testing.assert_allclose(prediction.probabilities[0], to_array(answer), **EXACT)
    bounds = np.array(list(answer.interval(0.9).values())).T
    np.testing.assert_allclose(prediction.interval(0.9)[:, 0], bounds, rtol=1e-6)
    model.predict_to(rows, tmp_path / "out.csv")
    cells = (tmp_path / "out.csv").read_text().splitlines()[1].split(",")[1:]
    np.testing.assert_allclose(list(map(float, cells)), to_array(answer), **EXACT)


@pytest.mark.parametrize("given", EVIDENCE)
def test_every_method_gives_the_posterior_of_the_query(model, given):
    answer = model.query(given=given)
    expected = pytest.approx(answer.probabilities, rel=1e-9)
    assert model.marginals(given)["y"].probabilities == expected
    assert dict(answer.explain().posterior) == expected
    assert answer.compare()["bayes"].probabilities == expected
    decision = answer.decide({"act": {"low": 1, "mid": 0, "high": 0}})
    assert decision.expected_loss["act"] == pytest.approx(answer["low"])
    assert answer.next_findings().uncertainty == pytest.approx(entropy(to_array(answer), base=2))
    json.dumps([answer.to_dict(), answer.explain().to_dict()], allow_nan=False)


def test_an_explanation_drops_each_observation_from_the_stack(model):
    given = EVIDENCE[2]
    for influence in model.query(given=given).explain().influence:
        others = {name: value for name, value in given.items() if name != influence.variable}
        assert dict(influence.without) == pytest.approx(model.query(given=others).probabilities)


@pytest.mark.parametrize("given", EVIDENCE)
@pytest.mark.parametrize("names", [["y", "noise"], ["copy", "y"], ["b", "y", "a"]])
def test_a_joint_posterior_is_the_stack_times_the_joint_network(model, given, names):
    joint, others = model.query(names, given), [name for name in names if name != "y"]
    tensor = np.moveaxis(to_array(joint).reshape([3] * len(names)), names.index("y"), 0)
    for index, (state, probability) in enumerate(model.query(given=given).items()):
        conditional = compute_posterior(lk.Model(model.network), given | {"y": state}, others)
        np.testing.assert_allclose(tensor[index].ravel(), probability * conditional, **EXACT)


def test_evidence_on_the_target_follows_bayes_theorem(model):
    posterior = model.query(given={"a": "p"})
    weights = np.array([posterior[state] * LIKELIHOOD[state] for state in posterior])
    np.testing.assert_allclose(compute_posterior(model, EVIDENCE[-1]), weights / weights.sum())
    assert model.query(given={"y": {"low", "mid"}})["high"] == 0
    assert model.query(given={"a": "p", "y": "mid"})["mid"] == 1


def test_a_class_that_a_fixed_belief_excludes_stays_impossible():
    belief = lk.Belief("y", {"high": 0}, worth=np.inf)
    model = lk.fit(generate_rows(100, seed=6), "y", prior=belief)
    for options in ({}, {"samples": 300}):
        joint = to_array(model.query(["y", "b"], {"a": "p"}, **options)).reshape(3, 3)
        assert (joint.sum(), joint[model.states("y").index("high")].sum()) == (pytest.approx(1), 0)
    np.testing.assert_allclose(model.query(["y", "b"]).draws(50).sum(axis=1), 1)
    with pytest.raises(lk.UndefinedError, match="y = high"):
        model.query(given={"y": {"high"}})


def test_soft_evidence_agrees_with_its_limits(model):
    for soft, hard in [({"u"}, "u"), ({"u": 2, "v": 0, "w": 0}, "u"), ({"u", "v", "w"}, None)]:
        actual, expected = (compute_posterior(model, {"a": "p", "b": b}) for b in (soft, hard))
        np.testing.assert_allclose(actual, expected, **EXACT)


@pytest.mark.parametrize("given", EVIDENCE)
def test_next_findings_is_the_information_in_the_models_own_answers(model, given):
    findings = model.query(given=given).next_findings()
    for name in {"copy", "b", "noise"} - given.keys():
        weights = compute_posterior(model, given, name)
        posteriors = np.array(
            [compute_posterior(model, given | {name: s}) for s in model.states(name)]
        )
        expected = weights @ entropy(posteriors, weights @ posteriors, base=2, axis=1)
        assert findings[name] == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("given", [EVIDENCE[2], *EVIDENCE[4:]])
@pytest.mark.parametrize("names", [["y"], ["noise", "y"]])
def test_an_interval_leaves_its_tail_mass_of_the_draws_on_each_side(model, given, names):
    answer = model.query(names, given)
    draws, (low, high) = answer.draws(20_000, seed=1), np.array([*answer.interval(0.9).values()]).T
    np.testing.assert_allclose(draws.sum(axis=1), 1)
    assert ((low < to_array(answer)) & (to_array(answer) < high)).all()
    # Four standard errors of a tail mass of 0.05, if the interval has only 1,000 draws.
    np.testing.assert_allclose([(draws < low).mean(0), (draws > high).mean(0)], 0.05, atol=0.028)


def test_draws_agree_with_the_intervals_of_many_sparse_classes():
    rng = np.random.default_rng(7)
    labels = np.arange(48) % 8
    rows = {"y": [f"c{label}" for label in labels], "x": labels + rng.normal(size=48)}
    answer = lk.fit(rows, "y").query(given={"x": 3.0})
    draws, (low, high) = answer.draws(4000), np.array([*answer.interval(0.9).values()]).T
    # The coupling is approximate; half the tail mass separates it from a wrong scale.
    np.testing.assert_allclose([(draws < low).mean(0), (draws > high).mean(0)], 0.05, atol=0.025)
    assert answer.draws(3).shape == (3, 8)


@pytest.mark.parametrize("given", EVIDENCE[1:])
@pytest.mark.parametrize("names", [["y"], ["noise", "y"]])
def test_a_sampled_posterior_is_within_its_stated_error_of_the_exact_one(model, given, names):
    sampled, exact = model.query(names, given, samples=6000), model.query(names, given)
    errors = np.array(list(sampled.standard_errors.values()))
    assert (np.abs(to_array(sampled) - to_array(exact)) <= 4.5 * errors + 1e-7).all()
    assert errors.max() < 0.05
    assert sampled.log_evidence == pytest.approx(exact.log_evidence, abs=0.15)


def test_everything_but_the_target_comes_from_the_joint_network(model):
    joint, given, rows = lk.Model(model.network), {"b": "u", "size": 1.0}, generate_rows(5, seed=1)
    assert model.query("a", given).probabilities == joint.query("a", given).probabilities
    assert (model.arcs, model.table("y")) == (joint.arcs, joint.table("y"))
    assert model.most_probable(given=given).states == joint.most_probable(given=given).states
    assert model.log_evidence(given) == joint.log_evidence(given)
    assert model.query(given=given).log_evidence == joint.log_evidence(given)
    assert model.sample(5, given).to_dict() == joint.sample(5, given).to_dict()
    np.testing.assert_array_equal(model.log_likelihood(rows), joint.log_likelihood(rows))
    np.testing.assert_array_equal(model.predict(rows, "a")["p"], joint.predict(rows, "a")["p"])
    sensitivities = model.query(given=given).sensitivity("low")
    assert sensitivities == joint.query("y", given).sensitivity("low")
    for text in (model, sensitivities, model.to_dict()["notes"]):
        assert "joint network" in str(text)


def test_the_cost_of_a_query_includes_every_predictor(model):
    costs = [lk.Model(member).cost("y", {"a": "p"}) for member in model.stack.predictors.networks]
    assert model.cost("y", {"a": "p"}).steps == sum(cost.steps for cost in costs)
    assert model.cost("b") == lk.Model(model.network).cost("b")
    assert model.cost().steps > lk.Model(model.network).cost().steps
    assert model.cost(["y", "b"]).steps > model.cost("y").steps
    with pytest.raises(lk.LimitError):
        model.query(memory_limit=1)


@pytest.mark.parametrize("estimator", ["mle", "map"])
def test_another_estimator_uses_the_joint_network_and_is_reversible(model, estimator, tmp_path):
    given, changed = {"a": "p"}, model.with_estimator(estimator)
    expected = compute_posterior(lk.Model(model.network), given, "y", estimator=estimator)
    changed.save(tmp_path / "m.likelier")
    restored = lk.load(tmp_path / "m.likelier")
    for actual in (
        compute_posterior(model, given, estimator=estimator),
        compute_posterior(restored, given),
        changed.predict([given]).probabilities[0],
        to_array(model.query(given=given).compare()[estimator]),
    ):
        np.testing.assert_allclose(actual, expected, **EXACT)
    original = model.query(given=given).probabilities
    assert restored.with_estimator("bayes").query(given=given).probabilities == original
    assert changed.query(given=given, estimator="bayes").probabilities == original
    assert changed.query(given=given).compare()["bayes"].probabilities == original
    assert changed.query(given=given).interval() == model.query(given=given).interval()


def test_an_update_adds_rows_to_every_member_in_any_number_of_batches(model):
    rows = generate_rows(200, seed=2)
    first, second = ({n: c[part] for n, c in rows.items()} for part in (np.s_[:50], np.s_[50:]))
    at_once, in_batches = model.update(rows), model.update(second).update(first)
    assert at_once.metadata.row_count == 800
    for before, after in zip(model.stack.members, at_once.stack.members, strict=True):
        assert after.parents == before.parents
        assert lk.Model(after).table("y").counts.sum() == pytest.approx(800)
    expected = at_once.predict(rows).probabilities
    np.testing.assert_allclose(in_batches.predict(rows).probabilities, expected, **EXACT)
    np.testing.assert_array_equal(lk.fit(rows, prior=model).predict(rows).probabilities, expected)


def test_an_update_adds_new_states_of_a_feature_and_of_the_target(model):
    updated = model.update([{"a": "s", "copy": "p", "y": "extreme", "b": "u", "size": 0}] * 50)
    answer = updated.query(given={"a": "s"})
    low, high = answer.interval()["extreme"]
    assert (answer.best, low < answer["extreme"] < high) == ("extreme", True)


@pytest.mark.parametrize("options", [{}, {"prior": 1}])
def test_an_update_without_the_target_column_names_it(options):
    rows = generate_rows(60, seed=3)
    features = {name: column for name, column in rows.items() if name != "y"}
    with pytest.raises(lk.TableError, match="no column 'y'") as raised:
        lk.fit(rows, "y", **options).update(features)
    assert raised.value.fields["column"] == "y"
    assert lk.fit(rows, "y", structure=[("y", "a")]).update(features).metadata.row_count == 120


def test_as_the_prior_for_another_target_a_stack_is_its_joint_network(model):
    rows = generate_rows(50, seed=4)
    refitted, expected = lk.fit(rows, "a", prior=model), model.update(rows).query("a", {"b": "u"})
    assert (type(refitted), refitted.target) == (lk.Model, "a")
    assert refitted.query(given={"b": "u"}).probabilities == expected.probabilities


def test_saving_and_pickling_keep_answers_intervals_and_updates(model, tmp_path):
    path, rows = tmp_path / "m.likelier", generate_rows(20, seed=5)
    model.save(path)
    content = path.read_bytes()
    for restored in (lk.load(path), pickle.loads(pickle.dumps(model))):
        assert restored.to_dict() == model.to_dict()
        actual, expected = (m.update(rows).predict(rows) for m in (restored, model))
        np.testing.assert_array_equal(actual.probabilities, expected.probabilities)
        np.testing.assert_array_equal(actual.interval(), expected.interval())
        restored.save(path)
        assert path.read_bytes() == content


def test_an_export_warns_that_it_is_only_the_joint_network(model, tmp_path):
    with pytest.warns(lk.LikelierWarning, match="only the joint network.*'y'"):
        model.save(tmp_path / "m.bif")
    exported = lk.load(tmp_path / "m.bif")
    assert set(exported.arcs) == set(model.arcs)
    expected = compute_posterior(lk.Model(model.network), {"a": "p"}, "y")
    np.testing.assert_allclose(compute_posterior(exported, {"a": "p"}, "y"), expected, **EXACT)

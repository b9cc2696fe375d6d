"""The coin and the meningitis dataset, against textbook values."""

import json

import numpy as np
import pytest

import likelier as lk

COMMON_EVIDENCE = {"headache": True, "fever": False, "vomiting": True}
RARE_EVIDENCE = {"headache": True, "fever": True, "vomiting": False}


@pytest.fixture
def fit_meningitis(examples):
    return lambda **options: lk.fit(examples / "meningitis.csv", "meningitis", **options)


def fit_coin(heads, tails, **options):
    tosses = {"coin": ["heads"] * heads + ["tails"] * tails}
    return lk.fit(tosses, "coin", states={"coin": ["heads", "tails"]}, **options)


@pytest.mark.parametrize(
    ("heads", "tails", "expected"),
    [(2, 0, [1, 3 / 4, 4 / 6]), (55, 45, [0.55, 56 / 102, 57 / 104]), (3, 7, [0.3, 1 / 3, 5 / 14])],
)
def test_every_way_to_select_an_estimator_gives_the_closed_form(heads, tails, expected):
    model = fit_coin(heads, tails, prior=2)
    family = lk.Beta(2, 2).update(successes=heads, failures=tails)
    assert [family.mle, family.map, family.mean] == pytest.approx(expected)
    for name, probability in zip(("mle", "map", "bayes"), expected, strict=True):
        assert fit_coin(heads, tails, prior=2, estimator=name).query()["heads"] == pytest.approx(
            probability
        )
        assert model.query(estimator=name)["heads"] == pytest.approx(probability)
        assert model.with_estimator(name).query()["heads"] == pytest.approx(probability)
        assert model.query().compare()[name]["heads"] == pytest.approx(probability)


def test_map_with_concentration_below_one_gives_an_unseen_state_zero():
    assert fit_coin(3, 0, prior=0.5, estimator="map").query()["tails"] == 0
    assert fit_coin(3, 1, prior=0.5, estimator="map").query()["tails"] == pytest.approx(0.5 / 3)
    rows = {"x": ["a"], "y": ["n"]}
    states = {"x": ["a", "b"], "y": ["n", "y"]}
    model = lk.fit(rows, structure=[("x", "y")], states=states, prior=0.5, estimator="map")
    assert model.table("y")["b"] == {"n": 0.5, "y": 0.5}


def test_joint_structure_applies_bayes_theorem_to_the_counts(fit_meningitis):
    answer = fit_meningitis(structure="joint", estimator="mle").query(given=COMMON_EVIDENCE)
    assert answer[True] == pytest.approx(1 / 3)
    assert answer.evidence_probability == pytest.approx(0.6)
    assert answer.best is False


def test_prior_or_factorization_removes_a_zero_probability(fit_meningitis):
    assert fit_meningitis(structure="joint", estimator="mle").query(given=RARE_EVIDENCE)[True] == 0
    assert fit_meningitis(structure="joint").query(given=RARE_EVIDENCE)[True] > 0
    assert fit_meningitis(structure="joint", prior=1).query(given=RARE_EVIDENCE)[True] > 0
    naive = fit_meningitis(structure="naive", estimator="mle")
    assert naive.query(given=RARE_EVIDENCE)[True] == pytest.approx(
        0.1948, abs=5e-5
    )  # Four decimals.


def test_explanation_reports_each_likelihood_with_its_counts(fit_meningitis):
    explanation = (
        fit_meningitis(structure="joint", estimator="mle").query(given=COMMON_EVIDENCE).explain()
    )
    assert explanation.prior[True] == pytest.approx(0.3)
    assert [step.likelihood[True] for step in explanation.steps] == pytest.approx([2 / 3, 1, 1])
    assert [step.counts[True] for step in explanation.steps] == [(2, 3), (2, 2), (2, 2)]
    assert explanation.evidence_probability == pytest.approx(0.6)
    assert explanation.posterior[True] == pytest.approx(1 / 3)
    assert explanation.cautions == ["Little data: meningitis = true was seen in only 3 rows."]
    assert all(
        text in repr(explanation) for text in ("0.3  (3/10)", "0.6667  (2/3)", "0.6", "0.3333")
    )


def test_oversized_joint_cpt_raises_with_its_entry_and_row_counts():
    rows = {f"c{i}": ["a", "b", "c", "d"] * 5 for i in range(20)}
    with pytest.raises(lk.LimitError, match=rf"{4**20:,} .* 20 rows.*naive.*tan"):
        lk.fit(rows, "c0", structure="joint")


def test_every_corpus_dataset_fits_and_predicts_with_defaults(corpus):
    tables = json.loads((corpus / "tables" / "manifest.json").read_text())
    assert len(tables) == 22
    for table in tables:
        path = corpus / "tables" / f"{table['name']}.csv"
        model = lk.fit(path, target="class")
        result = model.predict(path)
        assert result.probabilities.shape == (table["rows"], table["classes"]), table["name"]
        assert result.probabilities.sum(axis=1) == pytest.approx(1), table["name"]
        assert np.ptp(result.probabilities, axis=0).max() > 0.3, table["name"]

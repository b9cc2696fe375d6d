import math

import numpy as np
import pytest

import likelier as lk


def fit_with_prior(rows, prior):
    return lk.fit(rows, "ill", structure="ensemble", prior=prior)


@pytest.mark.parametrize("worth", [200, math.inf])
def test_a_class_prior_changes_the_base_rate_and_keeps_the_likelihood_ratios(
    sample_patients, worth, tmp_path
):
    rows = sample_patients(200)
    fit_with_prior(rows, lk.Belief("ill", {True: 0.02}, worth=worth)).save(tmp_path / "model")
    model, unweighted = lk.load(tmp_path / "model"), fit_with_prior(rows, None)
    expected = 0.02 if worth == math.inf else (0.02 + rows["ill"].mean()) / 2
    assert model.query()[True] == pytest.approx(expected)

    def compute_likelihood_ratios(model, evidence):
        prediction, prior = model.predict(evidence), model.query()
        return prediction[True] / prediction[False] * prior[False] / prior[True]

    for evidence in rows, {"heat": rows["heat"]}:
        expected = pytest.approx(compute_likelihood_ratios(unweighted, evidence))
        assert compute_likelihood_ratios(model, evidence) == expected


def test_a_fixed_class_prior_leaves_only_the_uncertainty_of_the_evidence():
    rows = {"test": [1] * 8 + [0] * 2 + [1] + [0] * 9, "ill": ["yes"] * 10 + ["no"] * 10}
    model = fit_with_prior(rows, lk.Belief("ill", {"yes": 0.02}, worth=math.inf))
    assert model.query().interval()["yes"] == pytest.approx((0.02, 0.02))
    low, high = model.query(given={"test": 1}).interval()["yes"]
    assert low < 0.02 * 0.8 / (0.02 * 0.8 + 0.98 * 0.1) < high


def test_a_class_that_the_prior_excludes_stays_negligible(sample_patients):
    rows = sample_patients(100)
    prediction = fit_with_prior(rows, lk.Belief("ill", {True: 0}, worth=math.inf)).predict(rows)
    # The base rate's floor is 1e-15, and a learner's is above 1e-6.
    assert np.max(prediction.interval()[1, :, 1]) < 1e-9


@pytest.mark.parametrize(
    "prior",
    [
        1,
        lk.Belief("cough", {True: 0.5}, worth=10),
        lk.Belief("ill", {True: 0.5}, given={"cough": True}, worth=10),
    ],
    ids=["number", "another variable", "conditional"],
)
def test_any_other_prior_is_rejected(sample_patients, prior):
    with pytest.raises(lk.OptionError, match=r"ensemble takes.*`prior`"):
        fit_with_prior(sample_patients(50), prior)


def test_evaluate_gives_a_class_prior_to_the_ensemble_too(sample_patients):
    rows, prior = sample_patients(200), lk.Belief("ill", {True: 0.001}, worth=math.inf)
    result = lk.evaluate(rows, "ill", ["naive", "ensemble"], 2, prior=prior)
    expected = lk.evaluate(rows, "ill", ["ensemble"], 2, prior=prior)
    assert result["ensemble"].log_loss == expected["ensemble"].log_loss

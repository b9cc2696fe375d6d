import numpy as np
import pytest

import likelier as lk

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

EVIDENCE = {"cough": True, "rash": False, "heat": 1.0, "ward": "east"}
# The bound for a double-precision sum of a few hundred terms of magnitude up to 10.
ROUNDING = 4096 * np.finfo(float).eps


def test_intervals_cover_the_true_probability_for_any_amount_of_evidence():
    rng, trial_count = np.random.default_rng(0), 30
    coverages = []
    for _ in range(trial_count):
        rates, labels = rng.uniform(0.2, 0.8, (6, 2)), rng.integers(2, size=440)
        values = rng.random((6, 440)) < rates[:, labels]
        columns = dict(zip("abcdef", values, strict=True))
        train = {name: column[40:] for name, column in (columns | {"y": labels}).items()}
        model = lk.fit(train, "y", structure="ensemble")
        likelihoods = np.where(values[:, :40, None], rates[:, None], 1 - rates[:, None])
        for count in 1, 3, 6:
            joint = likelihoods[:count].prod(axis=0)
            expected = joint / joint.sum(axis=1, keepdims=True)
            low, high = model.predict({n: columns[n][:40] for n in "abcdef"[:count]}).interval(0.9)
            coverages.append(np.mean((low <= expected) & (expected <= high)))
    # Two standard errors, if all rows of a trial were covered or missed together.
    tolerance = 2 * np.sqrt(0.9 * 0.1 / trial_count)
    assert (np.reshape(coverages, (-1, 3)).mean(axis=0) > 0.9 - tolerance).all()
    assert np.mean(coverages) < 0.99  # The rate of an interval that is 1.6 times too wide.


@pytest.mark.parametrize("given", [{}, {"heat": 2.0}, {"cough": True, "heat": 0.0}, EVIDENCE])
def test_a_single_interval_equals_the_batch_interval(patient_model, given):
    rows = {name: [value, given.get(name)] for name, value in EVIDENCE.items()}
    batched = patient_model.predict(rows).interval(0.9)[:, 1]
    answer = patient_model.query(given=given)
    single = np.transpose(list(answer.interval(0.9).values()))
    assert single == pytest.approx(batched, abs=ROUNDING)
    assert single[0, 1] < answer[True] < single[1, 1]


def test_the_interval_holds_its_fraction_of_the_draws(patient_model):
    answer, count = patient_model.query(given=EVIDENCE), 10_000
    draws, (low, high) = answer.draws(count), answer.interval(0.9)[True]
    assert draws.sum(axis=1) == pytest.approx(1)
    expected = pytest.approx(0.05, abs=4 * np.sqrt(0.05 * 0.95 / count))
    assert np.mean(draws[:, 1] < low) == expected
    assert np.mean(draws[:, 1] > high) == expected
    assert np.array_equal(answer.draws(count), draws)
    assert not np.array_equal(answer.draws(count, seed=1), draws)
    assert answer.interval(0.9, draws=count)[True] == tuple(np.sort(draws[:, 1])[[499, -500]])


@pytest.mark.parametrize("columns", [{}, {"x": list("ab") * 200}], ids=["no columns", "a column"])
def test_with_no_evidence_the_interval_is_that_of_the_base_rate(columns):
    model = lk.fit({**columns, "y": list("pppq") * 100}, "y", structure="ensemble")
    half_width = 1.959964 * np.sqrt(1 / 301 + 1 / 101)
    expected = 1 / (1 + 101 / 301 * np.exp([half_width, -half_width]))
    assert model.query().interval(0.95)["p"] == pytest.approx(expected)


def test_invalid_arguments_are_rejected(patient_model):
    answer = patient_model.query()
    for options in {"level": 95}, {"draws": 5}, {"seed": -1}:
        with pytest.raises(lk.OptionError):
            answer.interval(**options)
    with pytest.raises(lk.LimitError, match="draws"):
        answer.draws(10**12)

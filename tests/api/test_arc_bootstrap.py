import json

import numpy as np
import pandas as pd
import pytest

import likelier as lk


@pytest.fixture(scope="module")
def frame():
    """a -> both <- b, and a pair whose direction is not identifiable."""
    a, b, left, *noise = np.random.default_rng(0).random((5, 1000))
    both = noise[0] < 0.1 + 0.4 * (a < 0.5) + 0.4 * (b < 0.5)
    right = noise[1] < 0.2 + 0.6 * (left < 0.5)
    return pd.DataFrame(
        {"a": a < 0.5, "b": b < 0.5, "both": both, "left": left < 0.5, "right": right}
    )


@pytest.fixture(scope="module")
def confidence(frame):
    return lk.arc_confidence(frame, resamples=30)


def test_true_arcs_are_strong_and_others_weak(confidence):
    strong = {tuple(sorted(arc[:2])) for arc in confidence if arc.strength > 0.5}
    assert strong == {("a", "both"), ("b", "both"), ("left", "right")}
    assert confidence["a", "both"].direction > 0.8
    # A mean of 30 values in [0, 1] has a standard error of at most 0.5 / sqrt(30).
    assert confidence["left", "right"].direction == pytest.approx(0.5, abs=3 * 0.5 / 30**0.5)


def test_any_pair_can_be_looked_up(confidence):
    forwards, backwards = confidence["a", "both"], confidence["both", "a"]
    assert backwards == ("both", "a", forwards.strength, 1 - forwards.direction)
    assert confidence["a", "a"].strength == 0
    with pytest.raises(lk.QuestionError, match="Did you mean 'both'"):
        confidence["a", "bath"]
    with pytest.raises(lk.QuestionError, match="pair"):
        confidence["a"]


@pytest.mark.parametrize(
    "options", [{"tiers": [["right"], ["left"]]}, {"require": [("right", "left")]}]
)
def test_constraints_fix_a_direction(frame, options):
    assert lk.arc_confidence(frame, 5, **options)["right", "left"][2:] == (1, 1)


def test_duplicated_rows_do_not_create_dependence():
    values = np.random.default_rng(0).integers(5, size=(300, 10))
    confidence = lk.arc_confidence("s" + pd.DataFrame(values).add_prefix("x").astype(str), 20)
    # Over the 45 independent pairs, the mean strength is below the threshold of the report.
    assert sum(arc.strength for arc in confidence.arcs) / 45 < 0.1


def test_result_is_invariant_to_threads_column_order_and_weights(frame, confidence, monkeypatch):
    monkeypatch.setenv("LIKELIER_THREADS", "3")
    counts = frame[frame.columns[::-1]].value_counts().reset_index()
    assert lk.arc_confidence(counts, 30, weights="count").arcs == confidence.arcs


def test_numbers_and_missing_values_are_read_as_by_fit(examples):
    confidence = lk.arc_confidence(examples / "heart.csv", 5, ignore=["sex"])
    assert "sex" not in confidence.variables
    assert confidence["st_depression", "st_slope"].strength == 1


def test_result_prints_and_converts_to_json(confidence):
    assert "Arcs in 30 resamples" in repr(confidence)
    assert json.loads(json.dumps(confidence.to_dict()))["arcs"][0]["strength"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resamples": 0}, "integer >= 1"),
        ({"resamples": 2.5}, "resamples"),
        ({"structure": "naive"}, "always learns"),
        ({"prior": 1}, "takes no .prior"),
        ({"scor": "bic"}, "Did you mean 'score'"),
    ],
)
def test_invalid_option_raises(frame, options, message):
    with pytest.raises(lk.OptionError, match=message):
        lk.arc_confidence(frame, **options)


def test_weights_must_be_counts(frame):
    with pytest.raises(lk.OptionError, match="weights"):
        lk.arc_confidence(frame.assign(weight=1e-6), weights="weight")

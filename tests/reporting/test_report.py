"""Printed probabilities keep their digits."""

import numpy as np
import pytest

import likelier as lk
from likelier.reporting.report import format_change, format_percent, format_probability

TAILS = [*np.geomspace(1e-12, 0.5, 500), 0.00995, 0.009949, 0.000995, 0.995e-6, 0.9949e-6]


def parse_probability(text):
    if text.startswith("1−"):
        return 1 - float(text[2:])
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def test_a_percentage_has_two_digits_of_the_probability_and_of_its_complement():
    for tail in TAILS:  # Rounding to two digits has a relative error of up to 5%.
        assert parse_probability(format_percent(tail)) == pytest.approx(tail, rel=0.051, abs=0)
        complement = 1 - parse_probability(format_percent(1 - tail))
        assert complement == pytest.approx(tail, rel=0.051, abs=0)


def test_a_probability_below_one_is_not_printed_as_one():
    assert all(parse_probability(format_probability(1 - tail)) < 1 for tail in TAILS)


def test_rounding_error_is_not_printed():
    assert {format_percent(1 + error) for error in (-2e-16, 0, 4e-16)} == {"100%"}
    assert format_change(1 - 2e-16, 1.0) == format_change(3e-6, 3e-6 * (1 - 1e-12)) == "+0.0"


def test_every_report_prints_the_digits_of_a_tiny_probability():
    model = lk.build_network({"d": {"yes": 3.2e-6, "no": 1 - 3.2e-6}, "x": {0: 0.5, 1: 0.5}})
    answer = model.query("d")
    for result in (answer, model.marginals(), model.predict({"x": [0]}, "d")):
        assert "0.00032%" in repr(result)
        assert "99.99968%" in repr(result)
    for result in (answer.explain(), answer.sensitivity(), model.table("d")):
        assert "0.9999968" in repr(result)
    assert "6.3e-05 bits would settle d" in repr(answer.next_findings())

"""A figure beside counts is those counts plus the pseudocounts that are shown."""

import io
import math
import re

import numpy as np
import pytest
from rich.console import Console

import likelier as lk

CARDINALITIES = {"y": 2, "a": 3, "b": 2, "c": 3}
STRUCTURES = {
    **{name: name for name in ("auto", "naive", "tan", "kdb", "joint", "learn")},
    "target first": [("y", "a"), ("y", "b"), ("a", "b"), ("y", "c"), ("b", "c"), ("y", "x")],
    "target last": [("a", "y"), ("a", "c"), ("b", "c"), ("y", "c"), ("b", "x"), ("y", "x")],
}
PRIORS = {
    "default": None,
    "laplace": 1,
    "sparse": 0.3,
    "belief": lk.Belief("y", {1: 0.1}, worth=50),
}
_SUM = r"[\d.,e+−-]+"
FIGURE_WITH_COUNTS = re.compile(rf"(\S+) +\(({_SUM})\)?/\(?({_SUM})\)")


def make_rows(rng, row_count):
    """Return dependent columns, with missing values in `c`, and a numeric column `x`."""
    previous = y = (rng.random(row_count) < 0.3).astype(int)
    rows = {"y": y.tolist(), "x": rng.normal(2.0 * y).tolist()}
    for name in "abc":
        noise = rng.integers(0, CARDINALITIES[name], row_count)
        previous = np.where(rng.random(row_count) < 0.6, previous + y, noise) % CARDINALITIES[name]
        rows[name] = [f"s{state}" for state in previous]
    rows["c"][:5] = [None] * 5
    return rows


def generate_evidence(rng, model):
    """Yield evidence on each subset of the columns: states, and sometimes a set of states."""
    for mask in range(16):
        names = [name for bit, name in enumerate("abcx") if mask >> bit & 1]
        given = {name: str(rng.choice(model.states(name))) for name in names if name != "x"}
        if "a" in given and rng.random() < 0.3:
            given["a"] = {"s0", "s2"}
        yield given | ({"x": rng.normal(1)} if "x" in names else {})


def parse_sum(text):
    terms = re.split(r"(?<!e)(?=[+−])", text.replace(",", ""))
    return sum(float(term.replace("−", "-")) for term in terms)


def list_figures(explanation):
    """Return (figures, counts, pseudocounts) for the prior and each step."""
    prior = explanation.prior, explanation.prior_counts, explanation.prior_pseudocounts
    return [prior, *((s.likelihood, s.counts, s.pseudocounts) for s in explanation.steps)]


def assert_figures_follow_from_counts(explanation):
    """Check the fields and the printed table, and return how many figures have counts."""
    checked_count = 0
    for figures, counts, pseudocounts in list_figures(explanation):
        assert (counts is None) == (pseudocounts is None)
        for state in counts or ():
            numerator, denominator = np.add(counts[state], pseudocounts[state])
            assert figures[state] * denominator == pytest.approx(numerator, rel=1e-9, abs=1e-12)
            checked_count += 1
    lines = ["  ".join(row) for row in explanation.build_reports()[0].rows]
    printed = FIGURE_WITH_COUNTS.findall("\n".join(lines))
    assert len(printed) == checked_count
    for figure, numerator, denominator in printed:
        if figure == "–":
            assert parse_sum(denominator) == 0
        else:  # Five numbers are each rounded to four digits, a relative error of up to 5e-4.
            expected = parse_sum(numerator) / parse_sum(denominator)
            assert parse_sum(figure) == pytest.approx(expected, rel=2.5e-3)
    return checked_count


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("structure", STRUCTURES)
def test_every_figure_beside_counts_follows_from_them(structure, prior):
    rng = np.random.default_rng([list(STRUCTURES).index(structure), list(PRIORS).index(prior)])
    arcs = STRUCTURES[structure]
    if structure == "target last" and prior == "belief":
        belief = lk.Belief("y", {1: 0.1}, given={"a": "s0"}, worth=50)
    else:
        belief = PRIORS[prior]
    fitted = lk.fit(make_rows(rng, rng.choice([40, 400])), "y", structure=arcs, prior=belief)
    checked_count = 0
    for model in (fitted, fitted.with_estimator("map"), fitted.with_estimator("mle")):
        for given in generate_evidence(rng, model):
            try:
                explanation = model.query(given=given).explain()
            except lk.UndefinedError:
                assert model.estimator != "bayes"
                continue
            checked_count += assert_figures_follow_from_counts(explanation)
            factors = [list(figures.values()) for figures, _, _ in list_figures(explanation)]
            if explanation.adjustment:
                factors.append(list(explanation.adjustment.factor.values()))
            product = np.prod(factors, axis=0) / explanation.evidence_probability
            assert product == pytest.approx(list(explanation.posterior.values()), rel=1e-9)
    assert checked_count


def test_counts_are_the_rows_that_match_the_observed_parents():
    rows = make_rows(np.random.default_rng(0), 200)
    model = lk.fit(rows, "y", structure=STRUCTURES["target first"], prior=1)
    step = model.query(given={"a": "s1", "b": "s0"}).explain().steps[1]
    for state in (0, 1):
        triples = zip(rows["y"], rows["a"], rows["b"], strict=True)
        matches = [b for y, a, b in triples if (y, a) == (state, "s1")]
        assert step.counts[state] == (matches.count("s0"), len(matches))
        assert step.pseudocounts[state] == (1, 2)


def test_an_unobserved_parent_hides_counts_only_if_the_figure_differs():
    rows = make_rows(np.random.default_rng(0), 200)
    model = lk.fit(rows, "y", structure=[("y", "a"), ("y", "b"), ("a", "b")], prior=1)
    smoothed = model.query(given={"b": "s0"}).explain()
    assert smoothed.steps[0].counts is None
    assert "does not follow from one pair of counts" in repr(smoothed)
    (step,) = model.query(given={"b": "s0"}, estimator="mle").explain().steps
    matches = [b for y, b in zip(rows["y"], rows["b"], strict=True) if y == 1]
    assert step.counts[1] == (matches.count("s0"), len(matches))


def test_a_state_that_is_ruled_out_keeps_the_ratio_of_its_counts():
    rows = {"y": [0, 0, 1, 1], "a": [0, 1, 0, 0], "b": [0, 1, 0, 1]}
    model = lk.fit(rows, "y", structure="naive", estimator="mle")
    explanation = model.query(given={"a": 1, "b": 1}).explain()
    assert explanation.posterior[1] == 0
    assert (explanation.steps[1].likelihood[1], explanation.steps[1].counts[1]) == (0.5, (1, 2))


def test_a_fixed_prior_is_printed_without_its_counts():
    belief = lk.Belief("y", {1: 0.02}, worth=math.inf)
    model = lk.fit({"y": [0, 1], "a": [0, 1]}, "y", structure="naive", prior=belief)
    assert re.search(r"0\.02 +\(fixed\)", repr(model.query().explain()))


def test_counts_move_below_their_figures_on_a_narrow_page(examples):
    model = lk.fit(examples / "heart.csv", "disease", structure="naive", prior=1)
    report = model.query(given={"chest_pain": "asymptomatic"}).explain().build_reports()[0]
    for width, line_count in ((100, 1), (80, 2)):
        console = Console(width=width, file=io.StringIO())
        console.print(report)
        text = console.file.getvalue()
        assert text.count("= posterior") == 1
        step = text[text.index("× chest_pain") : text.index("÷")]
        assert step.count("\n") == line_count
        assert "(105+1)/(139+4)" in step

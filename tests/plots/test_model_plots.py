import io
import re
import subprocess
import sys

import numpy as np
import pytest

import likelier as lk
from likelier.reporting.report import format_percent

pytestmark = pytest.mark.filterwarnings("error")

EVIDENCE = {"age": 61, "sex": "male", "vessels": 0}


@pytest.fixture(scope="module")
def model(examples):
    return lk.fit(examples / "heart.csv", "disease", structure="naive")


@pytest.fixture(scope="module")
def ensemble(examples):
    return lk.fit(examples / "heart.csv", "disease", structure="ensemble")


def get_bar_extents(figure):
    return np.array(
        [(bar.get_x(), bar.get_x() + bar.get_width()) for bar in figure.axes[0].patches]
    )


def test_bars_and_whiskers_equal_probabilities_and_intervals(model, collect_texts):
    answer = model.query("chest_pain", EVIDENCE)
    figure, states = lk.plots.answer(answer, level=0.8), answer.leading_states()
    whiskers = np.array(figure.axes[0].collections[0].get_segments())[:, :, 0]
    assert get_bar_extents(figure)[:, 1] == pytest.approx([answer[state] for state in states])
    assert whiskers == pytest.approx(np.array([answer.interval(0.8)[state] for state in states]))
    assert {"Probability of chest_pain", *states} <= collect_texts(figure)
    assert "given age = 61, sex = male, vessels = 0" in collect_texts(figure)


def test_answer_has_whiskers_only_if_it_has_intervals(model, ensemble):
    sampled = lk.plots.answer(model.query("disease", EVIDENCE, samples=500))
    assert not sampled.axes[0].collections
    assert "Approximate" in sampled.axes[0].get_xlabel()
    assert lk.plots.answer(ensemble.query(given=EVIDENCE)).axes[0].collections


@pytest.mark.parametrize("given", [EVIDENCE, {}])
def test_waterfall_is_continuous_from_prior_to_posterior(model, ensemble, given):
    for answer in (model.query(given=given), ensemble.query(given=given)):
        bars = get_bar_extents(lk.plots.explanation(answer.explain(), state="YES"))
        assert len(bars) == len(given) + 2
        assert bars[0, 1] == pytest.approx(answer.explain().prior["yes"])
        # 139 of 303 rows; smoothing by up to one pseudo-count moves that by less than 1 / 303.
        assert bars[0, 1] == pytest.approx(139 / 303, abs=1 / 303)
        assert bars[1:-1, 0] == pytest.approx(bars[:-2, 1])
        assert bars[-2:, 1] == pytest.approx(answer["yes"])


def test_many_small_steps_are_merged():
    rng = np.random.default_rng(0)
    rows = {f"x{index}": rng.choice(["a", "b"], 60) for index in range(80)}
    model = lk.fit(rows, "x0", structure="naive", prior=1)
    answer = model.query(given=dict.fromkeys(list(rows)[1:], "a"))
    bars = get_bar_extents(lk.plots.explanation(answer))
    assert len(bars) <= 14 + 15 + 2  # Large steps, the groups around them, and both ends.
    assert bars[-2, 1] == pytest.approx(answer[answer.explain().displayed_state])


def test_network_shows_every_marginal_and_marks_the_evidence(examples, model, collect_texts):
    do = {"ecg": "normal"}
    with pytest.raises(lk.QuestionError, match="`do` needs causal arcs"):
        lk.plots.network(model, EVIDENCE, do)
    model = lk.fit(examples / "heart.csv", "disease", structure=model.arcs)
    texts = collect_texts(lk.plots.network(model, EVIDENCE, do))
    marginals = model.marginals(EVIDENCE, do=do)
    assert {
        format_percent(p) for a in marginals.values() for p in a.probabilities.values()
    } <= texts
    assert {*model.variables, "target", "given", "set by intervention"} <= texts


def test_network_merges_adjacent_bins_and_unlikely_states(collect_texts):
    rows = {"x": np.arange(120) + 0.5, "kind": [f"kind {index % 12}" for index in range(120)]}
    model = lk.fit(rows, structure=[], estimator="mle", bins={"x": range(10, 120, 10)})
    assert {"(20, 40]", "16.7%", "7 others", "58.3%"} <= collect_texts(lk.plots.network(model))


def test_large_network_exceeds_the_limit_but_a_subgraph_does_not(collect_texts):
    model = lk.fit({f"x{index}": ["a", "b"] for index in range(130)}, "x0", structure="naive")
    with pytest.raises(lk.LimitError, match=r"up to 120 variables.*not 130"):
        lk.plots.network(model)
    texts = collect_texts(lk.plots.network(model, variables=["x0", "x7"]))
    assert texts & set(model.variables) == {"x0", "x7"}


def test_calibration_has_a_panel_for_each_structure(examples):
    result = lk.evaluate(examples / "heart.csv", "disease", ["naive", "tan"])
    for panel, name in zip(lk.plots.calibration(result).axes, ["naive", "tan"], strict=True):
        assert panel.lines[1].get_xydata() == pytest.approx(
            np.array(result[name].calibration)[:, :2]
        )


def test_labels_are_not_parsed_as_math(collect_texts):
    labels = ["$\\frac$", "$5 to $10"]
    rows = {"$a^$": labels * 5, "$b_$": labels * 5}
    model = lk.fit(rows, "$a^$", structure="naive")
    answer = model.query(given={"$b_$": labels[0]})
    for figure in (
        lk.plots.answer(answer),
        lk.plots.explanation(answer),
        lk.plots.network(model),
        lk.plots.calibration(lk.evaluate(rows, "$a^$", "naive")),
    ):
        figure.savefig(io.BytesIO(), format="svg")
        assert any("$a^$" in text for text in collect_texts(figure))


@pytest.mark.parametrize("characters", ["WIDE WORDS ", "W", "é"])
def test_long_labels_stay_inside_the_figure_and_distinct(characters, collect_texts):
    start, end = characters * (90 // len(characters)), "." * 60
    states = [f"{start}{word}{end}" for word in ("north", "south")]
    rows = {f"{start}a{end}": states * 5, f"{start}b{end}": states * 5}
    target, other = rows
    model = lk.fit(rows, target, structure="naive")
    answer = model.query(given={other: states[0]})
    figures = [lk.plots.answer(answer), lk.plots.network(model), lk.plots.explanation(answer)]
    for figure in figures:
        figure.draw_without_rendering()
        bounds, pixel = figure.get_tightbbox(), 1 / figure.dpi
        assert (bounds.min >= -pixel).all()
        assert (bounds.max <= figure.get_size_inches() + pixel).all()
    for figure in figures[:2]:
        assert all(
            any(word in text for text in collect_texts(figure)) for word in ("north", "south")
        )


def test_waterfall_of_a_rare_state_has_extra_digits(collect_texts):
    test = {True: {True: 0.9, False: 0.1}, False: {True: 0.1, False: 0.9}}
    model = lk.build_network({"ill": {True: 1e-4, False: 1 - 1e-4}, "test": lk.given("ill", test)})
    texts = collect_texts(lk.plots.explanation(model.query("ill", {"test": True}), state=True))
    assert {"0.010%", "+0.080", "0.090%"} <= texts


def test_fallback_fonts_are_used_and_a_missing_glyph_warns():
    figure = lk.plots.answer(lk.build_network({"x": {"\u2919": 1.0}}).query("x"))
    figure.savefig(io.BytesIO())  # Of matplotlib's own fonts, only the default lacks this arrow.
    with pytest.warns(lk.LikelierWarning, match="No font"):
        lk.plots.answer(lk.build_network({"x": {"\U0010fffd": 1.0}}).query("x"))


def test_html_representations_escape_labels():
    labels = ["<script>alert(1)</script>", '"><img src=x> & $5 to $10']
    rows = {
        "<i>a": labels * 10,
        "<i>b": labels * 10,
        "<i>id": [f"<i>{index}" for index in range(20)],
    }
    model, ensemble = (lk.fit(rows, "<i>a", structure=s) for s in ("naive", "ensemble"))
    answer, given = model.query(given={"<i>b": labels[1]}), {"<i>b": labels[0]}
    for result in (
        *(model, model.table("<i>b"), model.predict(rows), model.most_probable()),
        *(answer, answer.explain(), answer.compare(), answer.sensitivity()),
        *(model.query().next_findings(), answer.decide({"<i>act": dict.fromkeys(labels, 1)})),
        *(ensemble, ensemble.query(given=given), ensemble.query(given=given).explain()),
        lk.evaluate(rows, "<i>a", {"<i>mine": "naive"}),
    ):
        html = result._repr_html_()
        assert "&lt;" in html
        assert not re.search(r"<(i|img|script)\b|\$5", html)


def test_plots_use_the_given_axes(model, pyplot):
    figure, (left, right) = pyplot.subplots(1, 2)
    assert lk.plots.answer(model.query(), left) is lk.plots.network(model, ax=right) is figure


def test_argument_of_the_wrong_type_is_an_error(model, ensemble):
    for plot in (lk.plots.answer, lk.plots.explanation, lk.plots.calibration):
        with pytest.raises(lk.OptionError, match="not a Model"):
            plot(model)
    with pytest.raises(lk.QuestionError, match="Fit a network"):
        lk.plots.network(ensemble)


def test_matplotlib_is_needed_only_to_plot():
    script = (
        "import sys; sys.modules['matplotlib'] = None; import likelier.plots; print('imported');"
        "likelier.plots.update(likelier.Beta(1, 1))"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "imported\n"
    assert "MissingExtraError: This needs matplotlib" in run.stderr


def test_waterfall_follows_the_state_that_the_explanation_prints(model):
    answer = model.query(given={"sex": "female"})
    assert answer.best == "no"
    for source, state in ((answer, "yes"), (answer.explain("no"), "no")):
        assert get_bar_extents(lk.plots.explanation(source))[-1, 1] == pytest.approx(answer[state])


def test_waterfall_of_a_stack_has_a_bar_for_the_adjustment(examples, collect_texts):
    answer = lk.fit(examples / "heart.csv", "disease").query(given=EVIDENCE)
    figure = lk.plots.explanation(answer, state="yes")
    bars = get_bar_extents(figure)
    assert bars[-2] == pytest.approx([answer.explain().steps[-1].posterior["yes"], answer["yes"]])
    assert "adjustment for overlap" in collect_texts(figure)


def test_plots_show_the_digits_of_a_tiny_probability(collect_texts):
    model = lk.build_network({"d": {"yes": 3.2e-6, "no": 1 - 3.2e-6}})
    answer = model.query("d")
    for figure in (lk.plots.answer(answer), lk.plots.explanation(answer), lk.plots.network(model)):
        assert "0.00032%" in collect_texts(figure)
    assert "No evidence bears on d." in collect_texts(lk.plots.explanation(answer))

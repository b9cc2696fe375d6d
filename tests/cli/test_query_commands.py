import re
from functools import partial

import numpy as np
import pytest
from scipy import stats

import likelier as lk

MENINGITIS = "meningitis.csv meningitis headache=true fever=false vomiting=true --structure joint"
HEART = "heart.likelier disease age=61 sex=male"
# Closed forms differ from the result by a few roundings. Results of the same library call are
# compared exactly, because JSON and CSV round-trip floats.
approx = partial(pytest.approx, rel=1e-12)


@pytest.fixture
def answer():
    return lk.load("heart.likelier").query("disease", {"age": 61, "sex": "male"})


def test_ask_fits_a_table_and_queries_it(cli):
    result = cli.run_json(f"ask {MENINGITIS} --estimator mle")
    assert result["probabilities"] == approx({"true": 1 / 3, "false": 2 / 3})
    assert result["evidence_probability"] == approx(0.6)
    assert result["best"] == "false"


@pytest.mark.parametrize(("estimator", "heads"), [("mle", 1), ("map", 3 / 4), ("bayes", 4 / 6)])
def test_estimators_match_closed_forms_under_a_symmetric_prior(cli, directory, estimator, heads):
    (directory / "coin.csv").write_text("coin\nheads\nheads\n")
    command = f"ask coin.csv coin --states coin=heads,tails --prior 2 --estimator {estimator}"
    assert cli.run_json(command)["probabilities"]["heads"] == approx(heads)


def test_default_report_has_bars_and_interval_and_notes_go_to_stderr(cli):
    _, stdout, stderr = cli.run("ask heart.csv disease age=61")
    title, header, *rows = stdout.splitlines()
    assert (title, header.strip()) == ("P(disease | age = 61)", "95% interval")
    assert [bool(re.fullmatch(r"\w+ +█.{23} +\S+% +\S+% – \S+%", row)) for row in rows] == [1, 1]
    assert "Fitted 303 rows with the structure 'auto'." in stderr.splitlines()


def test_interval_and_draws_match_the_library(cli, answer):
    result = cli.run_json(f"ask {HEART} --level 0.8 --draws 50 --seed 3")
    assert result["interval"]["yes"] == list(answer.interval(0.8, draws=50, seed=3)["yes"])
    assert list(result["draws"].values()) == answer.draws(50, seed=3).T.tolist()
    assert cli.run_json(f"ask {HEART} --no-interval")["interval"] is None


def test_an_ensemble_has_an_interval_by_default(cli):
    result = cli.run_json("ask ensemble.likelier disease age=61")
    low, high = result["interval"]["yes"]
    assert low < result["probabilities"]["yes"] < high


def test_unavailable_interval_is_an_error_only_if_required(cli):
    query, reason = "lawn.bif rain wet=yes", "no counts"
    stdout = cli.run(f"ask {query}").stdout
    assert "█" in stdout
    assert "interval" not in stdout
    assert cli.run_json(f"ask {query}")["interval"] is None
    assert reason in cli.get_error(f"ask {query} --interval")


def test_sample_size_gives_a_network_file_an_interval(cli):
    assert "--sample-size" in cli.run("ask lawn.bif rain").stderr
    result = cli.run_json("ask lawn.bif rain --sample-size 100 --draws 4000")
    # The joint Dirichlet aggregates to Beta(50, 50). Allow 4 standard errors of a sample quantile.
    marginal = stats.beta(50, 50)
    expected = marginal.interval(0.95)
    standard_error = np.sqrt(0.025 * 0.975 / 4000) / marginal.pdf(expected[0])
    assert result["interval"]["yes"] == pytest.approx(expected, abs=4 * standard_error)


def test_explanation_shows_the_counts_of_each_step(cli):
    stdout = cli.run(f"ask {MENINGITIS} --estimator mle --explain").stdout
    assert all(text in stdout for text in ("(3/10)", "(2/3)", "0.6 ", "0.3333"))
    assert cli.run_json(f"ask {MENINGITIS} --explain")["explanation"]["steps"]


def test_an_ensemble_of_version_1_answers_without_an_interval(cli):
    assert cli.run_json("ask version_1.likelier.gz ill")["interval"] is None
    assert "Refit" in cli.get_error("ask version_1.likelier.gz ill --interval")


def test_ensemble_explanation_ends_at_the_posterior(cli):
    result = cli.run_json("ask ensemble.likelier disease age=61 --explain")
    assert result["explanation"]["posterior"] == approx(result["probabilities"])


def test_comparison_matches_each_estimator(cli):
    assert re.search("mle +map +bayes", cli.run(f"ask {MENINGITIS} --compare").stdout)
    for name, probabilities in cli.run_json(f"ask {MENINGITIS} --compare")["comparison"].items():
        assert probabilities == approx(
            cli.run_json(f"ask {MENINGITIS} --estimator {name}")["probabilities"]
        )


def test_next_findings_and_sensitivity_match_the_library(cli, answer):
    command = f"ask {HEART} --next-findings --sensitivity-of no --most 3"
    result = cli.run_json(command)
    assert result["next_findings"] == dict(answer.next_findings())
    derivatives = [entry.derivative for entry in answer.sensitivity("no", most=3)]
    assert [entry["derivative"] for entry in result["sensitivity"]] == derivatives
    assert "disease = no" in cli.run(command).stdout


def test_loss_table_selects_the_action_of_minimum_expected_loss(cli):
    assert (
        "treat"
        in cli.run("ask lawn.bif rain --costs costs.csv").stdout.split("\n\n")[1].split("\n")[0]
    )
    costs = {"treat": {"yes": 1, "no": 3}, "wait": {"yes": 10, "no": 0}}
    expected = lk.load("lawn.bif").query("rain").decide(costs).to_dict()
    assert cli.run_json("ask lawn.bif rain --costs costs.csv")["decision"] == expected


@pytest.mark.parametrize("row", ["wait,,0", "wait,much,0", "treat,1,0"])
def test_invalid_loss_is_reported_with_its_line_number(cli, directory, row):
    (directory / "costs.csv").write_text(f"action,yes,no\ntreat,1,3\n{row}\n")
    assert "line 3" in cli.get_error("ask lawn.bif rain --costs costs.csv")


@pytest.mark.parametrize("source", ["lawn.bif", "lawn.csv"])
def test_several_targets_give_the_joint_posterior(cli, source):
    result = cli.run_json(f"ask {source} sprinkler,rain wet=yes")
    assert result["variables"] == ["sprinkler", "rain"]
    model = lk.load(source) if source == "lawn.bif" else lk.fit(source, "sprinkler")
    expected = model.query(["sprinkler", "rain"], {"wet": "yes"})
    assert result["probabilities"] == {", ".join(states): p for states, p in expected.items()}


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [
        ("'chest_pain=typical|atypical'", {"given": {"chest_pain": {"typical", "atypical"}}}),
        ("chest_pain=typical,atypical", {"given": {"chest_pain": {"typical", "atypical"}}}),
        ("'sex=male:0.8|female:0.2'", {"given": {"sex": {"male": 0.8, "female": 0.2}}}),
        ("age= sex=MALE vessels=1.0", {"given": {"sex": "male", "vessels": 1}}),
    ],
)
def test_sets_likelihoods_and_missing_values_are_parsed(cli, arguments, keywords):
    expected = lk.load("heart.likelier").query("disease", **keywords).probabilities
    assert cli.run_json(f"ask heart.likelier disease {arguments}")["probabilities"] == expected


def test_an_intervention_is_parsed(cli):
    expected = lk.load("lawn.bif").query("rain", {"wet": "yes"}, do={"sprinkler": "yes"})
    actual = cli.run_json("ask lawn.bif rain wet=yes --do sprinkler=yes")
    assert actual["probabilities"] == expected.probabilities


@pytest.mark.parametrize(
    "command",
    [
        "ask heart.likelier disease",
        "ask heart.likelier disease --cost",
        "ask heart.csv disease --columns age,sex",
        "ask ensemble.likelier disease",
        "marginals heart.likelier",
        "most-probable heart.likelier",
        "evidence heart.likelier age=61",
        "sample heart.likelier",
    ],
)
def test_an_intervention_on_a_predictive_structure_is_rejected(cli, command):
    exit_code, stdout, stderr = cli.try_run(f"{command} --do sex=male")
    assert (exit_code, stdout) == (1, "")
    assert "Error: --do needs causal arcs" in stderr


def test_cost_is_reported_and_memory_limit_is_enforced(cli):
    required_bytes = cli.run_json(f"ask {HEART} --cost")["cost"]["bytes"]
    assert (
        required_bytes
        == lk.load("heart.likelier").cost("disease", {"age": 61, "sex": "male"}).bytes
    )
    assert "--memory-limit" in cli.get_error(f"ask {HEART} --memory-limit {required_bytes // 2}")
    assert "█" in cli.run(f"ask {HEART} --memory-limit 1GB").stdout


def test_likelihood_weighting_is_reported_as_approximate(cli, answer):
    result = cli.run_json(f"ask {HEART} --samples 5000")
    error = abs(result["probabilities"]["yes"] - answer["yes"])
    assert 0 < error < 4 * result["standard_errors"]["yes"]
    assert "Approximate" in cli.run(f"ask {HEART} --samples 5000").stdout


def test_marginals_match_single_queries(cli):
    marginals = cli.run_json("marginals lawn.bif wet=yes")["marginals"]
    assert list(marginals) == ["cloudy", "rain", "sprinkler", "wet"]
    assert marginals["rain"] == approx(cli.run_json("ask lawn.bif rain wet=yes")["probabilities"])
    assert cli.run("marginals lawn.bif --variables RAIN").stdout.split()[:2] == ["rain", "yes"]
    assert cli.run_json("marginals lawn.bif --cost")["cost"]["multiplications"] > 0


def test_most_probable_returns_the_mpe_and_the_marginal_map(cli):
    best = cli.run_json("most-probable lawn.bif wet=yes")
    assert best["states"] == {"cloudy": "yes", "rain": "yes", "sprinkler": "no"}
    assert cli.run_json("most-probable lawn.bif wet=no --variables rain")["states"] == {
        "rain": "no"
    }


def test_evidence_probability_is_reported_even_if_zero(cli):
    assert cli.run_json("evidence lawn.bif rain=yes --do cloudy=no") == approx(
        {"evidence_probability": 0.2, "log_evidence": np.log(0.2)}
    )
    impossible = "evidence lawn.bif rain=no sprinkler=no wet=yes"
    assert cli.run_json(impossible) == {"evidence_probability": 0, "log_evidence": None}
    assert "-inf" in cli.run(impossible).stdout


def test_asia_network_gives_the_published_posterior(cli, corpus):
    result = cli.run_json(f"ask {corpus}/networks/asia.bif.gz lung xray=yes")
    assert result["probabilities"]["yes"] == pytest.approx(0.48871, abs=5e-6)  # To 5 decimals.


@pytest.mark.parametrize("path", ["heart.likelier", "ensemble.likelier"])
def test_the_explanation_follows_the_requested_state(cli, path):
    command = f"ask {path} disease sex=male"
    assert "P(yes) so far" in cli.run(f"{command} --explain").stdout
    assert "P(no) so far" in cli.run(f"{command} --state no").stdout
    expected = lk.load(path).query(given={"sex": "male"}).explain("no").to_dict()
    assert cli.run_json(f"{command} --explain --state no")["explanation"] == expected
    assert "no state 'maybe'" in cli.get_error(f"{command} --state maybe")

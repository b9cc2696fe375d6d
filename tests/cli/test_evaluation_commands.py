import re

import likelier as lk


def test_evaluate_matches_the_library(cli):
    command = "evaluate lawn.csv --target rain --structures naive,tan -s 'cloudy->rain' --folds 3"
    expected = lk.evaluate("lawn.csv", "rain", ["naive", "tan", [("cloudy", "rain")]], folds=3)
    losses = {name: scores["log_loss"] for name, scores in cli.run_json(command)["scores"].items()}
    assert losses == {name: scores.log_loss for name, scores in expected.scores.items()}
    assert "base rate" in cli.run(command).stdout


def test_arc_confidence_matches_the_library(cli):
    command = "arc-confidence lawn.csv --resamples 5 --max-parents 2 --seed 1"
    expected = lk.arc_confidence("lawn.csv", 5, max_parents=2, seed=1)
    assert cli.run_json(command)["arcs"] == expected.to_dict()["arcs"]
    assert re.search("strength +direction", cli.run(command).stdout)

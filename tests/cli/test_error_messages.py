"""A user error prints one message, which spells options as the command line does."""

import re

import pytest

ASK, FIT = "ask lawn.csv rain", "fit lawn.csv -o m.likelier"
ENSEMBLE = "ask ensemble.likelier disease"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("aks lawn.csv", "'aks'"),
        ("ask lawn.csv", "TARGET"),
        ("ask absent.csv rain", "absent.csv"),
        ("ask '' rain", "empty"),
        ("ask lawn.csv rian", "'rain'"),
        ("ask lawn.csv wet=yes", "must precede evidence"),
        ("ask lawn.bif wet=yes", "must precede evidence"),
        (f"{ASK} wet", "NAME=VALUE"),
        (f"{ASK} wet=ys", "'yes'"),
        (f"{ASK} wet=yes wet=no", "twice"),
        (f"{ASK} -z=1", "Put -- before"),
        (f"{ASK} --levl 0.9", "--level"),
        (f"{ASK} --level high", "--level"),
        (f"{ASK} --seed -1", "--seed"),
        (f"{ASK} --prior 0", "--prior"),
        (f"{ASK} --prior flat", "--prior"),
        (f"{ASK} --prior lawn.bif", "--sample-size"),
        (f"{ASK} --prior lawn.bif --sample-size 9 --bins 3", "--bins"),
        (f"{ASK} --sample-size 9", "--sample-size"),
        (f"{ASK} --memory-limit lots", "--memory-limit"),
        (f"{ASK} --memory-limit 0", "--memory-limit"),
        (f"{ASK} --samples 99 --explain", "--samples"),
        (f"{ASK} --most 3", "--sensitivity"),
        (f"{ASK} --weights n", "--weights"),
        (f"{ASK} --plot figure.doc", ".png"),
        ("ask lawn.bif rain --interval", "--sample-size"),
        ("ask lawn.bif rain --max-parents 2", "--max-parents"),
        ("ask lawn.bif rain,wet --costs costs.csv", "--costs"),
        ("ask lawn.bif cloudy rain=no sprinkler=no wet=yes", "impossible"),
        (f"{ENSEMBLE} --next", "--next-findings"),
        (f"{ENSEMBLE} --do sex=male", "--do"),
        (f"{ENSEMBLE} --estimator mle", "--estimator"),
        (f"{ENSEMBLE} --sample-size 9", "--sample-size"),
        ("most-probable ensemble.likelier", "most-probable"),
        ("show ensemble.likelier --d-separated age sex", "--d-separated"),
        ("show ensemble.likelier --plot figure.png", "ensemble"),
        ("show lawn.bif --given wet", "--d-separated"),
        ("marginals lawn.csv", "likelier fit"),
        ("marginals heart.likelier --memory-limit 10", "ask --samples"),
        ("fit lawn.csv", "--output"),
        ("fit lawn.bif -o m.likelier", "table is required"),
        ("fit lawn.csv -o absent/m.likelier", "no directory"),
        (f"{FIT} --max-parents -2", "--max-parents"),
        (f"{FIT} -t rain -s naive --max-parents 2", "--max-parents"),
        (f"{FIT} -t rain -s ensemble --prior 2", "--prior"),
        (f"{FIT} --require 'rain->snow'", "--require"),
        (f"{FIT} --require rain", "--require"),
        (f"{FIT} --bins 0", "--bins age=40,60"),
        (f"{FIT} --leaves cauchy", "--leaves"),
        (f"{FIT} --leaves cauchy", "poisson:SHAPE,RATE"),
        (f"{FIT} --decimal x", "--decimal"),
        (f"{FIT} --ignore snow", "--ignore"),
        ("update lawn.bif lawn.csv", "-o"),
        ("update lawn.bif lawn.csv -o m.likelier", "--sample-size"),
        ("convert lawn.bif lawn.txt", ".xdsl"),
        ("predict lawn.bif lawn.csv", "--target"),
        ("predict lawn.bif lawn.csv -t rain --json -o out.csv", "--json"),
        ("evaluate lawn.csv -t rain --folds 1", "--folds"),
        ("evaluate lawn.csv -t rain --sample-size 9", "--sample-size"),
        ("arc-confidence lawn.csv --resamples 0", "--resamples"),
        ("conjugate beta 55 45", "--successes"),
        ("conjugate beta --trials 5", "--successes"),
        ("conjugate beta --predictive -1", "--predictive"),
        ("conjugate beta --prior 2", "--prior"),
        ("conjugate beta --successes -1", "--successes"),
        ("conjugate beta --table lawn.csv --column wet", "--success"),
        ("conjugate beta --table lawn.csv --column wte", "'wet'"),
        ("conjugate poisson 4 7", "--prior"),
    ],
)
def test_error_message_uses_command_line_spelling(cli, command, expected):
    message = cli.get_error(command)
    assert expected in message
    assert not re.search(r"`|lk\.|\w_\w+=|\{", message)


def test_label_that_resembles_a_reference_is_unchanged(cli):
    assert "'`seed`'" in cli.get_error(f"{ASK} 'wet=`seed`'")

"""The errors for an invalid name, type or value."""

import contextlib
import re
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import likelier as lk

pytestmark = pytest.mark.filterwarnings("ignore::likelier.LikelierWarning")


@pytest.fixture
def context(clinic_data, diagnosis_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = {"id": [f"p{i}" for i in range(80)], **clinic_data}
    model = lk.fit(rows, "disease", structure="naive")
    answer = model.query(given={"fever": True})
    return SimpleNamespace(rows=rows, model=model, answer=answer, network=diagnosis_model)


INVALID_CALLS = {
    "no variable 'diseas'. Did you mean 'disease'": lambda c: c.model.query("diseas"),
    "no state 'wett'. Did you mean 'wet'": lambda c: c.model.query(given={"cough": "wett"}),
    "no state 'flue'. Did you mean 'flu'": lambda c: c.answer["flue"],
    "no entry 'flue'. Did you mean 'flu'": lambda c: c.answer.probabilities["flue"],
    "no entry 'fevr'. Did you mean 'fever'": lambda c: c.model.marginals()["fevr"],
    "pass evidence as `given`": lambda c: c.model.query({"fever": True}),
    "Expected variable names": lambda c: c.model.most_probable({"fever": True}),
    "with no values": lambda c: c.model.d_separated("age", "ward", {"fever": True}),
    "on each side": lambda c: c.model.d_separated(None, "ward"),
    "'id' was left out": lambda c: c.model.query(given={"id": "p1"}),
    "'age' takes a number": lambda c: c.model.query(given={"age": "old"}),
    "or a set of its bins": lambda c: c.model.query(given={"age": (40, 50)}),
    "omits 'false'": lambda c: c.model.query(given={"fever": {True: 0.8}}),
    "zero for every state": lambda c: c.model.query(given={"fever": set()}),
    "given twice": lambda c: c.model.query(given={"fever": True, "Fever": False}),
    "named twice": lambda c: c.model.query(["fever", "Fever"]),
    "to one state": lambda c: c.network.query("D", do={"A": None}),
    "no default target": lambda c: c.network.query(),
    "integer >= 1; got True": lambda c: c.model.query(samples=True),
    "it is approximate": lambda c: c.model.query(samples=10).explain(),
    "needs one query variable": lambda c: c.model.query(["fever", "cough"]).explain(),
    "needs an unobserved target": lambda c: c.model.query("fever", {"fever": True}).next_findings(),
    "between 0 and 1": lambda c: c.answer.interval(95),
    "lack 'none'": lambda c: c.answer.decide({"treat": {"flu": 1}}),
    "has no counts": lambda c: c.network.query("D").interval(),
    "takes no `sample_size`": lambda c: c.model.with_sample_size(10),
    "no option 'estimater'. Did you mean 'estimator'": lambda c: lk.fit(c.rows, estimater="mle"),
    "no option 'predicting'": lambda c: lk.fit(c.rows, predicting=True),
    "no option 'scales'": lambda c: lk.fit(c.rows, scales={}),
    "no structure 'niave'. Did you mean 'naive'": lambda c: lk.fit(c.rows, structure="niave"),
    "or a network; got 'laplace'": lambda c: lk.fit(c.rows, prior="laplace"),
    "one number; got bool": lambda c: lk.fit(c.rows, prior=True),
    "already determines `bins`": lambda c: lk.fit(c.rows, prior=c.model, bins=3),
    "`fit` has no option 'bin'": lambda c: lk.fit(c.rows, prior=c.model, bin=3),
    "as in sample_size=100": lambda c: lk.fit({"D": [1]}, prior=c.network),
    "holds 'ill', 'well', but the prior network's states are '0', '1'": lambda c: lk.fit(
        {"D": ["ill", "well"]}, prior=c.network, sample_size=10
    ),
    "name each state once": lambda c: c.answer.decide({"treat": {"flu": 1, "Flu": 0, "none": 1}}),
    "is not iterable": lambda c: list(c.network.predict({"A": [1]}, "D")),
    "form a cycle": lambda c: lk.fit(c.rows, structure=[("age", "ward"), ("ward", "age")]),
    "is a table, where a model is needed": lambda c: lk.load("rows.csv"),
    "not a valid file name": lambda c: c.model.save("a\0"),
    "Expected the path of a file": lambda c: c.model.save(None),
}


@pytest.mark.parametrize("message", INVALID_CALLS)
def test_error_message_names_the_problem(context, message):
    with pytest.raises(lk.LikelierError, match=re.escape(message)):
        INVALID_CALLS[message](context)


UNUSUAL_VALUES = [None, True, -1, 2.5, np.nan, np.inf, "zz", "", b"a", [], ["zz"], [["fever"]], {}]
UNUSUAL_VALUES += [{"zz": 1}, {"fever": []}, {"fever"}, object(), np.array([1, 2])]
MODEL_METHODS = "query marginals log_evidence most_probable cost sample log_likelihood predict"
MODEL_METHODS += " markov_blanket distance table states with_estimator update save"
FIT_OPTIONS = "target structure estimator prior sample_size bins leaves hidden seed weights"
FIT_OPTIONS += " categorical encoding separator decimal score require max_parents"


def test_invalid_arguments_raise_only_likelier_errors(context):
    model, answer, rows = context.model, context.answer, {"disease": ["flu", "none"], "x": [1, 2]}
    functions = [lk.fit, lk.load, lk.build_network, context.network.with_sample_size]
    functions += [getattr(model, name) for name in MODEL_METHODS.split()]
    functions += [
        answer.__getitem__,
        answer.interval,
        answer.draws,
        answer.decide,
        answer.sensitivity,
    ]
    functions += [
        answer.leading_states,
        model.predict(rows).to_pandas,
        model.table("age").__getitem__,
    ]
    functions += [
        lambda value, option=option: lk.fit(rows, **{option: value})
        for option in FIT_OPTIONS.split()
    ]
    functions += [
        lambda value, option=option: model.query(**{option: value})
        for option in ("given", "do", "estimator", "memory_limit", "samples")
    ]
    functions += [
        lambda value: model.query(given={"age": value}),
        lambda value: model.query(given={"fever": value}),
        lambda value: model.query(given={"fever": {True: value, False: 1}}),
        lambda value: model.d_separated("age", "ward", value),
        lambda value: model.predict_to(rows, value),
        lambda value: model.predict_to(rows, "scores.csv", carry=value),
        lambda value: answer.decide({"treat": value}),
        lambda value: lk.fit(rows, prior=lk.Belief(value, {"flu": 0.1}, 5)),
        lambda value: lk.fit(rows, prior=lk.Belief("disease", value, 5)),
        lambda value: lk.fit(rows, prior=lk.Belief("disease", {"flu": 0.1}, value)),
        lambda value: lk.fit(rows, prior=lk.Belief("disease", {"flu": 0.1}, 5, value)),
    ]
    warnings.simplefilter("error", RuntimeWarning)
    for function in functions:
        error_count = len(UNUSUAL_VALUES)
        for value in UNUSUAL_VALUES:
            with contextlib.suppress(lk.LikelierError):
                function(value)
                error_count -= 1
        assert error_count > len(UNUSUAL_VALUES) / 2, function

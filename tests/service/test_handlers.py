import json
import math
import subprocess
import sys

import pytest

import likelier as lk
from likelier.core.messages import Reference
from likelier.service.handlers import (
    build_fit_notes,
    describe_log_likelihoods,
    describe_model,
    handle_cost,
    handle_evidence,
    handle_marginals,
    handle_query,
)
from likelier.service.requests import DescriptionRequest, QueryRequest

ROWS = {"flu": ["yes", "yes", "no", "no", "no"], "fever": ["yes", "yes", "yes", "no", "no"]}
GIVEN = {"fever": "yes"}


@pytest.fixture(scope="module")
def model():
    return lk.fit(ROWS, "flu", structure="naive", prior=1)


@pytest.fixture(scope="module")
def fixed_model():
    """A network with no counts."""
    return lk.build_network({"rain": {"yes": 1.0, "no": 0.0}})


def test_query_includes_the_interval_by_default(model):
    result = handle_query(model, QueryRequest(target="flu", given=GIVEN)).to_dict()
    answer = model.query("flu", GIVEN)
    assert result["probabilities"] == answer.probabilities
    assert (result["interval"]["yes"], result["level"]) == (list(answer.interval()["yes"]), 0.95)


@pytest.mark.parametrize("options", [{"no_interval": True}, {"samples": 100}])
def test_omitted_interval_is_null_and_has_no_note(model, options):
    response = handle_query(model, QueryRequest(target="flu", **options))
    assert response.to_dict()["interval"] is None
    assert (response.level, list(response.notes)) == (None, [])


def test_missing_counts_give_a_note_that_refers_to_sample_size(fixed_model):
    (note,) = handle_query(fixed_model, QueryRequest(target="rain")).notes
    assert Reference("sample_size") in note.parts


def test_interval_over_a_limit_gives_a_note_unless_required(model, monkeypatch):
    def raise_limit_error(*_, **__):
        raise lk.LimitError("Too many draws.")

    monkeypatch.setattr(type(model.query()), "interval", raise_limit_error)
    assert handle_query(model, QueryRequest(target="flu")).notes == ["No interval. Too many draws."]
    with pytest.raises(lk.LimitError, match="Too many draws"):
        handle_query(model, QueryRequest(target="flu", interval=True))


@pytest.mark.parametrize("options", [{"interval": True}, {"level": 0.9}, {"draws": 100}])
def test_interval_options_make_the_interval_mandatory(model, fixed_model, options):
    assert handle_query(model, QueryRequest(target="flu", **options)).intervals
    with pytest.raises(lk.LikelierError, match="no counts"):
        handle_query(fixed_model, QueryRequest(target="rain", **options))


def test_each_analysis_adds_a_json_key_and_its_reports(model):
    flags = dict.fromkeys(("explain", "compare", "next_findings", "sensitivity"), True)
    costs = {"treat": {"yes": 1, "no": 3}, "wait": {"yes": 10, "no": 0}}
    response = handle_query(model, QueryRequest(target="flu", most=1, costs=costs, **flags))
    result = json.loads(json.dumps(response.to_dict(), allow_nan=False))
    keys = ["explanation", "comparison", "next_findings", "sensitivity", "decision"]
    assert list(result)[-5:] == keys
    (entry,) = result["sensitivity"]
    assert list(entry) == ["variable", "state", "given", "probability", "derivative"]
    assert all(repr(response.analyses[key]) in repr(response) for key in keys)


def test_dependent_options_are_rejected_alone():
    with pytest.raises(lk.OptionError, match="`most` requires `sensitivity`"):
        QueryRequest(target="flu", most=3)
    with pytest.raises(lk.OptionError, match="`given` requires `d_separated`"):
        DescriptionRequest(given=["flu"])


def test_marginals_are_restricted_to_the_requested_variables(model):
    expected = model.marginals(GIVEN).to_dict()
    assert handle_marginals(model, None, given=GIVEN).to_dict() == {"marginals": expected}
    result = handle_marginals(model, ["flu"], given=GIVEN).to_dict()
    assert result == {"marginals": {"flu": expected["flu"]}}


def test_cost_matches_the_library(model):
    result = handle_cost(model, "flu", given=GIVEN).to_dict()
    assert result["cost"]["bytes"] == model.cost("flu", GIVEN).bytes


def test_infinite_log_probabilities_are_null(fixed_model):
    result = handle_evidence(fixed_model, given={"rain": "no"}).to_dict()
    assert result == {"evidence_probability": 0, "log_evidence": None}
    result = describe_log_likelihoods(fixed_model.log_likelihood({"rain": ["yes", "no"]})).to_dict()
    assert result == {"log_likelihood": [0, None], "total": None}


def test_underflowing_evidence_probability_is_not_reported_as_zero():
    model = lk.build_network({name: {"yes": 1e-100, "no": 1.0} for name in "abcd"})
    response = handle_evidence(model, given=dict.fromkeys("abcd", "yes"))
    assert "<1e-300" in repr(response)
    # The tolerance allows a few roundings.
    assert response.to_dict()["log_evidence"] == pytest.approx(-400 * math.log(10), rel=1e-12)


def test_empty_description_request_gives_the_summary(model):
    response = describe_model(model, DescriptionRequest())
    assert (response.to_dict(), repr(response)) == (model.to_dict(), repr(model))


def test_summary_notes_are_formatted_in_json_and_in_reports(examples):
    model = lk.fit(examples / "meningitis.csv", "meningitis", structure="naive")
    response = describe_model(model, DescriptionRequest(), str.upper)
    (note,) = model.metadata.build_notes()
    assert response.to_dict()["notes"] == response.build_reports()[0].notes == [note.upper()]


def test_fit_notes_mention_only_a_nondefault_dialect(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("a,b\nx,y\nz,w\n")
    notes = build_fit_notes(lk.fit(path, structure=[("a", "b")]))
    assert notes == ["Fitted 2 rows with the given arcs."]
    path.write_text("a;b\nx;y\nz;w\n")
    assert "';'" in build_fit_notes(lk.fit(path, structure=[("a", "b")]))[-1]


def test_service_does_not_import_click():
    code = "import sys, likelier.service.handlers; print('click' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"

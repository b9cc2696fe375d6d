import pickle

import pytest

import likelier as lk
from likelier.core.diagnostics import emit_warning
from likelier.core.messages import Message, Reference
from likelier.core.validation import check_integer


def format_flag(reference):
    return "--" + reference.name.replace("_", "-")


def test_an_invalid_option_has_its_parameter_constraint_and_value_as_fields():
    with pytest.raises(lk.OptionError) as caught:
        check_integer("max_parents", 0, minimum=1)
    expected = {"parameter": "max_parents", "constraint": "an integer >= 1", "value": "0"}
    assert caught.value.fields == expected
    assert str(caught.value) == "`max_parents` must be an integer >= 1; got 0."


def test_references_survive_nesting_and_pickling():
    inner = lk.OptionError(t"Set {['bins', 'max_parents']:ref}.")
    error = pickle.loads(pickle.dumps(lk.TableError(t"In {'x'!r}: {inner}", column="x")))
    assert error.fields == {"column": "x"}
    assert error.message.format_references(format_flag) == "In 'x': Set --bins, --max-parents."


def test_user_text_that_looks_like_an_option_is_not_a_reference():
    label = "`max_parents`"
    message = Message(t"{label} needs {Reference('seed', 0)}.")
    assert message == "`max_parents` needs seed=0."
    assert message.format_references(format_flag) == "`max_parents` needs --seed."


def test_a_warning_keeps_its_references_and_points_at_the_caller():
    with pytest.warns(lk.LikelierWarning) as caught:
        emit_warning(t"Increase {'restarts':ref}.")
    assert caught[0].filename == __file__
    assert caught[0].message.args[0].format_references(format_flag) == "Increase --restarts."

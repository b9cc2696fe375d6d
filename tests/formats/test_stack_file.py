"""A damaged file of a stacked model is rejected, or else gives valid results."""

import numpy as np
import pytest

import likelier as lk
from likelier.api import loading
from likelier.formats import container

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ROWS = {"y": ["a", "b", "b", "a"] * 10, "x": ["p", "q", "q", "q"] * 10}
HEADER_VALUES = [None, -1, 0, 1, 99, 0.5, np.nan, "x", [], {}]


@pytest.fixture
def record(tmp_path, monkeypatch):
    """The header and arrays that `lk.load` will read, which a test may modify."""
    lk.fit(ROWS, "y").save(tmp_path / "m.likelier")
    header, arrays = container.read_container(tmp_path / "m.likelier")
    monkeypatch.setattr(loading.container, "read_container", lambda _: (header, arrays))
    return header, arrays


def check_valid_or_rejected():
    """Return whether the model is accepted, after checking its results."""
    try:
        model = lk.load("m.likelier")
    except lk.LikelierError:
        return False
    answer = model.query()
    assert sum(answer.probabilities.values()) == pytest.approx(1)
    assert all(0 <= low <= high <= 1 for low, high in answer.interval().values())
    assert str(model)
    return True


def test_a_mutated_header_is_valid_or_rejected(record, iter_json_slots):
    header, _ = record
    assert check_valid_or_rejected()
    for parent, key in list(iter_json_slots(header["stack"])):
        original = parent[key]
        for parent[key] in HEADER_VALUES:
            check_valid_or_rejected()
        parent[key] = original


def test_a_non_finite_or_misshapen_array_is_rejected(record):
    _, arrays = record
    for name, original in list(arrays.items()):
        invalid_arrays = [original[None], np.full(original.shape, np.nan)]
        for arrays[name] in invalid_arrays[: 1 + bool(original.size)]:
            assert not check_valid_or_rejected(), name
        arrays[name] = original


@pytest.mark.parametrize("target", ["x", None, "unknown"])
def test_a_target_that_differs_from_the_stacks_is_rejected(record, target):
    record[0]["about"]["target"] = target
    with pytest.raises(lk.FileError, match="two different targets"):
        lk.load("m.likelier")

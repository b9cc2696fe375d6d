"""A model file with invalid metadata gives either a working model or a LikelierError."""

import contextlib
import json
import os
import random
from collections import Counter

import numpy as np
import pytest

import likelier as lk
from likelier.formats.container import read_container, write_container

pytestmark = pytest.mark.filterwarnings("ignore::likelier.LikelierWarning")

DATASET = {
    "flu": ["yes", "no", "no", "yes"] * 5,
    "cough": ["Dry", "dry", "wet", "-"] * 5,
    "fever": [36.1 + index / 7 for index in range(20)],
    "id": [f"case {index}" for index in range(20)],
    "n": [1, 2] * 10,
}
FUZZ_VALUES = [
    *(None, True, -1, 0, 10**400, 0.5, np.nan, np.inf, "", "flu", "fever", "ensemble", "\ud800"),
    *([], [0], [[None]], ["yes", "no"], {}, {"flu": "x"}, {"": [{}]}, {"": 10**400}),
]
OPERATIONS = [
    lambda model: model.query(given={"cough": "wet"}).probabilities,
    lambda model: model.query("flu", {"id": "case 1"}),
    lambda model: model.predict(DATASET).probabilities,
    lambda model: model.update(DATASET)._repr_html_(),
]


def load_and_exercise(path):
    """Return "rejected" or "loaded". Any exception other than a LikelierError propagates."""
    try:
        model = lk.load(path)
    except lk.LikelierError:
        return "rejected"
    model._repr_html_()
    json.dumps(model.metadata.to_json())
    for operation in OPERATIONS:
        with contextlib.suppress(lk.LikelierError):
            operation(model)
    return "loaded"


@pytest.fixture(params=["tan", "ensemble"])
def saved_model(request, tmp_path):
    model = lk.fit(DATASET, "flu", structure=request.param, weights="n", missing=["-"])
    model.save(path := tmp_path / "model.likelier")
    return model, path


def test_unmodified_metadata_loads_and_predicts_as_before(saved_model):
    model, path = saved_model
    write_container(path, *read_container(path))
    loaded = lk.load(path)
    assert loaded.metadata.to_json() == model.metadata.to_json()
    expected = model.predict(DATASET).probabilities
    np.testing.assert_array_equal(loaded.predict(DATASET).probabilities, expected)


def test_modified_metadata_raises_only_likelier_errors(saved_model, iter_json_slots):
    _, path = saved_model
    header, arrays = read_container(path)
    outcomes, failures, rng = Counter(), {}, random.Random(0)
    for container, key in [(header, "kind"), (header, "about"), *iter_json_slots(header["about"])]:
        original = container[key]
        values = FUZZ_VALUES if os.environ.get("LIKELIER_FUZZ") else rng.sample(FUZZ_VALUES, 2)
        for container[key] in values:
            write_container(path, header, arrays)
            try:
                outcomes[load_and_exercise(path)] += 1
            except Exception as error:
                failures.setdefault(f"{key}: {error!r}"[:90], repr(container[key])[:20])
        container[key] = original
    assert failures == {}
    assert outcomes.keys() == {"loaded", "rejected"}

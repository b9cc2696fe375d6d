import json
import math
from typing import NamedTuple

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from likelier.core.messages import Message
from likelier.reporting.json_encoding import encode_json_value

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
values = st.recursive(
    scalars | st.floats().map(np.float64) | st.lists(st.floats()).map(np.array),
    lambda items: st.lists(items).map(tuple) | st.dictionaries(scalars, items),
    max_leaves=10,
)


class Interval(NamedTuple):
    low: float
    high: float


@given(values)
def test_any_value_round_trips_through_strict_json(value):
    encoded = encode_json_value(value)
    assert json.loads(json.dumps(encoded, allow_nan=False)) == encoded


def test_keys_become_label_text_and_non_finite_numbers_null():
    value = {True: Interval(np.float32(0.5), math.inf), 2.0: np.array([[1.0, np.nan]])}
    assert encode_json_value(value) == {"true": {"low": 0.5, "high": None}, "2": [[1.0, None]]}


def test_a_message_becomes_a_plain_string():
    assert type(encode_json_value([Message(t"Set {'seed':ref}.")])[0]) is str

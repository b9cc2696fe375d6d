import pickle

import numpy as np
import pytest

import likelier as lk
from likelier.core.labels import LabelDict, LabelIndex, format_labels, suggest_labels


@pytest.mark.parametrize(
    ("labels", "label", "index"),
    [
        (["3", "1"], 1, 1),
        ([3, 1], "1.0", 1),
        ([3, 1], np.int64(3), 0),
        ([False, True], "TRUE", 1),
        (["true", "false"], True, 0),
        (["x", "\u00e9"], "e\u0301", 1),
        (["New York"], " new  york", 0),
        (["a", "A"], "A", 1),
        (["ab", "AB"], "Ab", None),
        (["007", "7"], 7, 1),
        (["007"], 7, None),
        (["a", "b"], 0, None),
        (["a"], ["a"], None),
    ],
)
def test_a_label_matches_by_meaning_and_only_if_that_is_unique(labels, label, index):
    assert LabelIndex(labels).find_index(label) == index


def test_indexing_get_and_membership_match_labels_alike():
    probabilities = LabelDict({True: 0.9, False: 0.1})
    assert (probabilities["true"], probabilities.get("true"), "true" in probabilities) == (
        0.9,
        0.9,
        True,
    )
    assert (probabilities.get("maybe", 0), "maybe" in probabilities) == (0, False)
    with pytest.raises(KeyError) as caught:
        probabilities["ture"]
    assert isinstance(caught.value, lk.QuestionError)
    assert str(pickle.loads(pickle.dumps(caught.value))).startswith("There is no entry 'ture'. Did")


def test_messages_stay_short():
    assert format_labels(range(100)).endswith("'11' and 88 more")
    assert suggest_labels("zzz", ["a", "b"]) == "The choices are 'a', 'b'."

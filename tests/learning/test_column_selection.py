"""Integers as ordered values or as codes, and informative missing values."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

import likelier as lk
from likelier.core.schema import Schema, Variable
from likelier.formats.network_codec import decode_schema, encode_schema
from likelier.learning.column_selection import compute_log_e_value
from likelier.sklearn import BayesClassifier
from likelier.tables import local_dataset

DOSES = (10, 20, 30, 40, 50)
both_structures = pytest.mark.parametrize("structure", ["auto", "ensemble"])


def generate_doses():
    doses = np.repeat(DOSES, 200)
    return {"dose": doses, "toxic": np.random.default_rng(0).random(1000) < (doses / 55) ** 3}


def generate_codes(code_count, rows_per_code=50):
    """Return rows, sorted by code, whose integer `code` determines `y` and has no order."""
    rng = np.random.default_rng(0)
    codes = np.sort(rng.choice(np.arange(10_000, 100_000, 2), code_count, replace=False))
    labels = rng.integers(2, size=code_count) if code_count > 20 else np.arange(code_count) % 2
    return pd.DataFrame({"code": codes.repeat(rows_per_code), "y": labels.repeat(rows_per_code)})


def generate_loans(row_count=2000):
    """Return rows in which a missing `income` or `job` predicts `bad`, and a missing `age` not."""
    rng = np.random.default_rng(0)
    bad = rng.random(row_count) < 0.3
    columns = {
        "income": (rng.normal(-0.5 * bad), np.where(bad, 0.25, 0.08)),
        "job": (rng.choice(["clerk", "cook"], row_count), np.where(bad, 0.05, 0.2)),
        "age": (rng.normal(40 - 3 * bad, 10), 0.1),
    }
    masked = {
        name: pd.Series(values).mask(rng.random(row_count) < missing_rate)
        for name, (values, missing_rate) in columns.items()
    }
    return pd.DataFrame({**masked, "bad": bad})


def get_variable(model, name):
    return model.schema[model.schema.get_index(name)]


def list_blank_columns(model):
    return [variable.name for variable in model.schema if variable.blank_state]


@both_structures
def test_unseen_dose_is_interpolated_between_its_neighbors(structure, tmp_path):
    lk.fit(generate_doses(), "toxic", structure=structure).save(tmp_path / "m.likelier")
    model, doses = lk.load(tmp_path / "m.likelier"), [0, 10, 40, 42.5, 45, "45", 50, 60]
    answers = [model.query(given={"dose": dose})[True] for dose in doses]
    lowest, low, high = answers[1], answers[2], answers[6]
    middle = (low + high) / 2
    assert low + 0.2 < high
    expected = [lowest, lowest, low, (low + middle) / 2, middle, middle, high, high]
    assert answers == pytest.approx(expected)
    for copy_count in (1, 10):  # Small batches are encoded by another path.
        predicted = model.predict({"dose": doses * copy_count})[True]
        assert predicted == pytest.approx(answers * copy_count)
    assert model.states("dose") == DOSES
    assert "5 ordered states" in str(model.summary())
    with pytest.raises(lk.QuestionError, match="no state 'high'"):
        model.query(given={"dose": "high"})


def test_intervals_and_estimates_of_unseen_dose_are_interpolated():
    model = lk.fit(generate_doses(), "toxic")
    low, middle, high = (model.query(given={"dose": x}).interval(0.9)[True] for x in (40, 45, 50))
    assert middle == pytest.approx(np.add(low, high) / 2)
    assert np.ravel(model.predict({"dose": [45]}).interval(0.9))[1::2] == pytest.approx(middle)
    # With every other variable observed, likelihood weighting is exact.
    estimate = model.query(given={"dose": 45}, samples=1000)[True]
    assert estimate == pytest.approx(model.query(given={"dose": 45})[True])


def test_update_adds_a_state_that_follows_its_neighbors_until_it_has_rows():
    model = lk.fit(generate_doses(), "toxic")
    sparse = model.update({"dose": [60], "toxic": [False]})
    assert sparse.states("dose") == (*DOSES, 60)
    highest, added = sparse.predict({"dose": [50, 60]})[True]
    assert added == pytest.approx(highest, abs=1 / 30)  # Its one row has the weight 1 / 30.
    assert added == pytest.approx(sparse.query(given={"dose": 60})[True])
    dense = sparse.update({"dose": [60] * 199, "toxic": [True] * 199})
    highest, middle, added = dense.predict({"dose": [50, 55, 60]})[True]
    assert added > 0.95
    assert middle == pytest.approx((highest + added) / 2)


@pytest.mark.parametrize(
    "options", [{"categorical": "dose"}, {"states": {"dose": DOSES}}, {"structure": "naive"}]
)
def test_unseen_dose_is_an_error_under_other_readings(options):
    with pytest.raises(lk.QuestionError, match="no state '45'"):
        lk.fit(generate_doses(), "toxic", **options).query(given={"dose": 45})


def test_indicator_takes_no_other_number():
    with pytest.raises(lk.QuestionError, match="no state '2'"):
        lk.fit({"flag": [0, 1] * 20, "y": [0, 1] * 20}, "y").query(given={"flag": 2})


@both_structures
@pytest.mark.parametrize("code_count", [6, 16, 200])
def test_integers_without_order_are_codes(structure, code_count, tmp_path):
    rows = generate_codes(code_count)
    lk.fit(rows, "y", structure=structure).save(tmp_path / "m.likelier")
    model, unseen = lk.load(tmp_path / "m.likelier"), int(rows["code"][0]) + 1
    assert (model.predict(rows).best == rows["y"]).all()
    assert f"{code_count} codes" in str(model.summary())
    with pytest.warns(lk.LikelierWarning, match=f"no code {unseen}"):
        assert model.query(given={"code": unseen})[1] == model.query()[1]
    with pytest.warns(lk.LikelierWarning, match="not seen in training"):
        assert model.predict({"code": [unseen]})[1] == pytest.approx([model.query()[1]])


def test_codes_may_determine_as_many_classes():
    rows = generate_codes(100)
    rows["y"] = np.random.default_rng(0).permutation(100).repeat(50).astype(str) + "a"
    assert (lk.fit(rows, "y").predict(rows).best == rows["y"]).all()


def test_update_adds_a_code():
    model = lk.fit(generate_codes(200), "y").update({"code": [7] * 20, "y": [1] * 20})
    assert model.query(given={"code": 7})[1] > 0.9


@pytest.mark.parametrize("options", [{"numeric": "CODE"}, {"bins": {"code": 4}}])
def test_options_overrule_codes(options):
    assert not get_variable(lk.fit(generate_codes(200), "y", **options), "code").is_categorical


@pytest.mark.parametrize("value_count", [5, 10, 80])
@pytest.mark.parametrize("row_count", [300, 20_000])
def test_trends_thresholds_and_noise_are_not_codes(value_count, row_count):
    rng = np.random.default_rng(0)
    values = rng.integers(value_count, size=row_count)
    x, noise = values / (value_count - 1), rng.geometric(0.6, row_count)
    for probabilities in (x, x > 0.37, (2 * x - 1) ** 2, 0.5):
        rows = {"x": values, "noise": noise, "y": rng.random(row_count) < probabilities}
        assert not any(variable.coded for variable in lk.fit(rows, "y").schema)


def test_duplicated_rows_do_not_turn_a_measurement_into_codes():
    rng = np.random.default_rng(0)
    columns = {"age": rng.integers(20, 80, 300), "visits": rng.integers(8, size=300)}
    rows = pd.DataFrame({**columns, "x": rng.random(300), "y": rng.integers(2, size=300)})
    for model in (
        lk.fit(rows.sample(3000, replace=True, random_state=0), "y"),
        lk.fit(rows.assign(n=rng.integers(1, 100, 300)), "y", weights="n"),
    ):
        assert not any(variable.coded for variable in model.schema)


def test_codes_outside_the_sample_are_states(monkeypatch):
    monkeypatch.setattr(local_dataset, "SAMPLE_ROWS", 1000)
    rows = generate_codes(100)
    rare = pd.DataFrame({"code": range(20), "y": 1})
    assert len(lk.fit(iter([rows, rare]), "y").states("code")) == 120
    assert not get_variable(lk.fit(iter([rows, rare / [3, 1]]), "y"), "code").coded


def test_streamed_and_distributed_fits_equal_the_fit_in_memory():
    dask_dataframe = pytest.importorskip("dask.dataframe")
    rows = generate_loans()
    rows["code"] = 7 * (2 * np.random.default_rng(0).integers(30, size=len(rows)) + rows["bad"])
    expected = lk.fit(rows, "bad")
    assert get_variable(expected, "code").coded
    assert list_blank_columns(expected) == ["income", "job"]
    for source in (iter([rows[:700], rows[700:]]), dask_dataframe.from_pandas(rows, npartitions=3)):
        model = lk.fit(source, "bad")
        assert model.schema == expected.schema
        features = rows.drop(columns="code")
        assert model.predict(features)[True] == pytest.approx(expected.predict(features)[True])


@both_structures
def test_empty_cell_is_evidence_where_it_predicts_the_target(structure):
    rows = generate_loans()
    model, incomplete = lk.fit(rows, "bad", structure=structure), rows[rows["income"].isna()]
    assert list_blank_columns(model) == ["income", "job"]
    assert "or (blank)" in str(model.summary())
    frequency = pytest.approx(incomplete["bad"].mean(), abs=2 * 0.5 / math.sqrt(len(incomplete)))
    assert model.predict(incomplete)[True].mean() == frequency
    assert model.query(given={"income": "(blank)"})[True] == frequency


@both_structures
@pytest.mark.parametrize("blank_state", [None, True])
@pytest.mark.parametrize(("name", "value"), [("income", 0.5), ("job", "cook")])
def test_omitted_value_is_unknown_in_any_batch(structure, blank_state, name, value):
    model = lk.fit(generate_loans(), "bad", structure=structure, blank_state=blank_state)
    unknown = model.query(given={"age": 40})[True]
    blank = model.query(given={"age": 40, name: "(blank)"})[True]
    assert abs(blank - unknown) > 0.1
    assert model.query(given={"age": 40, name: None})[True] == unknown
    assert model.predict({"age": [40]})[True] == pytest.approx([unknown])
    records = [{"age": 40}, {"age": 40, name: None}, {"age": 40, name: value}]
    assert model.predict(records)[True][:2] == pytest.approx([unknown, blank])


def test_omitted_keys_are_not_counted_as_blank():
    rows = generate_loans()
    records = [
        {name: value for name, value in record.items() if name == "income" or pd.notna(value)}
        for record in rows.to_dict("records")
    ]
    model = lk.fit([*records, *[{"bad": False}] * 2000], "bad")
    assert list_blank_columns(model) == ["income"]

    def count_blanks(fitted):
        return fitted.stack.members[-1].cpds[0].counts[..., -1].sum()

    assert count_blanks(model) == pytest.approx(rows["income"].isna().sum())
    for update in ([{"bad": True}] * 50, [{"bad": True}] * 50 + [{"bad": True, "income": 0}]):
        assert count_blanks(model.update(update)) == pytest.approx(count_blanks(model))
    updated = model.update([{"bad": True, "income": None}])
    assert count_blanks(updated) == pytest.approx(count_blanks(model) + 1)


def test_blank_is_no_evidence_where_it_is_not_a_state():
    model = lk.fit(generate_loans(), "bad")
    assert model.query(given={"age": "(blank)"})[True] == model.query()[True]


def test_likelihood_may_omit_the_blank_state():
    model = lk.fit(generate_loans(), "bad")
    expected = model.query(given={"job": {"clerk": 1, "cook": 0.5, "(blank)": 0}})[True]
    assert model.query(given={"job": {"clerk": 1, "cook": 0.5}})[True] == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"blank_state": False}, []),
        ({"blank_state": ["age"]}, ["age"]),
        ({"structure": "naive"}, []),
        ({"leaves": "normal"}, ["job"]),
        ({"prior": lk.Belief("job", {"cook": 0.5}, worth=10)}, ["income"]),
    ],
)
def test_options_overrule_blank_states(options, expected):
    assert list_blank_columns(lk.fit(generate_loans(), "bad", **options)) == expected


@pytest.mark.parametrize(
    ("blank_state", "expected"), [(None, ["income", "job"]), (False, []), ([2], ["age"])]
)
def test_classifier_takes_blank_state(blank_state, expected):
    rows = generate_loans()
    classifier = BayesClassifier(blank_state=blank_state).fit(rows.drop(columns="bad"), rows["bad"])
    assert list_blank_columns(classifier.model_) == expected


def test_many_columns_that_are_missing_at_random_get_no_blank_state():
    rng = np.random.default_rng(0)
    columns = {f"x{i}": rng.choice(["a", "b", None], 200) for i in range(100)}
    assert not list_blank_columns(lk.fit({**columns, "y": rng.integers(3, size=200)}, "y"))


@pytest.mark.parametrize("totals", [(6, 6), (20, 3), (5, 4, 3)])
@pytest.mark.parametrize("blank_count", [1, 3, 9])
def test_e_value_has_expectation_at_most_one_under_independence(totals, blank_count):
    expectation = 0.0
    for counts in itertools.product(*(range(total + 1) for total in totals)):
        if sum(counts) == blank_count:
            ways = math.prod(map(math.comb, totals, counts, strict=True))
            e_value = math.exp(compute_log_e_value(np.array([counts, np.subtract(totals, counts)])))
            expectation += e_value * ways / math.comb(sum(totals), blank_count)
    if min(blank_count, sum(totals) - blank_count) <= min(totals):  # No alternative is infeasible.
        assert expectation == pytest.approx(1)
    assert 0 < expectation < 1 + 1e-9


@pytest.mark.parametrize(
    "fields",
    [
        {"knots": -1},
        {"knots": 6},
        {"knots": 2.0},
        {"coded": 1},
        {"states": list("abcde")},
        {"states": [1, 2, 3, 4, 10**400]},
    ],
)
def test_invalid_knots_or_codes_in_a_model_file_are_rejected(fields):
    (record,) = encode_schema(Schema((Variable("dose", DOSES, ordered=True, knot_count=5),)))
    with pytest.raises(ValueError, match="invalid knots or codes"):
        decode_schema([record | fields])

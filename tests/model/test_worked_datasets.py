"""Models fitted to small datasets, against closed-form values."""

import pytest
from scipy import stats

import likelier as lk

X_TO_Y = [("X", "Y")]
SIX_DECIMALS = 5e-7
# EM stops at a relative gain of 1e-14 on a small dataset. The objective is quadratic at its
# maximum, so the parameter error is of order 1e-7, times a factor for EM's linear convergence.
EM_TOLERANCE = 1e-5


def build_columns(names, rows):
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def test_missing_value_in_a_batch_is_summed_out(diagnosis_model):
    result = diagnosis_model.predict({"A": [1, 1, None], "B": [1, None, None]}, "D")
    assert result[1] == pytest.approx([1 / 2, 1 / 3, 1 / 10])


def test_em_distributes_a_row_with_a_missing_parent():
    rows = [("a", 1), ("a", 1), ("a", 0), ("b", 0), ("b", 0), ("b", 1), *[(None, 1)] * 3]
    model = lk.fit(build_columns("XY", rows), structure=X_TO_Y, estimator="mle")
    assert model.query("X")["a"] == pytest.approx(5 / 9, abs=EM_TOLERANCE)
    assert model.query("Y", {"X": "a"})[1] == pytest.approx(4 / 5, abs=EM_TOLERANCE)
    assert model.query("Y", {"X": "b"})[1] == pytest.approx(1 / 2, abs=EM_TOLERANCE)


def test_row_with_a_missing_child_counts_for_its_parent():
    rows = [("a", 0), ("a", 1), ("b", 0), ("b", 1)] * 2 + [("a", None)] * 8
    model = lk.fit(build_columns("XY", rows), structure=X_TO_Y, estimator="mle")
    assert model.query("X")["a"] == pytest.approx(3 / 4)


def test_unseen_state_in_a_batch_is_missing_and_warns_at_the_callers_line():
    rows = [("pos", "red", "S")] * 2 + [("pos", "blue", "L"), ("neg", "red", "S")]
    rows += [("neg", "blue", "L")] * 2
    model = lk.fit(
        build_columns(["class", "colour", "size"], rows), "class", structure="naive", prior=1
    )
    with pytest.warns(lk.LikelierWarning, match="'colour'.*1 row.*'green'") as caught:
        result = model.predict({"colour": ["green"], "size": ["S"]})
    assert result["pos"] == pytest.approx([3 / 5])
    assert result.unseen == {"colour": {"green": 1}}
    assert caught[0].filename == __file__


def test_declared_states_receive_prior_mass_and_are_undefined_under_mle():
    rows, states = {"X": list("aaa"), "Y": list("nny")}, {"X": list("ab"), "Y": list("nym")}
    model = lk.fit(rows, structure=X_TO_Y, states=states, prior=1)
    assert model.query("Y", {"X": "a"}).probabilities == pytest.approx(
        {"n": 1 / 2, "y": 1 / 3, "m": 1 / 6}
    )
    assert model.query("Y", {"X": "b"}).probabilities == pytest.approx(dict.fromkeys("nym", 1 / 3))
    for evidence in ({"given": {"X": "b"}}, {"do": {"X": "b"}}):
        with pytest.raises(lk.UndefinedError, match=r"X = b.*'bayes'"):
            model.query("Y", estimator="mle", **evidence)


@pytest.mark.parametrize("states", [(1, 2, 3), ("1", "2", "3")])
@pytest.mark.parametrize("one", [1, 1.0, "1"])
def test_integer_is_a_label_and_not_an_index(states, one):
    probabilities = {"a": (0.7, 0.2, 0.1), "b": (0.1, 0.2, 0.7)}
    cpt = {d: dict(zip(states, row, strict=True)) for d, row in probabilities.items()}
    model = lk.build_network({"D": {"a": 0.5, "b": 0.5}, "T": lk.given("D", cpt)})
    assert model.query("D", {"T": one})["a"] == pytest.approx(7 / 8)
    assert model.predict({"T": [one]}, "D")["a"] == pytest.approx([7 / 8])


@pytest.mark.parametrize("suffix", ["likelier", "bif", "xmlbif", "net", "xdsl"])
def test_labels_with_special_characters_round_trip(suffix, tmp_path):
    rows = {"n": [1, 2, 3, 3, 1], "s": ["(0, 5]", "<10", "é", "é", "<10"]}
    model = lk.fit(rows, structure=[("n", "s")])
    model.save(tmp_path / f"model.{suffix}")
    loaded = lk.load(tmp_path / f"model.{suffix}")
    assert loaded.states("s") == model.states("s")
    assert loaded.states("n") == ((1, 2, 3) if suffix == "likelier" else ("1", "2", "3"))
    for state in model.states("s"):
        assert loaded.query("n", {"s": state})[3] == pytest.approx(
            model.query("n", {"s": state})[3]
        )


def fit_gaussian_naive(**extra_columns):
    rows = {"class": [0, 0, 1, 1], "x": [1, 3, 5, 7], **extra_columns}
    leaves = {name: "normal" for name in ("x", "wide") if name in rows}
    return lk.fit(rows, "class", structure="naive", estimator="mle", leaves=leaves)


def test_normal_node_combines_with_a_categorical_feature():
    model = fit_gaussian_naive(flag=["yes", "no", "yes", "yes"])
    assert model.query(given={"x": 3, "flag": "yes"})[1] == pytest.approx(
        0.035337, abs=SIX_DECIMALS
    )
    assert fit_gaussian_naive().query(given={"x": 4})[1] == pytest.approx(1 / 2)


def test_variance_is_independent_of_other_columns_scale():
    model = fit_gaussian_naive(wide=[-1e6, 1e6, -1e6, 1e6])
    assert model.query(given={"x": 3, "wide": 0})[1] == pytest.approx(0.017986, abs=SIX_DECIMALS)


def test_one_row_per_class_suffices_for_a_normal_node_with_a_prior():
    leaves = {"x": lk.NormalInverseGamma(3, 1, 1, 1)}
    model = lk.fit({"class": [0, 1], "x": [1, 5]}, "class", structure="naive", leaves=leaves)
    assert model.query(given={"x": 2.9})[1] == pytest.approx(0.471493, abs=SIX_DECIMALS)


def test_update_adds_counts_rather_than_probabilities():
    model = lk.fit({"x": ["yes"] * 90 + ["no"] * 10}, "x", prior=1)
    assert model.update({"x": ["no", "no"]}).query()["yes"] == pytest.approx(91 / 104)


def test_belief_holds_in_configurations_without_data():
    belief = lk.Belief("fail", {"hot": {1: 0.9}, "cool": {1: 0.1}}, given="room", worth=10)
    rows, states = {"room": ["cool"] * 4, "fail": [1, 1, 0, 0]}, {"room": ["hot", "cool"]}
    model = lk.fit(rows, structure=[("room", "fail")], states=states, prior=belief)
    assert model.query("fail", {"room": "hot"})[1] == pytest.approx(0.9)
    assert model.query("fail", {"room": "cool"})[1] == pytest.approx(3 / 14)


def test_interval_equals_the_beta_quantiles():
    model = lk.fit({"x": [1] * 3 + [0] * 7}, "x", prior=1)
    posterior, draw_count = stats.beta(4, 8), 10_000
    expected = posterior.ppf([0.025, 0.975])
    standard_errors = (0.025 * 0.975 / draw_count) ** 0.5 / posterior.pdf(expected)
    bounds = model.query().interval(0.95, draws=draw_count)[1]
    assert (abs(bounds - expected) < 4 * standard_errors).all()


def test_negative_weight_raises():
    with pytest.raises(lk.LikelierError, match="-1"):
        lk.fit({"x": ["a", "b"], "n": [2, -1]}, weights="n")

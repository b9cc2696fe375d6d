"""Updating, saving, copying and sharing a model."""

import copy
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import likelier as lk

ARCS = [("disease", name) for name in ("fever", "cough", "ward", "age", "visits")]
ARCS += [("fever", "ward"), ("cough", "age"), ("cough", "visits")]
BINS = {"age": [40, 55], "visits": [2.5, 5.5]}
LEAVES = {"age": lk.NormalInverseGamma(50, 1, 2, 200), "visits": lk.GammaPoisson(2, 1)}
EVIDENCE = {"fever": True, "cough": "wet", "ward": 2, "age": 61.5, "visits": 4}


def slice_rows(columns, rows):
    return {name: column[rows] for name, column in columns.items()}


def compute_marginals(model):
    return {
        (name, state, str(given)): probability
        for given in ({}, EVIDENCE, {"age": 30})
        for name, answer in model.marginals(given).items()
        for state, probability in answer.items()
    }


@pytest.mark.parametrize("weights", [None, "n"])
@pytest.mark.parametrize("leaves", [None, LEAVES])
@pytest.mark.parametrize("estimator", ["bayes", "map"])
def test_updates_equal_a_refit_even_with_new_states(clinic_data, estimator, leaves, weights):
    clinic_data["cough"][70:75] = ["bark"] * 5
    clinic_data["disease"][75:] = ["cold"] * 5
    clinic_data["ward"][60] = 9
    if weights:
        clinic_data["n"] = [0.5, 1, 2, 3] * 20
    options = {"structure": ARCS, "bins": BINS, "leaves": leaves, "numeric": "visits", "prior": 1.5}
    options |= {"estimator": estimator, "weights": weights}
    first = lk.fit(slice_rows(clinic_data, slice(40)), **options)
    before = compute_marginals(first)
    updated = first.update(slice_rows(clinic_data, slice(40, 72))).update(
        slice_rows(clinic_data, slice(72, None))
    )
    assert compute_marginals(updated) == pytest.approx(
        compute_marginals(lk.fit(clinic_data, **options))
    )
    assert compute_marginals(first) == before
    assert "new: cold" in repr(updated)


@pytest.mark.parametrize("structure", ["auto", "tan", "kdb", "learn"])
def test_batched_updates_equal_one_update_under_the_default_prior(clinic_data, structure):
    first = lk.fit(slice_rows(clinic_data, slice(50)), "disease", structure=structure)
    batched = first.update(slice_rows(clinic_data, slice(65, None))).update(
        slice_rows(clinic_data, slice(50, 65))
    )
    assert compute_marginals(batched) == pytest.approx(
        compute_marginals(first.update(slice_rows(clinic_data, slice(50, None))))
    )
    assert batched.arcs == first.arcs
    assert batched.table("disease").counts.sum() == 80


def test_weight_equals_repeated_rows():
    weighted = lk.fit({"x": ["a", "b"], "n": [3, 1]}, "x", weights="n", prior=1)
    assert weighted.query()["a"] == pytest.approx(4 / 6)
    assert weighted.update({"x": ["b"]}).query()["a"] == pytest.approx(4 / 7)
    assert weighted.update({"x": ["b"], "k": [4]}, weights="k").query()["a"] == pytest.approx(
        4 / 10
    )
    with pytest.raises(lk.OptionError, match="no column 'kk'"):
        weighted.update({"x": ["b"], "k": [4]}, weights="kk")


@pytest.fixture(params=["auto", "leaves", "belief", "missing"])
def model(request, clinic_data):
    options = {
        "leaves": {"structure": ARCS, "leaves": LEAVES},
        "belief": {"prior": lk.Belief("disease", {"flu": 0.1}, worth=30), "estimator": "map"},
        "missing": {"structure": ARCS, "missing": "-"},
    }
    if request.param == "missing":
        clinic_data["disease"][:8] = ["-"] * 8
    return lk.fit(clinic_data, "disease", **options.get(request.param, {}))


def save_and_load(model, tmp_path):
    model.save(tmp_path / "model.likelier")
    return lk.load(tmp_path / "model.likelier")


@pytest.mark.parametrize(
    "copy_model",
    [save_and_load, lambda m, _: pickle.loads(pickle.dumps(m)), lambda m, _: copy.deepcopy(m)],
    ids=["saved", "pickled", "copy_model"],
)
def test_copy_has_equal_labels_posteriors_and_updates(model, clinic_data, copy_model, tmp_path):
    expected, bounds = compute_marginals(model), model.query(given=EVIDENCE).interval(draws=200)
    duplicate = copy_model(model, tmp_path)
    for name in model.variables:
        assert repr(duplicate.states(name)) == repr(model.states(name))
    assert (duplicate.target, duplicate.arcs, repr(duplicate)) == (
        model.target,
        model.arcs,
        repr(model),
    )
    assert compute_marginals(duplicate) == expected
    assert duplicate.query(given=EVIDENCE).interval(draws=200) == bounds
    assert compute_marginals(duplicate.update(clinic_data)) == compute_marginals(
        model.update(clinic_data)
    )


def test_results_survive_pickling(clinic_data):
    model = lk.fit(clinic_data, "disease", structure="naive")
    answer = model.query(given={"fever": True})
    results = [answer, answer.explain(), answer.compare(), answer.next_findings()]
    results += [
        answer.sensitivity(),
        model.marginals(),
        model.predict(clinic_data),
        model.table("age"),
    ]
    for result in [*results, model.most_probable(), model.query(samples=50)]:
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


@pytest.mark.parametrize("name", ["model.likelier", "model.bif"])
def test_failed_save_keeps_the_old_file_and_no_temporary_file(
    clinic_data, tmp_path, monkeypatch, name
):
    model, path = lk.fit(clinic_data, "disease", structure="naive"), tmp_path / name
    model.save(path)
    before = path.read_bytes()

    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(lk.FileError, match="No space left"):
        model.update(clinic_data).save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_failed_update_leaves_the_model_unchanged(clinic_data):
    model = lk.fit(clinic_data, "disease", structure=ARCS, leaves=LEAVES)
    before = compute_marginals(model)
    with pytest.raises(lk.TableError, match="not a count"):
        model.update(
            clinic_data | {"visits": [*clinic_data["visits"][1:], -2], "cough": ["new"] * 80}
        )
    assert compute_marginals(model) == before


def test_save_rejects_a_dataset_suffix(tmp_path):
    table = tmp_path / "rows.CSV"
    table.write_text("x\na\nb\n")
    with pytest.raises(lk.FileError, match=r"suffix \.likelier"):
        lk.fit(table).save(table)
    assert table.read_text() == "x\na\nb\n"


@pytest.mark.parametrize("name", ["graph.dot", "graph.GV"])
def test_graphviz_suffix_writes_the_graph(diagnosis_model, tmp_path, name):
    diagnosis_model.save(tmp_path / name)
    assert "digraph" in (tmp_path / name).read_text()


def test_threads_can_share_a_model_with_empty_caches(model, clinic_data):
    def run_queries(shared, seed):
        answer = shared.query(given={"age": 30 + seed, "ward": {1, 2}} if seed % 2 else EVIDENCE)
        return (
            answer.probabilities,
            answer.interval(draws=50, seed=seed % 3),
            answer.explain().to_dict(),
            compute_marginals(shared),
            shared.most_probable(given={"age": 30 + seed}).states,
            shared.sample(5, seed=seed)["cough"].tolist(),
            shared.predict(slice_rows(clinic_data, slice(seed, 60))).probabilities.tolist(),
        )

    uncached = pickle.loads(pickle.dumps(model))
    with ThreadPoolExecutor(8) as pool:
        concurrent = list(pool.map(run_queries, [uncached] * 16, range(16)))
    np.testing.assert_equal(concurrent, [run_queries(model, seed) for seed in range(16)])


def test_unclean_spreadsheet_gives_the_posterior_of_the_clean_data(examples, tmp_path):
    pandas = pytest.importorskip("pandas")
    clean = pandas.read_csv(examples / "heart.csv").head(120)
    clean.loc[::11, "cholesterol"] = None
    messy = clean.astype(object).assign(patient=[f"P{i:04}" for i in range(120)])
    messy.loc[::11, "cholesterol"] = "n/a"
    messy.loc[::13, "sex"] = clean["sex"][::13].str.upper() + " "
    messy.to_excel(tmp_path / "sheet.xlsx", index=False)
    belief = lk.Belief("disease", {"yes": 0.3}, worth=100)
    models = [lk.fit(rows, "disease", prior=belief) for rows in (clean, tmp_path / "sheet.xlsx")]
    expected, answer = (m.query(given={"age": 61, "sex": "Male"}) for m in models)
    assert answer.probabilities == pytest.approx(expected.probabilities)
    low, high = answer.interval()["yes"]
    assert low < answer["yes"] < high
    assert answer.next_findings().best == expected.next_findings().best
    assert all(text in repr(models[1]) for text in ("Left out patient", "11 n/a", "MALE"))


def test_many_columns_excluded_for_one_reason_share_a_note(examples):
    notes = lk.fit(examples / "heart.csv", "disease", columns="age").summary().notes
    (note,) = (note for note in notes if note.startswith("Left out"))
    assert "'sex', 'chest_pain'" in note

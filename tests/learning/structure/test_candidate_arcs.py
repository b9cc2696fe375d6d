from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import likelier as lk
from likelier.formats.container import read_container, write_container


def sample_rows(seed, row_count=400, effect=0.06):
    """P(y | x) is 0.5 ± `effect`, which is weak for so few rows. `z` mostly copies `x`."""
    rng = np.random.default_rng(seed)
    x, flips = rng.random((2, row_count)) < [[0.5], [0.1]]
    y = rng.random(row_count) < 0.5 + np.where(x, effect, -effect)
    return pd.DataFrame({"x": x, "y": y, "z": x ^ flips, "w": rng.choice([*"abc"], row_count)})


def list_candidates(model):
    names = model.variables
    return [(names[arc.parent], names[arc.child]) for arc in model.network.candidate_arcs]


def test_interval_covers_a_dependence_that_the_search_omits():
    counts, trial_count = np.zeros(2), 100
    for seed, effect in enumerate(np.linspace(0, 0.1, trial_count)):
        model = lk.fit(sample_rows(seed, effect=effect))
        conditional = lk.Model(replace(model.network, candidate_arcs=()))
        for index, variant in enumerate((model, conditional)):
            low, high = variant.predict({"x": [True]}, "y").interval(0.9)[:, 0, 1]
            counts[index] += low <= 0.5 + effect <= high
    minimum = 0.9 - 3 * (0.9 * 0.1 / trial_count) ** 0.5
    assert counts[0] / trial_count > minimum > counts[1] / trial_count


@pytest.mark.parametrize("target", ["y", "w"])
def test_single_and_batch_intervals_agree(target):
    model = lk.fit(sample_rows(1))
    batch = model.predict({"x": [True]}, target).interval(0.9)[:, 0]
    draws = model.query(target, {"x": True}).draws(10_000)
    # Four standard errors of a tail's mass, plus as much for the approximation.
    expected = pytest.approx(0.05, abs=8 * (0.05 * 0.95 / len(draws)) ** 0.5)
    assert (draws < batch[0]).mean(axis=0) == expected
    assert (draws > batch[1]).mean(axis=0) == expected


def test_candidates_respect_constraints_and_ignore_the_order_of_columns():
    rows, options = sample_rows(0), {"tiers": [["y"], ["x", "z", "w"]], "forbid": [("y", "w")]}
    candidates = list_candidates(lk.fit(rows, **options))
    assert ("y", "w") not in candidates
    assert candidates
    assert "y" not in {child for _, child in candidates}
    assert list_candidates(lk.fit(rows[["w", "z", "y", "x"]], **options)) == candidates


def test_candidates_survive_save_load_and_an_update_with_a_new_state(tmp_path):
    model, path = lk.fit(sample_rows(0)), tmp_path / "model.likelier"
    model.save(path)
    loaded = lk.load(path)
    assert loaded.query("y", {"x": True}).interval() == model.query("y", {"x": True}).interval()
    updated = loaded.update(sample_rows(1, 50).assign(w="new"))
    assert list_candidates(updated) == list_candidates(model) != []
    for arc in updated.network.candidate_arcs:
        assert (arc.counts.sum(axis=-2) == updated.network.cpds[arc.child].counts).all()


@pytest.mark.parametrize("arc", [[0, 0], [0, 4], [-1, 0], [True, 0], [0], [3, 1]])
def test_invalid_candidate_in_a_file_is_rejected(tmp_path, arc):
    lk.fit(sample_rows(0)).save(path := tmp_path / "model.likelier")
    header, arrays = read_container(path)
    arrays = {**arrays, "candidate_arcs.0": np.ones((2, 2))}
    write_container(path, {**header, "candidate_arcs": [arc]}, arrays)
    with pytest.raises(lk.FileError):
        lk.load(path)

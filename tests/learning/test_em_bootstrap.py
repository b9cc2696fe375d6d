from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import likelier as lk
from likelier.formats.container import read_container, write_container
from likelier.learning import em_bootstrap

ARCS = [("group", name) for name in "abcd"]
MINORITY_PROBABILITY = 0.35


def sample_rows(seed, row_count=2000):
    """Each of four columns equals `group` with probability 0.72."""
    rng = np.random.default_rng(seed)
    group = rng.random(row_count) < MINORITY_PROBABILITY
    columns = {name: group ^ (rng.random(row_count) < 0.28) for name in "abcd"}
    return pd.DataFrame({"group": group, **columns})


def fit_latent(seed):
    rows = sample_rows(seed).drop(columns="group")
    return lk.fit(rows, structure=ARCS, hidden={"group": 2}, restarts=1)


def compute_minority_interval(model):
    prediction = model.predict({"a": [None], "b": [None]}, "group")
    return prediction.interval(0.9)[:, 0, prediction.probabilities[0].argmin()]


def test_interval_of_a_latent_variable_covers():
    counts, trial_count = np.zeros(2), 20
    for model in map(fit_latent, range(trial_count)):
        for index, variant in enumerate((model, lk.Model(replace(model.network, replicates=())))):
            low, high = compute_minority_interval(variant)
            counts[index] += low <= MINORITY_PROBABILITY <= high
    minimum = 0.9 - 3 * (0.9 * 0.1 / trial_count) ** 0.5
    assert counts[0] / trial_count > minimum > counts[1] / trial_count


def test_single_and_batch_intervals_agree():
    model = fit_latent(0)
    low, high = model.predict({"a": [True]}, "group").interval(0.9)[:, 0, 0]
    draws = model.query("group", {"a": True}).draws(10_000)[:, 0]
    # Four standard errors of a tail's mass, plus as much for the approximation.
    tolerance = 8 * (0.05 * 0.95 / len(draws)) ** 0.5
    assert [np.mean(draws < low), np.mean(draws > high)] == pytest.approx([0.05] * 2, abs=tolerance)


@pytest.mark.parametrize("max_rows", [2000, 12], ids=["all_rows", "subsample"])
def test_replicates_of_an_identified_cpt_follow_its_beta_posterior(monkeypatch, max_rows):
    monkeypatch.setattr(em_bootstrap, "_REPLICATE_COUNT", 100)
    monkeypatch.setattr(em_bootstrap, "_MAX_ROWS", max_rows)
    rows = sample_rows(0, 400).astype(object)
    rows.loc[100:, "group"], rows["e"] = None, [True] * 30 + [False] * 70 + [None] * 300
    model = lk.fit(rows, structure=ARCS, prior=1)
    draws = [other.cpts[model.schema.get_index("e")][1] for other in model.network.replicates]
    assert stats.kstest(draws, stats.beta(31, 71).cdf).pvalue > 1e-4


def test_only_a_mostly_missing_parent_needs_replicates():
    rows = sample_rows(0, 100).astype(object)
    rows.loc[:9, "group"] = rows.loc[:89, "a"] = None
    model = lk.fit(rows, structure=ARCS)
    assert model.convergence is not None
    assert not model.network.replicates
    assert not model.update(rows[:10]).network.replicates
    assert model.update(rows.assign(group=None)).network.replicates


def test_replicates_survive_save_load_and_update(tmp_path):
    model = fit_latent(0)
    model.save(path := tmp_path / "model.likelier")
    loaded = lk.load(path)
    assert loaded.query("group").interval() == model.query("group").interval()
    rows = sample_rows(1, 100).drop(columns="group").astype(object)
    rows.loc[0, "a"] = "new"
    updated = loaded.update(rows)
    # A twentieth more rows cannot change the width by a tenth.
    expected = np.ptp(compute_minority_interval(model))
    assert np.ptp(compute_minority_interval(updated)) == pytest.approx(expected, rel=0.1)


def test_replicates_have_their_own_normal_nodes_and_ignore_the_thread_count(monkeypatch):
    rng, intervals = np.random.default_rng(0), []
    rows = {name: rng.normal(np.repeat([0, 2], 100)) for name in "ab"}
    for thread_count in "12":
        monkeypatch.setenv("LIKELIER_THREADS", thread_count)
        model = lk.fit(rows, structure=ARCS[:2], hidden={"group": 2}, leaves="normal", restarts=1)
        intervals.append(model.query("group", {"a": 1.0}).interval())
    assert intervals[0] == intervals[1]
    means = {other.cpds[0].moments.mean[0] for other in model.network.replicates}
    assert len(means) == len(model.network.replicates) > 1


def test_replicate_with_another_graph_is_rejected(tmp_path):
    fit_latent(0).save(path := tmp_path / "model.likelier")
    header, arrays = read_container(path)
    header["replicates"][0][0]["parents"] = [1]
    write_container(path, header, arrays)
    with pytest.raises(lk.FileError, match="replicate"):
        lk.load(path)

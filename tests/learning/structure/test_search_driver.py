import math
import os
import subprocess
import sys
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import likelier as lk
from likelier.core import diagnostics
from likelier.kernels.structure.local_scores import SCORES, score_table

MAX_LOG_BAYES_FACTOR = math.log(20)
"""Beyond eight variables the search is heuristic. It may lose by less than strong evidence."""


def build_family_scorer(frame, name):
    states = {column: pd.factorize(frame[column])[0] for column in frame}
    arc_penalty = math.log(len(states)) * (name == "qnml")

    @cache
    def score_family(child, parents):
        columns = tuple(states[member] for member in (*parents, child))
        counts = np.zeros([column.max() + 1 for column in columns])
        np.add.at(counts, columns, 1)
        fit = score_table(counts.ravel(), counts.shape[-1], SCORES.index(name), False)
        return fit - arc_penalty * len(parents)

    return score_family


def compute_optimal_score(variables, score):
    """Every DAG has a sink, which may take any of the others as parents."""

    @cache
    def solve_subset(subset):
        def score_with_sink(sink):
            rest = tuple(other for other in subset if other != sink)
            parent_sets = (
                parents for size in range(len(subset)) for parents in combinations(rest, size)
            )
            return solve_subset(rest) + max(score(sink, parents) for parents in parent_sets)

        return max(map(score_with_sink, subset), default=0.0)

    return solve_subset(tuple(variables))


def score_model(model, score):
    return sum(score(name, tuple(model.table(name).parents)) for name in model.variables)


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("seed", range(8))
def test_a_small_problem_is_solved_optimally(build_correlated_frame, name, seed):
    frame = build_correlated_frame(6, 1000, seed)
    score = build_family_scorer(frame, name)
    assert score_model(lk.fit(frame, score=name), score) == pytest.approx(
        compute_optimal_score(frame, score)
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_best_graph_within_the_constraints_is_found(build_correlated_frame, seed):
    frame = build_correlated_frame(6, 1000, seed)
    score = build_family_scorer(frame, "qnml")

    def score_constrained(child, parents):
        violations = {"x0": "x1" not in parents, "x2": "x3" in parents, "x4": "x5" in parents}
        return -math.inf if violations.get(child) or len(parents) > 2 else score(child, parents)

    options = {"require": [("x1", "x0")], "forbid": [("x3", "x2")], "tiers": [["x4"], ["x5"]]}
    model = lk.fit(frame, max_parents=2, **options)
    assert score_model(model, score_constrained) == pytest.approx(
        compute_optimal_score(frame, score_constrained)
    )


@pytest.mark.parametrize("name", SCORES)
def test_the_true_equivalence_class_is_found(sprinkler_frame, true_arcs, name):
    model = lk.fit(sprinkler_frame, score=name)
    assert model.distance(true_arcs) == 0
    assert model.equivalence_class().undirected == [("season", "rain")]


@pytest.mark.parametrize("name", ["child", "alarm"])
def test_the_learned_graph_scores_at_least_as_well_as_the_true_one(corpus, name):
    truth = lk.load(corpus / "networks" / f"{name}.bif.gz")
    frame = truth.sample(20_000).to_pandas()
    score = build_family_scorer(frame, "qnml")
    assert score_model(lk.fit(frame), score) >= score_model(truth, score) - MAX_LOG_BAYES_FACTOR


def test_constant_and_independent_columns_stay_as_isolated_nodes(sprinkler_frame):
    model = lk.fit(sprinkler_frame.assign(site="north"))
    assert list(model.variables) == [*sprinkler_frame, "site"]
    assert not {"coin", "site"} & {name for arc in model.arcs for name in arc}
    assert model.query("site")["north"] == 1


@pytest.mark.parametrize("data", [{"a": ["x", "y"]}, {"a": ["x"], "b": ["y"]}])
def test_one_row_or_one_column_gives_no_arcs(data):
    assert lk.fit(data).arcs == []


@pytest.mark.parametrize(
    ("column_count", "row_count", "state_count"), [(10, 5000, 200), (10, 1000, 50), (200, 300, 5)]
)
def test_independent_columns_get_no_arcs(column_count, row_count, state_count):
    states = np.random.default_rng(0).integers(state_count, size=(row_count, column_count))
    assert lk.fit("s" + pd.DataFrame(states).add_prefix("x").astype(str)).arcs == []


def test_columns_of_hundreds_of_states_are_joined():
    town = np.random.default_rng(0).integers(300, size=5000)
    frame = "s" + pd.DataFrame({"town": town, "county": town // 3}).astype(str)
    assert lk.fit(frame).distance([("town", "county")]) == 0


@pytest.mark.parametrize("missing_rate", [0, 0.1])
def test_the_graph_is_invariant_to_row_and_column_order(build_correlated_frame, missing_rate):
    frame, rng = build_correlated_frame(12, 500), np.random.default_rng(0)
    frame = frame.assign(duplicate=frame.x0).mask(rng.random((500, 13)) < missing_rate)
    arcs = set(lk.fit(frame).arcs)
    for _ in range(3):
        shuffled = frame.iloc[rng.permutation(500), rng.permutation(13)]
        assert set(lk.fit(shuffled).arcs) == arcs


def test_the_graph_is_invariant_to_the_hash_seed(examples):
    path = examples / "heart.csv"
    program = "import sys, likelier; print(likelier.fit(sys.argv[1]).arcs)"
    expected = f"{lk.fit(path).arcs}\n"
    for seed in "12":
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        command = [sys.executable, "-c", program, path]
        assert subprocess.check_output(command, env=environment, text=True) == expected


@pytest.mark.parametrize("missing_rate", [0, 0.1])
def test_weights_equal_repeated_rows(build_correlated_frame, missing_rate):
    frame, rng = build_correlated_frame(8, 300), np.random.default_rng(0)
    frame, repeats = frame.mask(rng.random(frame.shape) < missing_rate), rng.integers(6, size=300)
    weighted = lk.fit(frame.assign(repeats=repeats), weights="repeats")
    assert weighted.arcs == lk.fit(frame.loc[frame.index.repeat(repeats)]).arcs != []


def test_weights_may_be_fractions_or_huge(sprinkler_frame, true_arcs):
    counts = sprinkler_frame.value_counts().reset_index()
    halved = lk.fit(counts.assign(count=counts["count"] * 0.51), weights="count")
    assert halved.distance(true_arcs) == 0
    huge = lk.fit(counts.assign(count=counts["count"] * 1e15), weights="count")
    assert len(huge.arcs) > len(true_arcs)


def test_progress_increases_to_completion(sprinkler_frame):
    reports = []
    with diagnostics.use_progress_callback(lambda *report: reports.append(report)):
        lk.fit(sprinkler_frame)
    fractions = [
        completed / steps for task, completed, steps in reports if task == "Learning the graph"
    ]
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_a_parity_relation_is_found_among_few_columns():
    bits = np.random.default_rng(0).integers(2, size=(500, 4))
    frame = pd.DataFrame(bits, columns=list("abcd")).assign(parity=bits[:, :3].sum(axis=1) % 2)
    arcs = lk.fit(frame).arcs
    assert len(arcs) == 3
    assert {name for arc in arcs for name in arc} == {"a", "b", "c", "parity"}


def test_a_wider_problem_is_solved_nearly_optimally(build_correlated_frame):
    frame = build_correlated_frame(10, 500)
    score = build_family_scorer(frame, "qnml")
    capped = cache(lambda child, parents: score(child, parents) if len(parents) < 4 else -math.inf)
    assert (
        score_model(lk.fit(frame), score)
        > compute_optimal_score(frame, capped) - MAX_LOG_BAYES_FACTOR
    )

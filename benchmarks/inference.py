"""Exact inference compared with pyAgrum's: python -m benchmarks.inference [SECTION...]

Evidence comes from rows sampled from each network, so its probability is positive. Every exact
engine of pyAgrum is timed, both created for each query and reused, and the fastest is reported.
"""

import math
import multiprocessing
import os
import resource
from functools import partial
from typing import NamedTuple

import numpy as np
import pyagrum

import likelier as lk
from benchmarks.harness import (
    NOT_MEASURED,
    compute_geometric_mean,
    create_parser,
    find_network_file,
    measure_time,
    print_table,
)

TUNING_NETWORKS = (
    *("asia", "child", "insurance", "alarm", "hepar2", "win95pts", "andes", "pathfinder"),
    *("barley", "munin1", "link", "munin"),
)
HELD_OUT_NETWORKS = (
    *("sachs", "water", "mildew", "hailfinder", "pigs", "diabetes", "munin2", "munin3", "munin4"),
)
PEER_ENGINES = (pyagrum.LazyPropagation, pyagrum.VariableElimination, pyagrum.ShaferShenoyInference)
PEER_TIMEOUT_SECONDS = 40
PEER_MEMORY_LIMIT = 12 * 1024**3


class Query(NamedTuple):
    target: str
    evidence: dict | None
    """{variable: state}, for likelier."""
    evidence_indices: dict
    """{variable: state index}, for pyAgrum."""


class Measurement(NamedTuple):
    """likelier's result, and the queries with which pyAgrum must reproduce it."""

    seconds_per_query: float
    probabilities: list
    queries: list
    marginal_names: list | None = None
    """The variables whose marginals each query computes, in place of its target's."""


class PeerResult(NamedTuple):
    seconds: float
    probabilities: np.ndarray | None
    engine_name: str


def convert_to_pyagrum(model):
    """Copy the CPTs to pyAgrum, whose BIF reader rounds them and rejects some files."""
    network = pyagrum.BayesNet()
    for name in model.variables:
        network.add(pyagrum.LabelizedVariable(name, name, len(model.states(name))))
    for name in model.variables:
        cpt = model.table(name)
        for parent in reversed(cpt.parents):
            network.addArc(parent, name)
        network.cpt(name).fillWith(cpt.probabilities.ravel().tolist())
    return network


def encode_evidence(model, evidence):
    return {name: model.states(name).index(state) for name, state in evidence.items()}


def generate_queries(model, count):
    """Return `count` queries, each with a different random fifth of the variables observed."""
    rng, names = np.random.default_rng(1), model.variables
    queries = []
    for row in model.sample(count, seed=2).to_pandas().to_dict("records"):
        shuffled = [names[index] for index in rng.permutation(len(names))]
        evidence = {name: row[name] for name in shuffled[: round(0.2 * len(names))]}
        # Pass the model's own label objects, as a caller with string literals would.
        indices = encode_evidence(model, evidence)
        evidence = {name: model.states(name)[index] for name, index in indices.items()}
        queries.append(Query(shuffled[-1], evidence, indices))
    return queries


def _run_peer_engine(network, engine_class, reuse_engine, queries, marginal_names, connection):
    """Send the first run's seconds, and then the best run's seconds and the probabilities."""
    resource.setrlimit(resource.RLIMIT_AS, (PEER_MEMORY_LIMIT, PEER_MEMORY_LIMIT))
    shared_engine = engine_class(network)

    def run_query(query):
        engine = shared_engine if reuse_engine else engine_class(network)
        engine.setNumberOfThreads(1)
        engine.setEvidence(query.evidence_indices)
        if marginal_names is None:
            engine.setTargets({query.target})
        engine.makeInference()
        return [engine.posterior(name).toarray() for name in marginal_names or [query.target]]

    def run_queries():
        return [run_query(query) for query in queries]

    try:
        seconds, results = measure_time(run_queries, repeats=1)
        connection.send(seconds)
        if seconds < 0.3:
            seconds = min(seconds, measure_time(run_queries, repeats=2)[0])
        connection.send((seconds, np.concatenate([row for result in results for row in result])))
    except Exception:  # It ran out of memory, or it treats improbable evidence as impossible.
        connection.close()


def time_fastest_peer(model, queries, marginal_names=None):
    """Return the result of the fastest engine that finishes. Each runs in its own process."""
    network = convert_to_pyagrum(model)
    best = PeerResult(PEER_TIMEOUT_SECONDS, None, "none finished")
    for engine_class in PEER_ENGINES:
        for reuse_engine in (False, True):
            receiver, sender = multiprocessing.Pipe()
            arguments = (network, engine_class, reuse_engine, queries, marginal_names, sender)
            context = multiprocessing.get_context("fork")
            process = context.Process(target=_run_peer_engine, args=arguments)
            process.start()
            sender.close()
            try:
                if receiver.poll(best.seconds + 0.2) and receiver.recv() < 2 * best.seconds:
                    result = PeerResult(*receiver.recv(), engine_class.__name__)
                    best = result if result.seconds < best.seconds else best
            except EOFError:
                pass
            process.kill()
            process.join()
    return best


def measure_single_target(model):
    queries = generate_queries(model, 200 if len(model.variables) < 150 else 30)
    seconds, posteriors = measure_time(
        lambda: [model.query(target, evidence).probabilities for target, evidence, _ in queries]
    )
    probabilities = [value for posterior in posteriors for value in posterior.values()]
    return Measurement(seconds / len(queries), probabilities, queries)


def measure_all_marginals(model):
    queries = generate_queries(model, 40 if model.cost().multiplications < 1e6 else 5)

    def run_queries():
        return [
            [marginal.probabilities for marginal in model.marginals(evidence).values()]
            for _, evidence, _ in queries
        ]

    seconds, results = measure_time(run_queries)
    probabilities = [
        p for marginals in results for marginal in marginals for p in marginal.values()
    ]
    return Measurement(seconds / len(queries), probabilities, queries, model.variables)


def sample_incomplete_rows(model, row_count):
    """Return a frame in which 30% of the values are missing."""
    rng, frame = np.random.default_rng(3), model.sample(row_count, seed=4).to_pandas()
    return frame.mask(rng.random(frame.shape) < 0.3)


def measure_batch(model):
    """Predict three targets. pyAgrum has no batch API, so it gets the first rows as queries."""
    frame, seconds_per_row, probabilities, queries = sample_incomplete_rows(model, 5000), 0, [], []
    targets = np.random.default_rng(5).choice(model.variables, 3, replace=False).tolist()
    peer_row_count = 100 if len(model.variables) < 150 else 15

    def predict_probabilities(rows, target):
        return model.predict(rows, target).probabilities

    for target in targets:
        rows = frame.drop(columns=target)
        seconds, result = measure_time(partial(predict_probabilities, rows, target))
        seconds_per_row += seconds / len(frame) / len(targets)
        probabilities += result[:peer_row_count].ravel().tolist()
        for _, row in rows.head(peer_row_count).iterrows():
            queries.append(Query(target, None, encode_evidence(model, row.dropna())))
    return Measurement(seconds_per_row, probabilities, queries)


def compare_with_peer(title, measure, options):
    rows, ratios, times = [], {}, {}
    for name in options.networks:
        model = lk.load(find_network_file(name))
        seconds, probabilities, queries, marginal_names = measure(model)
        peer, difference = PeerResult(NOT_MEASURED, None, ""), ""
        if options.run_peers:
            peer = time_fastest_peer(model, queries, marginal_names)
        if peer.probabilities is not None:
            difference = f"{np.abs(peer.probabilities - probabilities).max():.0e}"
        peer_seconds = peer.seconds / len(queries)
        times[name], ratios[name] = 1e3 * seconds, peer_seconds / seconds
        rows.append(
            [name, times[name], 1e3 * peer_seconds, peer.engine_name, ratios[name], difference]
        )
    for label, group in (("all", options.networks), ("held out", HELD_OUT_NETWORKS)):
        if names := [name for name in group if name in ratios]:
            mean_time = compute_geometric_mean(map(times.get, names))
            mean_ratio = compute_geometric_mean(map(ratios.get, names))
            rows.append([f"**{label}**", mean_time, "", "", mean_ratio, ""])
    header = ["network", "likelier, ms", "pyAgrum, ms", "its engine", "ratio", "largest difference"]
    print_table(title, header, rows)


def compare_thread_counts(_):
    rows = []
    for name in ("alarm", "hepar2", "andes", "munin"):
        model = lk.load(find_network_file(name))
        frame = sample_incomplete_rows(model, 12_000_000 // len(model.variables))
        times = {1: math.inf, 2: math.inf}
        for thread_count in (1, 2, 1, 2):
            os.environ["LIKELIER_THREADS"] = str(thread_count)
            seconds, _ = measure_time(partial(model.predict, frame, model.variables[0]))
            times[thread_count] = min(seconds, times[thread_count])
        os.environ["LIKELIER_THREADS"] = "1"
        rows.append([name, len(frame), times[1], times[2], times[1] / times[2]])
    print_table("A batch on two threads", ["network", "rows", "one, s", "two, s", "ratio"], rows)


def measure_intervals(options):
    alarm = lk.load(find_network_file("alarm"))
    model = lk.fit(alarm.sample(1000), structure=alarm.arcs)
    queries = generate_queries(model, 200)

    def compute_intervals(fitted, queries):
        return [fitted.query(target, evidence).interval() for target, evidence, _ in queries]

    compute_intervals(lk.fit(alarm.sample(10), structure=alarm.arcs), queries[:1])  # Warm-up.
    first_seconds = measure_time(partial(compute_intervals, model, queries[:1]), repeats=1)[0]
    later_seconds = measure_time(partial(compute_intervals, model, queries))[0] / len(queries)
    peer_seconds = time_fastest_peer(model, queries).seconds if options.run_peers else NOT_MEASURED
    rows = [
        [label, 1e3 * seconds, seconds / (peer_seconds / len(queries))]
        for label, seconds in (("the model's first", first_seconds), ("later", later_seconds))
    ]
    print_table("One interval on alarm", ["interval", "ms", "pyAgrum point queries"], rows)

    rows, complete_rows = [], alarm.sample(20_000, seed=1).to_pandas()
    for target in ("HYPOVOLEMIA", "INTUBATION", "VENTLUNG"):
        naive_bayes = lk.fit(complete_rows, target, structure="naive")
        for label, fitted, frame in (
            ("alarm, 30% missing", model, sample_incomplete_rows(alarm, 20_000)),
            ("naive, complete", naive_bayes, complete_rows),
        ):
            point_seconds, prediction = measure_time(partial(fitted.predict, frame, target))
            interval_seconds = measure_time(prediction.interval)[0]
            times = [1e3 * point_seconds, 1e3 * interval_seconds, interval_seconds / point_seconds]
            rows.append([label, len(prediction.states), *times])
    header = ["model", "target's states", "posteriors, ms", "intervals, ms", "ratio"]
    print_table("Intervals for 20,000 rows", header, sorted(rows))


SECTIONS = {
    "one": partial(compare_with_peer, "One target", measure_single_target),
    "marginals": partial(compare_with_peer, "All marginals", measure_all_marginals),
    "batch": partial(compare_with_peer, "Each row, 30% missing", measure_batch),
    "threads": compare_thread_counts,
    "intervals": measure_intervals,
}


def main():
    parser = create_parser(__doc__)
    parser.add_argument("sections", nargs="*", choices=SECTIONS, help="by default, all")
    parser.add_argument("--networks", nargs="+", default=[*TUNING_NETWORKS, *HELD_OUT_NETWORKS])
    options = parser.parse_args()
    pyagrum.setNumberOfThreads(1)
    for section in options.sections or SECTIONS:
        SECTIONS[section](options)


if __name__ == "__main__":
    main()

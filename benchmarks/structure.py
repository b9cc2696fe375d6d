"""Structure learning compared with R's bnlearn and pyAgrum: python -m benchmarks.structure

Rows are sampled from known networks, and every program gets the same ones, already in memory as
categoricals. Each runs with its defaults, on one thread. likelier's time is that of all of
`lk.fit`, including parameter estimation; a peer's is that of the search alone. SHD counts the pairs
of variables on which a graph's equivalence class differs from the true one. Means are geometric;
since an SHD can be zero, its mean is that of SHD + 1, minus 1. MIIC runs at one row count, with a
timeout. The search's settings were tuned on the networks not marked "held out", with other rows.
The peers need `Rscript` with bnlearn.

For the true graph, `lk.fit` is compared with `bn.fit` with its Bayesian estimator, and
`model.sample` with `rbn`. The two programs' counts must give the same log-likelihood.

Columns are in the order of the network's file, which is mostly topological. bnlearn breaks ties by
column order, which leaks part of the true graph; likelier ignores it. `--shuffle` removes the leak.
"""

import math
import multiprocessing
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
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

TUNING_NETWORKS = ("child", "insurance", "alarm", "hepar2", "win95pts", "andes")
HELD_OUT_NETWORKS = ("sachs", "water", "mildew", "hailfinder")
ROW_COUNTS = (1000, 20_000, 100_000)
TOO_SLOW_IN_R = {("andes", 100_000)}
MIIC_ROW_COUNT, MIIC_TIMEOUT_SECONDS = 20_000, 20


def run_bnlearn(true_model, frame, tasks):
    """Return {task: (seconds, arcs)}, timed inside R, and the true graph's log-likelihood."""
    with tempfile.TemporaryDirectory() as directory:
        frame.to_csv(Path(directory, "rows.csv"), index=False)
        arcs = pd.DataFrame(true_model.arcs, columns=["from", "to"])
        arcs.to_csv(Path(directory, "arcs.csv"), index=False)
        command = ["Rscript", Path(__file__).with_suffix(".R"), directory, *tasks]
        output = subprocess.check_output(command, text=True)
    (log_likelihood,), *records = (line.split("\t") for line in output.splitlines())
    results = {
        task: (float(seconds), list(zip(endpoints[::2], endpoints[1::2], strict=True)))
        for task, seconds, *endpoints in records
    }
    return results, float(log_likelihood)


def run_miic(frame):
    learner = pyagrum.BNLearner(frame.astype(str))
    learner.setNumberOfThreads(1)
    learner.useMIIC()
    seconds, dag = measure_time(learner.learnDAG, repeats=1)
    return seconds, [tuple(map(learner.nameFromId, arc)) for arc in dag.arcs()]


def run_miic_with_timeout(frame):
    """Return (seconds, arcs), or None after the timeout."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(run_miic, [frame]).get(MIIC_TIMEOUT_SECONDS)
        except multiprocessing.TimeoutError:
            return None


def run_peers(true_model, frame):
    """Return {task: (seconds, arcs)} for bnlearn and pyAgrum."""
    tasks = ["hc", "fit", "sample", *(["tabu"] if len(frame) >= 20_000 else [])]
    results, expected = run_bnlearn(true_model, frame, tasks)
    actual = true_model.with_estimator("mle").log_likelihood(frame).sum()
    assert math.isclose(actual, expected), f"The log-likelihoods differ: {actual} and {expected}."
    if len(frame) == MIIC_ROW_COUNT and (miic_result := run_miic_with_timeout(frame)):
        results["MIIC"] = miic_result
    return results


def sample_dataset(source_model, row_count):
    """Return a frame of categoricals, and the true graph fitted to it.

    Constant columns are dropped, because bnlearn rejects them.
    """
    frame = source_model.sample(row_count, seed=1).to_pandas()
    frame = frame.apply(lambda column: ("s" + column.cat.codes.astype(str)).astype("category"))
    frame = frame.loc[:, frame.nunique() > 1]
    arcs = [arc for arc in source_model.arcs if set(arc) <= set(frame.columns)]
    return frame, lk.fit(frame, structure=arcs)


def compare_learners(name, row_count, options):
    """Return {column heading: value} for one network and row count."""
    frame, true_model = sample_dataset(lk.load(find_network_file(name)), row_count)
    if options.shuffle:
        frame = frame.sample(frac=1, axis="columns", random_state=0)
    peer_results = run_peers(true_model, frame) if options.run_peers else {}
    seconds, model = measure_time(lambda: lk.fit(frame, structure="learn"), repeats=2)
    true_arcs = true_model.arcs
    return {
        "network": name if name in TUNING_NETWORKS else f"{name} (held out)",
        "rows": row_count,
        "likelier, s": seconds,
        "likelier SHD": true_model.distance(model),
        "lk.fit, s": measure_time(lambda: lk.fit(frame, structure=true_arcs))[0],
        "model.sample, s": measure_time(lambda: true_model.sample(row_count))[0],
        **{f"{task}, s": seconds for task, (seconds, _) in peer_results.items()},
        **{f"{task} SHD": true_model.distance(arcs) for task, (_, arcs) in peer_results.items()},
    }


def summarize_results(label, results):
    """Return one row of the table of means."""
    large_results = [result for result in results if result["rows"] >= 20_000]
    miic_results = [result for result in results if "MIIC SHD" in result]

    def compute_speedup(peer_column, column):
        ratios = (result.get(peer_column, NOT_MEASURED) / result[column] for result in results)
        return compute_geometric_mean(ratios)

    def compute_mean_shd(subset, *programs):
        distances = (min(r.get(f"{name} SHD", NOT_MEASURED) for name in programs) for r in subset)
        return compute_geometric_mean(distance + 1 for distance in distances) - 1

    return [
        label,
        compute_speedup("hc, s", "likelier, s"),
        compute_mean_shd(large_results, "likelier"),
        compute_mean_shd(large_results, "hc", "tabu"),
        compute_mean_shd(miic_results, "likelier"),
        compute_mean_shd(miic_results, "MIIC"),
        compute_speedup("fit, s", "lk.fit, s"),
        compute_speedup("sample, s", "model.sample, s"),
    ]


def main():
    parser = create_parser(__doc__)
    parser.add_argument("networks", nargs="*", default=[*TUNING_NETWORKS, *HELD_OUT_NETWORKS])
    parser.add_argument("--rows", nargs="+", type=int, default=ROW_COUNTS)
    parser.add_argument("--shuffle", action="store_true", help="put the columns in random order")
    options = parser.parse_args()
    results = [
        compare_learners(name, row_count, options)
        for name in options.networks
        for row_count in options.rows
        if (name, row_count) not in TOO_SLOW_IN_R
    ]

    def print_columns(title, columns):
        header = ["network", "rows", *columns]
        print_table(title, header, [[result.get(key, "") for key in header] for result in results])

    programs = ("likelier", "hc", "tabu", "MIIC")
    print_columns("Search", [f"{name}{unit}" for unit in (", s", " SHD") for name in programs])
    print_columns("A known graph", ["lk.fit, s", "fit, s", "model.sample, s", "sample, s"])
    held_out = [result for result in results if result["network"] not in TUNING_NETWORKS]
    groups = {"all": results, "held out": held_out}
    header = ["networks", "× hc's speed", "SHD from 20,000 rows", "better of hc and tabu"]
    header += ["SHD where MIIC finished", "MIIC", "× bn.fit's speed", "× rbn's speed"]
    rows = [summarize_results(label, group) for label, group in groups.items() if group]
    print_table("Means", header, rows)


if __name__ == "__main__":
    main()

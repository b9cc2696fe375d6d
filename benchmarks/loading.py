"""Reading and writing network files, compared with pgmpy and pyAgrum: python -m benchmarks.loading

Each time is the minimum over several calls of `lk.load` or `model.save`, or of the peer's
equivalent, on an uncompressed file in the page cache. pgmpy is timed once, inside its own process.

The first table reads the bnlearn repository's BIF files, and compares every CPT entry with pgmpy's.
In the second, each program writes each format, and both read the file that likelier wrote.
pyAgrum's entries are compared with likelier's, except in XDSL, where it reverses the parents.
likelier writes every digit, and syncs a temporary file to disk before it replaces the output;
pyAgrum does neither.
"""

import gzip
import math
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyagrum

import likelier as lk
from benchmarks.harness import (
    NOT_MEASURED,
    call_peer,
    compute_geometric_mean,
    create_parser,
    find_network_file,
    measure_time,
    print_table,
)

NETWORKS = (
    *("asia", "child", "insurance", "alarm", "hepar2", "win95pts", "andes", "link", "munin1"),
    *("pathfinder", "munin", "barley", "hailfinder", "water", "pigs"),
)
SUFFIXES = {"BIF": "bif", "NET": "net", "XDSL": "xdsl", "XMLBIF": "bifxml"}


def compute_max_difference(model, pgmpy_nodes):
    """Return the largest difference in any CPT entry, after normalizing pgmpy's rounded rows."""
    differences = []
    for name in model.variables:
        cpt, (parents, states, peer_cpt) = model.table(name), pgmpy_nodes[name]
        assert (parents, states) == (list(cpt.parents), list(cpt.states))
        normalized = peer_cpt / peer_cpt.sum(axis=-1, keepdims=True)
        differences.append(float(np.abs(cpt.probabilities - normalized).max()))
    return max(differences)


def check_against_pyagrum(model, peer_model):
    for name in model.variables:
        cpt = model.table(name)
        peer_cpt = peer_model.cpt(name).reorganize([name, *reversed(cpt.parents)]).toarray()
        # pyAgrum parses in single precision.
        np.testing.assert_allclose(peer_cpt, cpt.probabilities, atol=np.finfo(np.float32).eps)


def choose_repeats(path):
    return 30 if path.stat().st_size < 100_000 else 3


def compare_bif(path, run_peers):
    """Return one row of the first table."""
    repeats = choose_repeats(path)
    seconds, model = measure_time(partial(lk.load, path), repeats)
    row = [path.stem, path.stat().st_size // 1000, seconds * 1000]
    if not run_peers:
        return [*row, NOT_MEASURED, NOT_MEASURED, NOT_MEASURED]
    pgmpy_seconds, pgmpy_nodes = call_peer("load_bif", str(path))
    difference = compute_max_difference(model, pgmpy_nodes)
    assert difference < 1e-12, f"{path.stem}: the CPTs differ by {difference}"
    try:
        pyagrum_speedup = measure_time(partial(pyagrum.loadBN, str(path)), repeats)[0] / seconds
    except pyagrum.GumException:
        pyagrum_speedup = "cannot read it"
    return [*row, pgmpy_seconds / seconds, pyagrum_speedup, difference]


def time_format(source_path, suffix, run_peers):
    """Return the seconds to read and to write: likelier's, then pyAgrum's if it is able."""
    path, model = source_path.with_name(f"likelier.{suffix}"), lk.load(source_path)
    repeats, peer_seconds = choose_repeats(source_path), (NOT_MEASURED, NOT_MEASURED)
    write_seconds, _ = measure_time(partial(model.save, path), repeats)
    read_seconds, restored = measure_time(partial(lk.load, path), repeats)
    if run_peers:
        try:
            peer_read_seconds, peer_model = measure_time(
                partial(pyagrum.loadBN, str(path)), repeats
            )
            save = partial(pyagrum.saveBN, peer_model, str(path.with_stem("pyagrum")))
            peer_seconds = peer_read_seconds, measure_time(save, repeats)[0]
        except pyagrum.GumException:
            pass
        else:
            if suffix != "xdsl":
                check_against_pyagrum(restored, peer_model)
    return (read_seconds, write_seconds), peer_seconds


def compare_format(name, paths, run_peers):
    """Return one row of the second table."""
    timings = np.array([time_format(path, SUFFIXES[name], run_peers) for path in paths])
    seconds, peer_seconds = timings.transpose(1, 2, 0)  # Each is [read or write, network].
    row = [name, *(1000 * compute_geometric_mean(times) for times in seconds)]
    row.append(int(np.isfinite(peer_seconds[0]).sum()))
    for speedups in peer_seconds / seconds:
        minimum = min(filter(math.isfinite, speedups), default=NOT_MEASURED)
        row += [compute_geometric_mean(speedups), minimum]
    return row


def main():
    parser = create_parser(__doc__)
    parser.add_argument("networks", nargs="*", default=NETWORKS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{name}.bif") for name in options.networks]
        for path in paths:
            path.write_bytes(gzip.decompress(find_network_file(path.stem).read_bytes()))
        rows = [compare_bif(path, options.run_peers) for path in paths]
        means = [
            compute_geometric_mean(row[column] for row in rows if isinstance(row[column], float))
            for column in (2, 3, 4)
        ]
        print_table(
            "Loading a BIF file",
            ["Network", "kB", "likelier, ms", "× pgmpy", "× pyAgrum", "Largest difference"],
            [*rows, ("geometric mean", "", *means, "")],
        )
        header = ["Format", "Reading, ms", "Writing, ms", "Networks compared"]
        print_table(
            "Each format, as geometric means, against pyAgrum",
            [*header, "Reading, ×", "Minimum", "Writing, ×", "Minimum"],
            [compare_format(name, paths, options.run_peers) for name in SUFFIXES],
        )


if __name__ == "__main__":
    main()

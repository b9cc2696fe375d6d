"""EM compared with pyAgrum's, with 20% of the values missing: python -m benchmarks.em

Both fit the true graph to the same frame with add-one smoothing, and stop by their own default
rule. Accuracy is the KL divergence from the true network, in nats, on 20,000 test rows.
"""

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
    replace_cpts,
)
from benchmarks.inference import convert_to_pyagrum

CONFIGURATIONS = (
    *("asia:1000", "asia:100000", "sachs:1000", "child:1000", "insurance:1000", "alarm:1000"),
    "hailfinder:1000",
)


def fit_with_pyagrum(true_model, frame):
    """Return pyAgrum's seconds, its iteration count, and its CPTs as a likelier model."""
    template = convert_to_pyagrum(true_model)
    state_indices = frame.apply(lambda column: column.cat.codes.astype(str)).replace("-1", "?")

    def fit_parameters():
        learner = pyagrum.BNLearner(state_indices, template, ["?"])
        learner.setNumberOfThreads(1)
        learner.useSmoothingPrior(1)
        learner.useEM(1e-4)
        return learner, learner.learnParameters(template.dag())

    seconds, (learner, fitted) = measure_time(fit_parameters, repeats=1)
    cpts = []
    for name in true_model.variables:
        cpt = fitted.cpt(name).reorganize([name, *reversed(true_model.table(name).parents)])
        cpts.append(cpt.toarray().copy())
    return seconds, learner.EMnbrIterations(), replace_cpts(true_model, cpts)


def compare_em(network_name, row_count, run_peers):
    """Return one row of the table."""
    true_model = lk.load(find_network_file(network_name))
    frame = true_model.sample(row_count, seed=1).to_pandas()
    frame = frame.mask(np.random.default_rng(3).random(frame.shape) < 0.2)
    test_rows = true_model.sample(20_000, seed=2)
    states = {name: true_model.states(name) for name in true_model.variables}

    def estimate_kl_divergence(model):
        true_mean = true_model.log_likelihood(test_rows).mean()
        return float(true_mean - model.log_likelihood(test_rows).mean())

    seconds, model = measure_time(
        lambda: lk.fit(frame, structure=true_model.arcs, prior=1, states=states)
    )
    peer_seconds = peer_iterations = peer_divergence = NOT_MEASURED
    if run_peers:
        peer_seconds, peer_iterations, peer_model = fit_with_pyagrum(true_model, frame)
        peer_divergence = estimate_kl_divergence(peer_model)
    return [
        *(network_name, row_count, seconds, len(model.convergence.objectives)),
        *(peer_seconds, peer_iterations, peer_seconds / seconds),
        *(estimate_kl_divergence(model), peer_divergence),
    ]


def main():
    parser = create_parser(__doc__)
    parser.add_argument("configurations", nargs="*", default=CONFIGURATIONS, metavar="NETWORK:ROWS")
    options = parser.parse_args()
    pairs = [configuration.split(":") for configuration in options.configurations]
    rows = [compare_em(name, int(row_count), options.run_peers) for name, row_count in pairs]
    means = [compute_geometric_mean(row[column] for row in rows) for column in (6, 7, 8)]
    header = ["network", "rows", "likelier, s", "iterations", "pyAgrum, s", "iterations", "ratio"]
    header += ["likelier KL", "pyAgrum KL"]
    print_table("EM", header, [*rows, ["**mean**", *[""] * 5, *means]])


if __name__ == "__main__":
    main()

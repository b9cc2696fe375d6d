"""How often 90% intervals contain the true probability: python -m benchmarks.coverage [SECTION ...]

Each trial samples rows from a true network and fits its graph to them. The true probability is the
true network's posterior.

networks  Four standard networks, and queries with a fifth of the variables observed.
parents   One outcome with 4 or 9 parents, the last of which is a treatment that two others
          confound. Its log odds are a sum of random main effects, with or without interactions.
"""

import itertools

import numpy as np

import likelier as lk
from benchmarks.harness import create_parser, find_network_file, print_table, replace_cpts

LEVEL = 0.9
QUERY_COUNT = 8
BOUNDARY_TOLERANCE = 1e-6
"""No interval of a continuous posterior contains a true probability of exactly 0 or 1."""


def sample_from_prior(model, rng):
    """Return the graph of `model`, with every CPT row drawn from a flat Dirichlet prior."""
    shapes = [model.table(name).probabilities.shape for name in model.variables]
    return replace_cpts(model, [rng.dirichlet(np.ones(shape[-1]), shape[:-1]) for shape in shapes])


def run_trial(true_model, row_count, missing_fraction, prior, rng):
    """Yield, for each query, whether its single and its batch interval contain the true value."""
    seed, names = int(rng.integers(2**31)), true_model.variables
    frame = true_model.sample(row_count + QUERY_COUNT, seed=seed).to_pandas()
    query_rows, frame = frame[:QUERY_COUNT], frame[QUERY_COUNT:]
    if missing_fraction:
        frame = frame.mask(rng.random(frame.shape) < missing_fraction)
    states = {name: true_model.states(name) for name in names}
    model = lk.fit(frame, structure=true_model.arcs, prior=prior, states=states)
    for row in range(QUERY_COUNT):
        target, *observed = rng.permutation(names)[: 1 + round(len(names) / 5)].tolist()
        evidence = query_rows.iloc[row][observed].to_dict()
        state_index = int(rng.integers(len(states[target])))
        state = states[target][state_index]
        expected = true_model.query(target, evidence)[state]
        single = model.query(target, evidence).interval(LEVEL)[state]
        batch = model.predict([evidence], target).interval(LEVEL)[:, 0, state_index]
        yield [
            low - BOUNDARY_TOLERANCE <= expected <= high + BOUNDARY_TOLERANCE
            for low, high in (single, batch)
        ]


def measure_networks(trial_count):
    models = [lk.load(find_network_file(name)) for name in ("asia", "child", "alarm", "insurance")]
    rows = []
    for title, is_from_prior, missing_fraction in (
        ("CPTs from the prior", True, 0),
        ("CPTs from the prior, 30% missing", True, 0.3),
        ("real CPTs, default prior", False, 0),
    ):
        prior = 1 if is_from_prior else None
        for row_count in (10, 100, 1000):
            rng, is_covered = np.random.default_rng(row_count), []
            for model in models * trial_count:
                true_model = sample_from_prior(model, rng) if is_from_prior else model
                is_covered += run_trial(true_model, row_count, missing_fraction, prior, rng)
            percentages = (100 * np.mean(is_covered, axis=0)).tolist()
            rows.append([title, row_count, len(is_covered), *percentages])
    header = ["true network", "rows", "queries", "single query, %", "batch, %"]
    print_table("Coverage of 90% intervals", header, rows)


def build_confounded_network(parent_count, has_interactions, rng):
    """Return a random network in which the outcome "y" has `parent_count` parents."""
    names = [*(f"c{index}" for index in range(parent_count - 1)), "treatment"]
    shape = (*rng.choice([2, 2, 3, 4], parent_count - 1).tolist(), 2)
    labels = [[f"s{index}" for index in range(size)] for size in shape]

    def sample_term(axes, deviation):
        sizes = [size if axis in axes else 1 for axis, size in enumerate(shape)]
        return rng.normal(0, deviation, sizes)

    def build_node(count, logits):
        probabilities = (1 / (1 + np.exp(-logits))).ravel().tolist()
        rows = ({"s0": 1 - probability, "s1": probability} for probability in probabilities)
        keys = itertools.product(*labels[:count])
        return lk.given(names[:count], dict(zip(keys, rows, strict=True)))

    nodes = {
        name: dict(zip(states, rng.dirichlet([5] * len(states)).tolist(), strict=True))
        for name, states in zip(names[:-1], labels, strict=False)
    }
    nodes["treatment"] = build_node(2, sample_term([0], 0.7) + sample_term([1], 0.7))
    terms = [sample_term([axis], rng.choice([0, 0.25, 0.5])) for axis in range(parent_count)]
    if has_interactions:
        terms += [sample_term(rng.permutation(parent_count)[:size], 0.4) for size in (2, 2, 3)]
    return lk.build_network(nodes | {"y": build_node(parent_count, sum(terms) - 0.7)})


def iter_outcome_queries(true_model, rng):
    """Yield (kind, options of `query`) about the outcome of `build_confounded_network`."""
    parents = true_model.table("y").parents
    yield "no evidence", {}
    for state in true_model.states("treatment"):
        yield "do", {"do": {"treatment": state}}
    for row in true_model.sample(2, seed=int(rng.integers(2**31))).to_pandas().to_dict("records"):
        for kind, count in (("1 parent", 1), ("3 parents", 3), ("all parents", len(parents))):
            yield kind, {"given": {name: row[name] for name in rng.permutation(parents)[:count]}}


def measure_parents(trial_count):
    rows = []
    for parent_count, has_interactions in itertools.product((4, 9), (False, True)):
        rng, is_covered = np.random.default_rng([parent_count, has_interactions]), {}
        for _ in range(trial_count):
            true_model = build_confounded_network(parent_count, has_interactions, rng)
            for row_count in (200, 2000):
                sample = true_model.sample(row_count, seed=int(rng.integers(2**31)))
                states = {name: true_model.states(name) for name in true_model.variables}
                model = lk.fit(sample.to_pandas(), structure=true_model.arcs, states=states)
                for kind, options in iter_outcome_queries(true_model, rng):
                    low, high = model.query("y", **options).interval(LEVEL)["s1"]
                    outcomes = is_covered.setdefault(row_count, {}).setdefault(kind, [])
                    outcomes.append(low <= true_model.query("y", **options)["s1"] <= high)
        for row_count, by_kind in is_covered.items():
            percentages = [100 * float(np.mean(outcomes)) for outcomes in by_kind.values()]
            rows.append(
                [parent_count, "yes" if has_interactions else "no", row_count, *percentages]
            )
    header = ["parents", "interactions", "rows", *by_kind]
    print_table("Coverage of 90% intervals with many parents, %", header, rows)


SECTIONS = {"networks": measure_networks, "parents": measure_parents}


def main():
    parser = create_parser(__doc__, has_peers=False)
    parser.add_argument("sections", nargs="*", choices=SECTIONS, help="by default, both")
    parser.add_argument("--trials", type=int, default=40, help="for each network and row count")
    options = parser.parse_args()
    for section in options.sections or SECTIONS:
        SECTIONS[section](options.trials)


if __name__ == "__main__":
    main()

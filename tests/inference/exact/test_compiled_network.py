import _thread
import json
import math
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import likelier as lk
from likelier.core.schema import Schema, Variable
from likelier.inference.exact import compiled_network
from likelier.network.bayesian_network import BayesianNetwork
from likelier.network.tabular_cpd import FixedCPT
from tests.oracle import ROUNDING_TOLERANCE


def build_random_model(dag, cardinality=2):
    rng, states = np.random.default_rng(0), tuple(range(cardinality))
    schema = Schema(tuple(Variable(f"v{node}", states) for node in range(len(dag))))
    cpts = (rng.dirichlet(np.ones(cardinality), [cardinality] * len(parents)) for parents in dag)
    return lk.Model(BayesianNetwork(schema, tuple(dag), tuple(map(FixedCPT, cpts))))


def build_grid_model(width, cardinality=2):
    """Return a square grid in which the parents of a node are its upper and left neighbors."""
    dag = [(i - width,) * (i >= width) + (i - 1,) * (i % width > 0) for i in range(width**2)]
    return build_random_model(dag, cardinality)


@pytest.mark.parametrize("width", [16, 50])
def test_query_above_the_memory_limit_raises_before_allocating(width):
    model, target = build_grid_model(width, cardinality=4), f"v{width**2 - 1}"
    model.query("v0")
    tracemalloc.start()
    with pytest.raises(lk.LimitError, match="the memory limit is 2 GiB"):
        model.query(target)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2**20
    assert model.cost(target).bytes > 2**31
    assert sum(model.query(target, samples=100).probabilities.values()) == pytest.approx(1)


def test_infeasible_cost_converts_to_strict_json():
    fields = build_grid_model(50, cardinality=4).cost("v2499").to_dict()
    assert json.loads(json.dumps(fields, allow_nan=False)) == fields
    assert (fields["multiplications"], fields["bytes"]) == (None, None)


def test_estimated_bytes_are_the_smallest_sufficient_memory_limit():
    model = build_grid_model(10)
    byte_count = model.cost("v99").bytes
    assert model.query("v99", memory_limit=byte_count)[0] == model.query("v99")[0]
    with pytest.raises(lk.LimitError):
        model.query("v99", memory_limit=byte_count - 8)


def test_interrupt_cancels_a_large_query_and_leaves_the_model_usable(monkeypatch):
    model, execute_query, headers = build_grid_model(8), compiled_network.execute_query, []
    expected = model.query("v63")[0]

    def execute_interrupted(graph, plan, *arguments):
        headers.append(plan.header)
        _thread.interrupt_main()
        return execute_query(graph, plan, *arguments)

    monkeypatch.setattr(compiled_network, "_MAX_RETAINED_SIZE", 1)
    monkeypatch.setattr(compiled_network.CompiledNetwork, "try_execute", lambda *_: False)
    with monkeypatch.context() as patch:
        patch.setattr(compiled_network, "execute_query", execute_interrupted)
        with pytest.raises(KeyboardInterrupt):
            model.query("v63")
    assert headers[0]["cancelled"]
    assert model.query("v63")[0] == expected


def test_thousands_of_observations_do_not_underflow():
    model = build_random_model([()] + [(node,) for node in range(5999)])
    cpts = model.network.cpts
    given = {f"v{node}": 0 for node in range(0, 6000, 2)}
    transitions = (cpts[node - 1][0] @ cpts[node][:, 0] for node in range(2, 6000, 2))
    expected = math.log(cpts[0][0]) + sum(map(math.log, transitions))
    assert model.log_evidence(given) == pytest.approx(expected, rel=ROUNDING_TOLERANCE)
    joint = cpts[1][0] * cpts[2][:, 0]
    marginal = model.marginals(given)["v1"]
    assert marginal[0] == pytest.approx(joint[0] / joint.sum(), rel=ROUNDING_TOLERANCE)


def test_dense_graph_of_constant_variables_with_missing_values_fits_the_plan_buffers():
    rng = np.random.default_rng(0)
    dag = [tuple(rng.permutation(node)[:20].tolist()) for node in range(400)]
    model = build_random_model(dag, cardinality=1)
    rows = {name: np.where(rng.random(64) < 0.5, 0, None) for name in model.variables}
    assert (model.predict(rows, "v399").probabilities == 1).all()


def test_results_are_independent_of_the_thread_count(monkeypatch):
    model = build_grid_model(6, cardinality=3)
    frame = model.sample(4000).to_pandas()
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.3)

    def fit_and_predict(thread_count):
        monkeypatch.setenv("LIKELIER_THREADS", str(thread_count))
        return lk.fit(frame, structure=model.arcs).predict(frame, "v14").probabilities

    expected = fit_and_predict(1)
    with ThreadPoolExecutor(3) as executor:
        for result in executor.map(fit_and_predict, [3, 3, 3]):
            assert np.array_equal(result, expected)

"""The contract of `InferenceBackend`, for every backend that `select_backend` can return."""

import pickle
import typing

import numpy as np
import pytest

import likelier as lk
from likelier.inference.backend import InferenceBackend, SampledPosterior
from likelier.model.backend_selection import BackendSelector
from tests import oracle

SAMPLE_COUNT = 20_000
MAX_Z_SCORE = 5  # A normal error exceeds it with probability 6e-7.


@pytest.fixture(params=[{}, {"samples": SAMPLE_COUNT}], ids=["exact", "likelihood_weighting"])
def options(request):
    return request.param


def assert_posterior_matches(posterior, expected):
    tolerance = oracle.ROUNDING_TOLERANCE
    if isinstance(posterior, SampledPosterior):
        tolerance += MAX_Z_SCORE * posterior.standard_errors
        posterior = posterior.probabilities
    assert posterior.shape == expected.shape
    assert (abs(posterior - expected) <= tolerance).all()


def test_backend_has_every_protocol_member(options):
    network = oracle.make_random_network(np.random.default_rng(0))
    backend = BackendSelector(network).select_backend(memory_limit=2**20, **options)
    assert typing.get_protocol_members(InferenceBackend) <= set(dir(backend))
    assert (backend.network, backend.memory_limit) == (network, 2**20)


def test_posteriors_and_marginals_match_enumeration(options):
    for network, evidence, variables, joint in oracle.make_random_queries(40, 6, zero_fraction=0):
        backend = BackendSelector(network).select_backend(**options)
        posterior = backend.compute_posterior(evidence, variables[:2])
        assert isinstance(posterior, SampledPosterior) == bool(options)
        assert_posterior_matches(posterior, oracle.compute_posterior(joint, variables[:2]))
        marginals = backend.compute_marginals(evidence)
        for node, marginal in zip(range(joint.ndim), marginals, strict=True):
            assert_posterior_matches(marginal, oracle.compute_posterior(joint, [node]))


def test_log_evidence_matches_enumeration(options):
    for network, evidence, _, joint in oracle.make_random_queries(40, 6, zero_fraction=0):
        backend = BackendSelector(network).select_backend(**options)
        tolerance = oracle.ROUNDING_TOLERANCE
        if options:
            effective_size = backend.compute_posterior(evidence, ()).effective_sample_size
            assert 1 < effective_size <= SAMPLE_COUNT * (1 + tolerance)
            # The relative standard error of the mean weight.
            tolerance += MAX_Z_SCORE * abs(1 / effective_size - 1 / SAMPLE_COUNT) ** 0.5
        probability = np.exp(backend.compute_log_evidence(evidence))
        assert probability == pytest.approx(joint.sum(), rel=tolerance)


def test_impossible_evidence_raises(options):
    model = lk.build_network({"a": {0: 1.0, 1: 0.0}, "b": {0: 0.5, 1: 0.5}})
    assert model.query("a", {"b": 1}, **options)[0] == 1
    with pytest.raises(lk.UndefinedError, match="impossible"):
        model.query("b", {"a": 1}, **options)


def test_posterior_that_depends_on_an_undefined_mle_row_raises(options):
    rows = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 0], "y": [0, 1, 1, 1]}
    model = lk.fit(rows, structure=[("a", "y"), ("b", "y")], estimator="mle")
    assert model.query("y", {"a": 1, "b": 0}, **options)[1] == 1
    with pytest.raises(lk.UndefinedError, match="'y' given a = 1, b = 1") as raised:
        model.query("y", {"a": 1}, **options)
    assert raised.value.fields == {"variable": "y"}


def test_posterior_larger_than_the_memory_limit_raises(options):
    model = lk.build_network({f"v{index}": {0: 0.5, 1: 0.5} for index in range(8)})
    assert len(model.query(model.variables, **options).states) == 256
    with pytest.raises(lk.LimitError, match="256 states over 8 variables"):
        model.query(model.variables, memory_limit=8 * 255, **options)


def test_selector_shares_a_backend_between_equivalent_options_and_pickles_without_it():
    selector = BackendSelector(oracle.make_random_network(np.random.default_rng(0)))
    empty_size = len(pickle.dumps(selector))
    backend = selector.select_backend()
    assert selector.select_backend("bayes", float(backend.memory_limit)) is backend
    assert selector.select_backend("mle").network.estimator == "mle"
    assert len(pickle.dumps(selector)) == empty_size

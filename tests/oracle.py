"""The slow oracle: small random networks, and their joint distributions by enumeration."""

from typing import NamedTuple

import numpy as np
import pytest

from likelier.core.evidence import Evidence
from likelier.core.schema import MISSING, Schema, Variable
from likelier.network.bayesian_network import BayesianNetwork
from likelier.network.tabular_cpd import FixedCPT

ROUNDING_TOLERANCE = 1e-9
"""Bounds the relative error of a sum of a million nonnegative terms in float64."""


class RandomQuery(NamedTuple):
    network: BayesianNetwork
    evidence: Evidence
    variables: list[int]
    joint: np.ndarray
    """P(all variables, evidence)."""


def make_random_network(rng, node_count=None, zero_fraction=0.15, max_cardinality=4):
    """Return a network in shuffled order, with some zero entries and one-state variables."""
    node_count = node_count or int(rng.integers(1, 9))
    choices = [1, 2, 2, 2, 3, 3, max_cardinality, max_cardinality]
    cardinalities = rng.choice(choices, node_count).tolist()
    order = rng.permutation(node_count).tolist()
    parents = [()] * node_count
    for rank, node in enumerate(order):
        parents[node] = tuple(rng.permutation(order[:rank])[: rng.integers(4)].tolist())
    cpds, variables = [], []
    for node, cardinality in enumerate(cardinalities):
        cpt = rng.random([*(cardinalities[parent] for parent in parents[node]), cardinality]) + 0.01
        cpt *= (rng.random(cpt.shape) > zero_fraction) | (cpt == cpt.max(axis=-1, keepdims=True))
        cpds.append(FixedCPT(cpt / cpt.sum(axis=-1, keepdims=True)))
        variables.append(Variable(f"v{node}", tuple(f"s{state}" for state in range(cardinality))))
    return BayesianNetwork(Schema(tuple(variables)), tuple(parents), tuple(cpds))


def make_random_evidence(rng, network):
    """Return evidence in which a variable is missing, observed, intervened or has a likelihood."""
    cardinalities = network.schema.cardinalities
    states, likelihoods, intervened = np.full((len(cardinalities), 1), MISSING, np.int16), {}, []
    for node, kind in enumerate(rng.integers(10, size=len(cardinalities))):
        if kind < 3:
            states[node] = rng.integers(cardinalities[node])
        if kind == 0:
            intervened.append(node)
        if kind == 3:
            likelihoods[node] = 3 * rng.random(cardinalities[node])
    return Evidence(states, {}, likelihoods, tuple(intervened))


def make_random_queries(count, seed, include_impossible=False, **network_options):
    """Return up to `count` queries, each on one to three variables of its own network."""
    rng, queries = np.random.default_rng(seed), []
    for _ in range(count):
        network = make_random_network(rng, **network_options)
        evidence = make_random_evidence(rng, network)
        variables = sorted(rng.permutation(len(network.cpds))[: rng.integers(1, 4)].tolist())
        joint = enumerate_joint(network, evidence)
        if include_impossible or joint.any():
            queries.append(RandomQuery(network, evidence, variables, joint))
    assert len(queries) > count / 2
    return queries


def decode_evidence(network, evidence):
    """Return `evidence` as the arguments `given` and `do` of a query."""
    given, do = {}, {}
    for node, variable in enumerate(network.schema):
        if (state := evidence.state_indices[node, 0]) >= 0:
            argument = do if node in evidence.intervened_variables else given
            argument[variable.name] = variable.states[state]
        elif node in evidence.likelihoods:
            likelihood = evidence.likelihoods[node]
            given[variable.name] = dict(zip(variable.states, likelihood, strict=True))
    return given, do


def enumerate_joint(network, evidence=None, row=0):
    """Return P(all variables, `row` of `evidence`), with one axis for each variable."""
    cardinalities = network.schema.cardinalities
    operands = []
    for node, cardinality in enumerate(cardinalities):
        weights = np.ones(cardinality)
        if evidence is not None:
            if evidence.state_indices[node, row] >= 0:
                weights = np.eye(cardinality)[evidence.state_indices[node, row]]
            weights = weights * evidence.likelihoods.get(node, 1.0)
        operands += [weights, [node]]
        if evidence is None or node not in evidence.intervened_variables:
            operands += [network.cpts[node], [*network.parents[node], node]]
    return np.einsum(*operands, list(range(len(cardinalities))))


def marginalize_joint(joint, variables):
    """Return the marginal of `joint` over `variables` in ascending order, flattened."""
    return joint.sum(axis=tuple(set(range(joint.ndim)) - set(variables))).ravel()


def compute_posterior(joint, variables):
    """Return `marginalize_joint`, normalized."""
    return marginalize_joint(joint, variables) / joint.sum()


def expect_close(expected):
    """Return an object that compares equal to `expected` up to rounding error."""
    return pytest.approx(expected, rel=ROUNDING_TOLERANCE, abs=1e-12)

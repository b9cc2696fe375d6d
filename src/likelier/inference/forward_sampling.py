"""Ancestral sampling, which exact posterior sampling and likelihood weighting share.

`states` is [variable, sample].
"""

from collections.abc import Iterable

import numpy as np
from numpy.random import Generator

from likelier.core.array_types import FloatArray, IntArray, StateArray
from likelier.kernels.forward_sampling import sample_states
from likelier.network.bayesian_network import BayesianNetwork

BLOCK_SIZE = 2**14
"""The number of samples that are drawn at a time, so that they stay in cache."""


def sample_forward(
    network: BayesianNetwork, states: StateArray, nodes: Iterable[int], rng: Generator
) -> None:
    """Sample each of `nodes` given its parents, in place. `nodes` is in topological order."""
    cardinalities, count = np.array(network.schema.cardinalities, np.int64), states.shape[1]
    buffer = np.empty(min(count, BLOCK_SIZE), np.int64)
    for node in nodes:
        family = np.array([*network.parents[node], node], np.int64)
        sums = np.add.accumulate(fill_undefined_rows(network, node), axis=1)
        # Without this division, rounding could select a last state of probability zero.
        cdfs = sums[:, :-1] / sums[:, -1:]
        for start in range(0, count, BLOCK_SIZE):
            size = min(BLOCK_SIZE, count - start)
            uniforms = rng.random(size)
            sample_states(states, cardinalities, family, cdfs, uniforms, start, buffer[:size])


def fill_undefined_rows(network: BayesianNetwork, node: int) -> FloatArray:
    """Return the CPT of `node` as [parent configuration, state], with NaN rows made uniform."""
    cpt = network.cpts[node].reshape(-1, network.cpt_shapes[node][-1])
    return np.where(np.isnan(cpt), 1 / cpt.shape[1], cpt) if network.estimator == "mle" else cpt


def ravel_states(network: BayesianNetwork, states: StateArray, nodes: Iterable[int]) -> IntArray:
    """Return [sample]: the index of the joint state of `nodes`, the last one varying fastest."""
    indices = np.zeros(states.shape[1], np.int64)
    for node in nodes:
        indices = indices * network.schema.cardinalities[node] + states[node]
    return indices

"""Latent variables, whose states only a prior can identify."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from likelier.conjugate.moments import Moments
from likelier.core.dataset import EncodedBatch
from likelier.graph.dag import list_children
from likelier.network.bayesian_network import BayesianNetwork
from likelier.network.cpd import CPD
from likelier.statistics.contingency_tables import split_flat_array
from likelier.statistics.sufficient_statistics import SufficientStatistics


def find_latent_variables(network: BayesianNetwork, batch: EncodedBatch) -> set[int]:
    """Return the parents that neither `network` nor `batch` has observed.

    A variable is excluded if experts fully specified its CPT and those of its children.
    """
    children, cpds, latent = list_children(network.parents), network.cpds, set()
    for index in np.flatnonzero(batch.state_indices.max(axis=1, initial=-1) < 0).tolist():
        counts, members = cpds[index].counts, (index, *children[index])
        is_unobserved = children[index] and counts is not None and not counts.any()
        if is_unobserved and not all(_is_fully_specified(cpds[member]) for member in members):
            latent.add(index)
    return latent


def _is_fully_specified(cpd: CPD) -> bool:
    return cpd.expert_counts is not None and bool(cpd.expert_counts.any(axis=-1).all())


def align_latent_states(
    network: BayesianNetwork, latent: Collection[int], statistics: SufficientStatistics
) -> SufficientStatistics | None:
    """Return `statistics` with the states of `latent` permuted to agree best with the expert
    priors of `network`, or None if they already do.

    Every permutation has the same likelihood, and EM cannot move from one to another.
    """
    if network.estimator == "mle" or all(cpd.expert_counts is None for cpd in network.cpds):
        return None
    flat_counts, moments, is_permuted = statistics.counts.copy(), dict(statistics.moments), False
    counts = split_flat_array(flat_counts, network.cpt_shapes)
    families = [(*parents, child) for child, parents in enumerate(network.parents)]
    for variable in sorted(latent):
        axes = {family[-1]: family.index(variable) for family in families if variable in family}
        # [expert's state, learned state]: the log likelihood of the expert's pseudocounts.
        agreement = np.zeros((network.schema.cardinalities[variable],) * 2)
        for child, axis in axes.items():
            if (expert_counts := network.cpds[child].expert_counts) is not None:
                smoothed = counts[child] + 1
                logs = np.log(smoothed / smoothed.sum(axis=-1, keepdims=True))
                other_axes = [other for other in range(logs.ndim) if other != axis]
                agreement += np.tensordot(expert_counts, logs, (other_axes, other_axes))
        states, permutation = linear_sum_assignment(agreement, maximize=True)
        if np.isclose(agreement[states, permutation].sum(), agreement.trace(), rtol=1e-9):
            continue
        is_permuted = True
        for child, axis in axes.items():
            counts[child][...] = counts[child].take(permutation, axis)
            if child in moments:
                arrays = moments[child].count, moments[child].mean, moments[child].squares
                moments[child] = Moments(*(array.take(permutation, axis) for array in arrays))
    return replace(statistics, counts=flat_counts, moments=moments) if is_permuted else None

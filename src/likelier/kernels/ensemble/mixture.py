"""The likelihood of evidence under many naive Bayes models, one for each cluster."""

import math
from typing import NamedTuple

import numpy as np

from likelier.core.array_types import Float32Array, FloatArray, IntArray
from likelier.kernels.backoff import compute_smoothed_probability
from likelier.kernels.jit import compile_kernel

PRIOR_STRENGTH = 0.3
"""The equivalent sample size with which a cluster backs off to the marginal distribution."""
_MIN_CLUSTER_SIZE = np.float32(1e-3)
"""It gives a likelihood to a class with no rows."""


class Clustering(NamedTuple):
    """The training rows' clusters. Counts are divided by their group's marginal frequency."""

    assignments: IntArray
    """[partition, training row]: the row's cluster."""
    weights: FloatArray
    """[training row]."""
    counts: Float32Array
    """[group, cluster]."""
    increments: Float32Array
    """[group]: what a row of weight 1 adds to the count of its own group."""


@compile_kernel
def add_log_ratios(groups: IntArray, log_ratios: Float32Array, out: Float32Array) -> None:
    """Add to `out` [row, cluster] the `log_ratios` [group, cluster] of `groups` [row, column].

    Group 0 is a missing value, and is skipped.
    """
    for row in range(len(out)):
        totals = out[row]
        for group in groups[row]:
            if group:
                terms = log_ratios[group]
                for cluster in range(len(totals)):
                    totals[cluster] += terms[cluster]


@compile_kernel
def remove_own_counts(
    groups: IntArray, indices: IntArray, fit: Clustering, sizes: Float32Array, out: Float32Array
) -> None:
    """Remove training row `indices[row]` from its clusters, for each row of `groups` [row, column].

    This updates the cluster `sizes` and the log-likelihoods `out`, both [row, cluster].
    """
    for row in range(len(out)):
        weight = fit.weights[indices[row]]
        for cluster in fit.assignments[:, indices[row]]:
            size = max(sizes[row, cluster] - weight, 0.0)
            log_sum, product = 0.0, 1.0
            for group in groups[row]:
                if group:
                    count = max(fit.counts[group, cluster] - weight * fit.increments[group], 0.0)
                    product *= compute_smoothed_probability(count, size, PRIOR_STRENGTH, 1.0)
                    if not 1e-200 < product < 1e200:
                        log_sum, product = log_sum + math.log(product), 1.0
            sizes[row, cluster], out[row, cluster] = size, log_sum + math.log(product)


@compile_kernel
def mix_clusters(
    roots: Float32Array, sizes: Float32Array, offsets: IntArray, out: FloatArray
) -> None:
    """Fill `out` [2, class, row] with each class's mean of `roots`⁴ and of `roots` [row, cluster].

    The weights are `sizes` [row, cluster], which may have one row for all. Class c has the
    clusters from `offsets[c]` to `offsets[c + 1]`.
    """
    for row in range(len(roots)):
        for label in range(len(offsets) - 1):
            start, end = offsets[label], offsets[label + 1]
            values, weights = roots[row, start:end], sizes[min(row, len(sizes) - 1), start:end]
            power_sum = root_sum = weight_sum = np.float32(0)
            for cluster in range(len(values)):
                root, weight = values[cluster], weights[cluster] + _MIN_CLUSTER_SIZE
                power_sum += weight * (root * root) * (root * root)
                root_sum, weight_sum = root_sum + weight * root, weight_sum + weight
            out[0, label, row], out[1, label, row] = power_sum / weight_sum, root_sum / weight_sum

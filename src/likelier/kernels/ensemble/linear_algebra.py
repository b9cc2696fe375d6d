"""Linear algebra whose result for a row, unlike that of BLAS, is independent of the batch."""

import numpy as np

from likelier.core.array_types import BoolArray, Float32Array
from likelier.kernels.jit import compile_helper, compile_kernel

MAX_FEATURE_VALUE = np.float32(1000)
"""Far above that of any fitted model. It keeps imputed values finite for any model file."""
_SWEEP_COUNT = 6


@compile_helper
def _compute_weighted_sum(weights: Float32Array, inputs: Float32Array, out: Float32Array) -> None:
    """Set `out` [row] to `weights` [input] @ `inputs` [input, row], unrolled four times."""
    for row in range(len(out)):
        out[row] = 0
    unrolled_count = len(weights) // 4 * 4
    for i in range(0, unrolled_count, 4):
        x0, x1, x2, x3 = inputs[i], inputs[i + 1], inputs[i + 2], inputs[i + 3]
        w0, w1, w2, w3 = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for row in range(len(out)):
            out[row] += w0 * x0[row] + w1 * x1[row] + (w2 * x2[row] + w3 * x3[row])
    for i in range(unrolled_count, len(weights)):
        weight, values = weights[i], inputs[i]
        for row in range(len(out)):
            out[row] += weight * values[row]


@compile_kernel
def multiply_into(weights: Float32Array, inputs: Float32Array, out: Float32Array) -> None:
    """Set `out` [output, row] to `weights` [output, input] @ `inputs` [input, row]."""
    for output in range(len(weights)):
        _compute_weighted_sum(weights[output], inputs, out[output])


@compile_kernel
def impute_features(
    features: Float32Array, is_missing: BoolArray, regressions: Float32Array, scratch: Float32Array
) -> None:
    """Move the missing `features` [feature, row] towards their conditional means, by Gauss-Seidel.

    `regressions[feature]` predicts one feature from all the others. `scratch` is [row].
    """
    for _ in range(_SWEEP_COUNT):
        for feature in range(len(features)):
            has_missing = np.bool_(False)
            for row in range(len(scratch)):
                has_missing |= is_missing[feature, row]
            if has_missing:
                _compute_weighted_sum(regressions[feature], features, scratch)
                values = features[feature]
                for row in range(len(scratch)):
                    imputed = min(max(scratch[row], -MAX_FEATURE_VALUE), MAX_FEATURE_VALUE)
                    values[row] = imputed if is_missing[feature, row] else values[row]

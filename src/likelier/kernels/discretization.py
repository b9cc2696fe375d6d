"""Supervised cut points: entropy minimization with a description-length penalty."""

import math

from likelier.core.array_types import FloatArray, IntArray, StateArray
from likelier.kernels.jit import compile_kernel


@compile_kernel
def find_best_cut(
    values: FloatArray, labels: StateArray, n_log_n: FloatArray, scratch: IntArray
) -> tuple[int, float]:
    """Return the number of rows below the cut of least class entropy, and its net gain in nats.

    `values` is sorted, `labels` holds their classes, `n_log_n[n]` is n log n, and `scratch` is
    [2, class]. The gain is net of the cost of encoding the cut's index and one rate per class.
    """
    row_count, below, above = len(values), scratch[0], scratch[1]
    scratch[:] = 0
    class_count = 0
    for label in labels:
        class_count += above[label] == 0
        above[label] += 1
    best_cut, best_gain, distinct_count, purity = 0, 0.0, 1, 0.0
    for cut in range(1, row_count):
        label = labels[cut - 1]
        purity += n_log_n[below[label] + 1] - n_log_n[below[label]]
        purity += n_log_n[above[label] - 1] - n_log_n[above[label]]
        below[label] += 1
        above[label] -= 1
        if values[cut - 1] < values[cut]:
            distinct_count += 1
            gain = purity + n_log_n[row_count] - n_log_n[cut] - n_log_n[row_count - cut]
            if gain > best_gain:
                best_cut, best_gain = cut, gain
    return best_cut, best_gain - math.log(distinct_count) - class_count

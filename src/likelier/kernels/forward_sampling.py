"""Sampling of one node given its parents, by inverse transform."""

import numpy as np

from likelier.core.array_types import FloatArray, IntArray, StateArray
from likelier.kernels.counting import compute_entry_indices
from likelier.kernels.jit import compile_kernel

_LINEAR_SEARCH_SIZE = 8


@compile_kernel
def sample_states(
    states: StateArray,
    cardinalities: IntArray,
    family: IntArray,
    cdfs: FloatArray,
    uniforms: FloatArray,
    first_row: int,
    configurations: IntArray,
) -> None:
    """Sample the last node of `family` given the others, for `len(uniforms)` rows of `states`.

    `states` is [variable, row]. `cdfs` is [parent configuration, state], without the last state.
    `configurations` is a buffer as long as `uniforms`.
    """
    compute_entry_indices(states, cardinalities, family[:-1], first_row, configurations)
    output = states[family[-1], first_row:]
    for row in range(len(uniforms)):
        # An unsigned index skips the wraparound of negative indices.
        configuration, uniform = np.uint64(configurations[row]), uniforms[row]
        state, length = 0, cdfs.shape[1]
        while length > _LINEAR_SEARCH_SIZE:
            half = length // 2
            state += half * (cdfs[configuration, np.uint64(state + half - 1)] <= uniform)
            length -= half
        for index in range(state, state + length):
            state += cdfs[configuration, np.uint64(index)] <= uniform
        output[row] = state

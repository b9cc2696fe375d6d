"""Weighted contingency tables: the counting routine that all learners share."""

import numpy as np

from likelier.core.array_types import FloatArray, IntArray, StateArray
from likelier.kernels.jit import compile_helper, compile_kernel

_BLOCK_ROWS = 2048
"""Rows counted at a time, so that their entry indices stay in the L1 cache."""
_COPIES, _MAX_SMALL_TABLE = 4, 255
COUNTING_SCRATCH_SIZE = _BLOCK_ROWS + _COPIES * (_MAX_SMALL_TABLE + 1)
"""The length of the `scratch` argument of `count_families`."""
_MISSING_OFFSET = -(2**40)
"""Makes an entry index negative, whatever the other members add to it."""


@compile_helper
def compute_entry_indices(
    states: StateArray, cardinalities: IntArray, family: IntArray, first_row: int, out: IntArray
) -> int:
    """Write each row's index in the C-ordered table of `family`, and return the table's size.

    `states` is [variable, row], and `out` covers the rows from `first_row` on. The index is
    negative for a row in which a member of `family` is missing.
    """
    out[:] = 0
    stride = 1
    for member in family[::-1]:
        column = states[member, first_row : first_row + len(out)]
        for row in range(len(out)):
            state = column[row]
            out[row] += np.int32(state) * np.int32(stride) if state >= 0 else _MISSING_OFFSET
        stride *= cardinalities[member]
    return stride


@compile_helper
def _count_small_table(entries: IntArray, copies: IntArray, table: FloatArray, size: int) -> None:
    """Add 1 to `table` at each non-negative index in `entries`.

    In a small table, consecutive increments often hit one entry and serialize. So consecutive rows
    go to different `copies` of the table, whose extra first entry absorbs the negative indices.
    """
    copies[: _COPIES * (size + 1)] = 0
    for row in range(len(entries)):
        copies[np.uint64(_COPIES * max(entries[row] + 1, 0) + (row & _COPIES - 1))] += 1
    for index in range(_COPIES * size):
        table[np.uint64(index // _COPIES)] += copies[np.uint64(_COPIES + index)]


@compile_kernel
def count_families(
    states: StateArray,
    weights: FloatArray,
    cardinalities: IntArray,
    members: IntArray,
    member_starts: IntArray,
    table_starts: IntArray,
    scratch: IntArray,
    counts: FloatArray,
) -> None:
    """Add each row of `states`, [variable, row], to the table of every family observed in it.

    Family f is members[member_starts[f]:member_starts[f + 1]], and its table begins at
    counts[table_starts[f]]. Empty `weights` mean that each row has weight 1.
    """
    for first_row in range(0, states.shape[1], _BLOCK_ROWS):
        entries = scratch[: min(_BLOCK_ROWS, states.shape[1] - first_row)]
        for index in range(len(member_starts) - 1):
            family = members[member_starts[index] : member_starts[index + 1]]
            size = compute_entry_indices(states, cardinalities, family, first_row, entries)
            table = counts[table_starts[index] :]
            if not len(weights) and size <= min(_MAX_SMALL_TABLE, len(entries) // 8):
                _count_small_table(entries, scratch[_BLOCK_ROWS:], table, size)
                continue
            for row in range(len(entries)):
                if entries[row] >= 0:
                    weight = weights[first_row + row] if len(weights) else 1.0
                    table[np.uint64(entries[row])] += weight

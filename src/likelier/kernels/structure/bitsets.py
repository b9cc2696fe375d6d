"""Bit-parallel counting of a small family, 64 rows per operation."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from likelier.core.array_types import FloatArray, IntArray, StateArray
from likelier.kernels.jit import compile_helper, compile_kernel

type Words = NDArray[np.uint64]
NO_SET = -1


class Bitsets(NamedTuple):
    """For each state of a variable except state 0, the set of the rows that have it."""

    words: Words
    """[set, word]. The first sets are scratch, one for each member of the largest family."""
    shifts: Words
    """[word]: each row in the word has weight 2 ** shift."""
    first_sets: IntArray
    """[variable]: the set of its state 1, or `NO_SET` if the variable is not packed."""
    set_weights: FloatArray
    """[set]: the total weight of its rows."""
    total_weight: float
    stack: IntArray
    """[3, member]: scratch for the depth-first traversal."""


@intrinsic  # type: ignore[untyped-decorator]
def count_bits(typing_context: Any, word: Any) -> Any:
    """Return the population count of the integer `word`. Only kernels can call this."""
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@compile_kernel
def pack_column(column: StateArray, sets: Words) -> None:
    """Set bit i of sets[state - 1] where column[i] is that state. `column` fills every word."""
    for index in range(len(sets)):
        for word in range(sets.shape[1]):
            states, bits = column[word * 64 : word * 64 + 64], np.uint64(0)
            for bit in range(len(states)):
                bits |= np.uint64(states[bit] == index + 1) << np.uint64(bit)
            sets[index, word] = bits


@compile_helper
def _store_intersection(first: Words, second: Words, shifts: Words, out: Words) -> float:
    """Write the intersection of `first` and `second` to `out`, and return its weight."""
    weight = np.uint64(0)
    for word in range(len(out)):
        out[word] = bits = first[word] & second[word]
        weight += count_bits(bits) << shifts[word]
    return float(weight)


@compile_helper
def _count_intersection(first: Words, second: Words, shifts: Words) -> float:
    """Return the weight of the intersection of `first` and `second`."""
    weight = np.uint64(0)
    for word in range(len(first)):
        weight += count_bits(first[word] & second[word]) << shifts[word]
    return float(weight)


@compile_helper
def count_with_bitsets(
    bitsets: Bitsets, cardinalities: IntArray, family: IntArray, table: FloatArray
) -> None:
    """Fill the zeroed `table` with the counts of `family`.

    The entries are traversed depth first, with index 0 read as "any state", which needs no
    intersection. Empty subtrees are skipped, so it is fastest if state 0 is the most frequent.
    """
    words, shifts, first_sets, set_weights, total_weight, stack = bitsets
    states, prefix_sets, prefix_entries = stack[0], stack[1], stack[2]
    for depth in range(len(family)):
        states[depth], prefix_sets[depth], prefix_entries[depth] = 0, NO_SET, 0
    table[0] = total_weight
    depth, stride = len(family) - 1, 1
    while depth >= 0:
        member = family[depth]
        states[depth] += 1
        if states[depth] == cardinalities[member]:
            states[depth] = 0
            depth, stride = depth - 1, stride * cardinalities[member]
            continue
        row_set, prefix_set = first_sets[member] + states[depth] - 1, prefix_sets[depth]
        count = set_weights[row_set]
        if prefix_set != NO_SET and depth == len(family) - 1:
            count = _count_intersection(words[prefix_set], words[row_set], shifts)
        elif prefix_set != NO_SET:
            count = _store_intersection(words[prefix_set], words[row_set], shifts, words[depth])
            row_set = depth
        if count:
            entry = prefix_entries[depth] + states[depth] * stride
            table[entry] = count
            for deeper in range(depth + 1, len(family)):
                prefix_sets[deeper], prefix_entries[deeper] = row_set, entry
            depth, stride = len(family) - 1, 1
    # On each axis, subtract the other states from "any state" to leave state 0.
    stride = len(table)
    for member in family:
        span, stride = stride, stride // cardinalities[member]
        for start in range(0, len(table), span):
            for other_start in range(start + stride, start + span, stride):
                for offset in range(stride):
                    table[start + offset] -= table[other_start + offset]

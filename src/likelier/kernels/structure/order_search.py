"""Iterated local search over orders of the variables.

An order represents the graph in which each variable takes the best parents among the candidates
that precede it, so no graph has a cycle. A set of a variable's candidates is a bit mask.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from likelier.core.array_types import BoolArray, FloatArray, IntArray
from likelier.kernels.jit import (
    as_int64,
    compile_forceinline,
    compile_helper,
    compile_inline,
    compile_kernel,
)
from likelier.kernels.structure.local_scores import Scorer
from likelier.kernels.structure.parent_sets import (
    MAX_EXHAUSTIVE_VARIABLES,
    SearchSpace,
    hash_integer,
    select_parents,
    unpack_family,
)

_MAX_COST_PER_CALL = 4 * 10**8
"""The kernel then returns, so that Python can report progress and handle signals."""
_COST_PER_VARIABLE = 30
"""The cost of one pass over the order, in the units of `Scorer.cost`."""


class SearchState(NamedTuple):
    """The complete state of the search, which can be suspended and resumed."""

    order: IntArray
    available: IntArray
    """[variable]: the mask of the candidates that precede it."""
    parents: IntArray
    """[variable]: the mask of its parents."""
    scores: FloatArray
    """[variable]: its local score, or NaN if that and its parents are stale."""
    is_active: BoolArray
    """[variable]: whether moving it may improve the score."""
    best_order: IntArray
    best_score: FloatArray
    """[1]: the score of `best_order`."""
    is_marked: BoolArray
    """[variable]: scratch."""
    rng_state: IntArray
    """[1]: the counter of the random generator."""


@compile_forceinline
def _draw_integer(rng_state: IntArray, stop: int) -> int:
    """Return a pseudo-random integer in range(`stop`)."""
    rng_state[0] += 1
    return hash_integer(rng_state[0]) % stop


@compile_forceinline
def _get_bit(slots: NDArray[np.int8], child: int, parent: int) -> int:
    """Return the bit of `parent` in the masks of `child`, or 0 if it is not a candidate."""
    return (1 << slots[child, parent]) >> 1  # type: ignore[no-any-return]


@compile_helper
def _move_variable(slots: NDArray[np.int8], state: SearchState, start: int, end: int) -> None:
    """Move the variable at index `start` to index `end`, and mark the affected scores stale."""
    variable, step = state.order[start], 1 if end > start else -1
    for index in range(start, end, step):
        other = state.order[index] = state.order[index + step]
        for child, parent in ((variable, other), (other, variable)):
            if slots[child, parent]:
                state.available[child] ^= _get_bit(slots, child, parent)
                state.scores[child] = math.nan
    state.order[end] = variable


@compile_helper
def _find_index(order: IntArray, variable: int) -> int:
    index = 0
    while order[index] != variable:
        index += 1
    return index


@compile_inline
def _update_scores(
    scorer: Scorer, space: SearchSpace, state: SearchState, activate: bool, max_cost: int
) -> float:
    """Recompute the stale parents and scores; return the total, or NaN on exceeding `max_cost`.

    With `activate`, the old and new members of each changed family become active.
    """
    total = 0.0
    for child in range(len(state.order)):
        if math.isnan(state.scores[child]):
            if scorer.cost[0] > max_cost:
                return math.nan
            old_mask = state.parents[child]
            mask, state.scores[child] = select_parents(scorer, space, child, state.available[child])
            if activate and mask != old_mask:
                size = unpack_family(space.candidates, child, mask | old_mask, space.family)
                for member in space.family[:size]:
                    state.is_active[member] = True
            state.parents[child] = mask
        total += state.scores[child]
    return total


@compile_inline
def _find_best_index(
    scorer: Scorer, space: SearchSpace, state: SearchState, variable: int
) -> tuple[int, float]:
    """Return the best index for `variable` in the order, and the gain. Ties break at random."""
    available, others_gain, index = as_int64(0), 0.0, 0
    own_score = select_parents(scorer, space, variable, available)[1]
    best_index, best_score, current_score, tie_count = 0, own_score, own_score, 1
    for other in state.order:
        if other == variable:
            current_score = own_score + others_gain
            continue
        index += 1
        bit = _get_bit(space.slots, other, variable)
        if bit & space.required[other]:
            break
        if bit:
            toggled_score = select_parents(scorer, space, other, state.available[other] ^ bit)[1]
            change = toggled_score - state.scores[other]
            others_gain += change if state.available[other] & bit else -change
        if space.slots[variable, other]:
            available |= _get_bit(space.slots, variable, other)
            own_score = select_parents(scorer, space, variable, available)[1]
        score = own_score + others_gain
        if score > best_score + scorer.tolerance:
            best_index, best_score, tie_count = index, score, 1
        elif score >= best_score - scorer.tolerance:
            tie_count += 1
            if _draw_integer(state.rng_state, tie_count) == 0:
                best_index = index
    return best_index, best_score - current_score


@compile_helper
def _perturb_order(space: SearchSpace, state: SearchState) -> None:
    """Reverse a random arc: move the child, and its ancestors in between, before the parent.

    One time in three, any preceding candidate may act as the parent. A small problem is shuffled
    instead, with each variable staying after its required parents.
    """
    order, rng_state, family = state.order, state.rng_state, space.family
    if len(order) <= MAX_EXHAUSTIVE_VARIABLES:
        for index in range(1, len(order)):
            child, destination = order[index], _draw_integer(rng_state, index + 1)
            for earlier in range(destination, index):
                if _get_bit(space.slots, child, order[earlier]) & space.required[child]:
                    destination = earlier + 1
            _move_variable(space.slots, state, index, destination)
        return
    child = _draw_integer(rng_state, len(order))
    mask = state.parents[child]
    if mask == 0 or _draw_integer(rng_state, 3) == 0:
        mask = state.available[child]
    if mask == 0:
        return
    size = unpack_family(space.candidates, child, mask, family)
    destination = _find_index(order, family[_draw_integer(rng_state, size - 1)])
    child_index = _find_index(order, child)
    for variable in range(len(order)):
        state.is_marked[variable] = variable == child
    for variable in order[child_index:destination:-1]:
        if state.is_marked[variable]:
            size = unpack_family(space.candidates, variable, state.parents[variable], family)
            for member in family[:size]:
                state.is_marked[member] = True
    for index in range(destination + 1, child_index + 1):
        if state.is_marked[order[index]]:
            _move_variable(space.slots, state, index, destination)
            destination += 1


@compile_helper
def _accept_or_revert(slots: NDArray[np.int8], state: SearchState, accept: bool) -> None:
    """Copy `order` to `best_order` if `accept` is true; otherwise restore `best_order`."""
    for index in range(len(state.order)):
        if accept:
            state.best_order[index] = state.order[index]
        elif state.order[index] != state.best_order[index]:
            _move_variable(slots, state, _find_index(state.order, state.best_order[index]), index)


@compile_helper
def _draw_active_variable(state: SearchState) -> int:
    """Return an active variable by reservoir sampling, or -1 if there is none."""
    selected, active_count = -1, 0
    for variable in range(len(state.is_active)):
        if state.is_active[variable]:
            active_count += 1
            if _draw_integer(state.rng_state, active_count) == 0:
                selected = variable
    return selected


@compile_kernel
def optimize_order(
    scorer: Scorer, space: SearchSpace, state: SearchState, remaining: int, budget: int
) -> int:
    """Climb to a local optimum, then perturb and climb `remaining` times, accepting no worse order.

    No perturbation starts once `scorer.cost` exceeds `budget`. Returns -1 when finished, or the
    perturbations that remain when it suspends itself after `_MAX_COST_PER_CALL`.
    """
    max_cost = scorer.cost[0] + _MAX_COST_PER_CALL
    activate = is_converged = False
    while True:
        score = _update_scores(scorer, space, state, activate, max_cost)
        if math.isnan(score):
            return remaining
        scorer.cost[0] += _COST_PER_VARIABLE * len(state.order)
        if is_converged:
            if remaining == 0 or scorer.cost[0] > budget:
                return -1
            _perturb_order(space, state)
            remaining, activate, is_converged = remaining - 1, True, False
            continue
        if scorer.cost[0] > max_cost:
            return remaining
        variable = _draw_active_variable(state)
        if variable >= 0 and score > -math.inf:
            index, gain = _find_best_index(scorer, space, state, variable)
            _move_variable(space.slots, state, _find_index(state.order, variable), index)
            state.is_active[variable] = False
            # A move along a plateau activates nothing, or the climb might never end.
            activate = gain > 100 * scorer.tolerance
        else:
            accept = score >= state.best_score[0] - scorer.tolerance
            if accept:
                state.best_score[0] = score
            _accept_or_revert(space.slots, state, accept)
            activate, is_converged = False, True

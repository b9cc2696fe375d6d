"""Gibbs sampling of missing values, given the rest of their rows."""

import math

from likelier.core.array_types import FloatArray, IntArray, StateArray
from likelier.kernels.jit import compile_kernel


@compile_kernel
def resample_variable(
    states: StateArray,
    cardinalities: IntArray,
    members: IntArray,
    member_starts: IntArray,
    log_cpts: FloatArray,
    cpt_starts: IntArray,
    families: IntArray,
    rows: IntArray,
    uniforms: FloatArray,
    odds: FloatArray,
) -> None:
    """Redraw the variable families[0] in the given `rows` of `states`, [variable, row].

    `families` lists the variable and its children. `members` and `log_cpts` hold every variable's
    family and CPT, laid out as for `count_families`. `uniforms` has a draw for each of `rows`, and
    `odds`, [state], is scratch.
    """
    variable = families[0]
    for index, row in enumerate(rows):
        odds[:] = 0.0
        states[variable, row] = 0
        for family in families:
            entry, stride = 0, 0
            for member in members[member_starts[family] : member_starts[family + 1]]:
                entry = entry * cardinalities[member] + states[member, row]
                stride = 1 if member == variable else stride * cardinalities[member]
            for state in range(len(odds)):
                odds[state] += log_cpts[cpt_starts[family] + entry + state * stride]
        max_log_odds, total = max(odds), 0.0
        for state in range(len(odds)):
            total += math.exp(odds[state] - max_log_odds)
            odds[state] = total
        for state in range(len(odds) - 1):
            states[variable, row] += odds[state] < uniforms[index] * total

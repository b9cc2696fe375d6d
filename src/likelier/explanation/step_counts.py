"""The counts and the pseudocounts from which a figure in an explanation follows."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from likelier.conjugate.estimators import compute_entry_weights
from likelier.core.array_types import FloatArray
from likelier.core.evidence import Evidence
from likelier.core.labels import LabelDict, State
from likelier.core.schema import Variable
from likelier.network.bayesian_network import BayesianNetwork
from likelier.network.dirichlet_prior import FIXED_SAMPLE_SIZE
from likelier.network.tabular_cpd import DirichletCPT
from likelier.reporting.report import format_number

_RELATIVE_TOLERANCE = 1e-9

type Counts = Mapping[State, tuple[float, float]]
"""By state of the target: the numerator and the denominator of a relative frequency."""


class Frequency(NamedTuple):
    """A smoothed relative frequency. Arrays are [numerator or denominator, state of the target]."""

    counts: FloatArray
    weights: FloatArray
    """The counts plus the pseudocounts that the estimator takes from the prior."""

    def compute_ratios(self) -> FloatArray:
        """Return [state]: the frequency, or 0 where its denominator is 0."""
        numerators, denominators = self.weights
        ratios: FloatArray = numerators / np.where(denominators > 0, denominators, np.inf)
        return ratios

    def matches_figures(self, figures: FloatArray) -> bool:
        """Return whether `figures`, [state], equal the frequency wherever they are not NaN."""
        errors = np.abs(self.compute_ratios() - figures)
        return not (errors > _RELATIVE_TOLERANCE * figures).any()

    def label_counts(self, target: Variable) -> tuple[Counts, Counts]:
        """Return the counts and the pseudocounts, by state of `target`."""
        counts, pseudocounts = (
            LabelDict(zip(target.states, zip(*pairs.tolist(), strict=True), strict=True))
            for pairs in (self.counts, self.weights - self.counts)
        )
        return counts, pseudocounts


def count_target_states(
    network: BayesianNetwork, evidence: Evidence, target: int
) -> Frequency | None:
    """Return the frequency of each state of `target`, in the rows that match the interventions."""
    states = np.full(len(network.schema), -1)
    intervened = list(evidence.intervened_variables)
    states[intervened] = evidence.state_indices[intervened, 0]
    if (entries := _select_entries(network, target, states.tolist())) is None:
        return None
    sums = entries.reshape(2, -1, entries.shape[-1]).sum(axis=1)
    return Frequency(*(np.array([row, np.full(len(row), row.sum())]) for row in sums))


def count_observation(
    network: BayesianNetwork, evidence: Evidence, node: int, target: int
) -> Frequency | None:
    """Return the frequency of the observation of `node`, in the rows that match its parents.

    Return None unless `target` is one of the parents, and the observation is a set of states.
    """
    parents, states = network.parents[node], evidence.state_indices[:, 0].tolist()
    likelihood = evidence.likelihoods.get(node)
    if target not in parents or not (likelihood is None or np.isin(likelihood, (0, 1)).all()):
        return None
    if (entries := _select_entries(network, node, states)) is None:
        return None
    axis = 1 + sum(states[parent] < 0 for parent in parents[: parents.index(target)])
    shape = 2, entries.shape[axis], -1, entries.shape[-1]
    sums = entries.swapaxes(1, axis).reshape(shape).sum(axis=2)
    numerators = sums[..., states[node]] if likelihood is None else sums @ likelihood
    return Frequency(*np.array([numerators, sums.sum(axis=-1)]).swapaxes(0, 1))


def _select_entries(network: BayesianNetwork, node: int, states: list[int]) -> FloatArray | None:
    """Return [count or weight, *unobserved parents, state] from the CPT of `node`, if it has any.

    `states` has each variable's state index, which is negative if it is unobserved.
    """
    cpd = network.cpds[node]
    if not isinstance(cpd, DirichletCPT) or not cpd.counts.any():
        return None
    key = tuple(slice(None) if states[i] < 0 else states[i] for i in network.parents[node])
    counts, alpha = cpd.counts[key], cpd.pseudocounts.alpha[key]
    return np.array([counts, compute_entry_weights(counts, alpha, network.estimator)])


def format_frequency(counts: tuple[float, float], pseudocounts: tuple[float, float]) -> str:
    """Return a (numerator, denominator) pair of `counts` plus `pseudocounts` as a fraction.

    >>> format_frequency((7, 10), (0, 0)), format_frequency((7, 10), (1 / 3, 2))
    ('(7/10)', '(7+0.333)/(10+2)')
    """
    if pseudocounts[1] > FIXED_SAMPLE_SIZE / 2:
        return "(fixed)"
    terms = list(map(_format_sum, counts, pseudocounts, strict=True))
    if any(addend for _, addend in terms):
        return "/".join(f"({count}{addend or '+0'})" for count, addend in terms)
    return f"({'/'.join(count for count, _ in terms)})"


def _format_sum(count: float, pseudocount: float) -> tuple[str, str]:
    """Return `count` and the signed `pseudocount`, or "" for 0, to four digits of their sum."""
    decimals = max(3 - math.floor(math.log10(count + pseudocount or count or 1)), 0)
    count, pseudocount = round(count, decimals), round(pseudocount, max(decimals, 1))
    addend = f"{'+' if pseudocount > 0 else '−'}{format_number(abs(pseudocount))}"
    return format_number(count), addend if pseudocount else ""

"""The leave-one-out impact of each observation on a posterior, and the state that it follows."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from likelier.core.array_types import FloatArray
from likelier.core.labels import LabelDict, State, format_label
from likelier.core.schema import Variable
from likelier.reporting.report import (
    NumberCell,
    Report,
    format_change,
    format_count,
    format_percent,
)

MAX_REPORTED_OBSERVATIONS = 40
_MAX_REPORTED_STATES = 3
_MIN_RELATIVE_CHANGE = 1e-4  # A smaller change in a probability is below its printed digits.


class Influence(NamedTuple):
    """The effect of removing one observation from the evidence."""

    variable: str
    finding: str
    """The observation as text."""
    without: Mapping[State, float]
    """The posterior without it."""
    change: float
    """What it adds to the probability of the explanation's `state`."""
    distance: float
    """The total variation distance between the two posteriors."""


class StateSelection(NamedTuple):
    """The indices of the target's states that an explanation follows."""

    best: int
    explained: int
    """The state that weights and changes refer to."""
    displayed: int
    """The state that reports and plots follow."""
    is_explicit: bool


def select_states(
    target: Variable, prior: FloatArray, posterior: FloatArray, state: Any
) -> StateSelection:
    """Select the label `state` or, if it is None, the best state; but display the rarer of two."""
    best = int(np.argmax(posterior))
    if state is not None:
        index = target.get_state_index(state)
        return StateSelection(best, index, index, is_explicit=True)
    has_rarer_state = len(prior) == 2 and not math.isclose(*prior)
    displayed = int(np.argmin(prior)) if has_rarer_state else best
    return StateSelection(best, best, displayed, is_explicit=False)


def rank_observations(
    target: Variable,
    observations: Sequence[tuple[str, str]],
    posterior: FloatArray,
    leave_one_out: Sequence[FloatArray],
    selection: StateSelection,
) -> list[Influence]:
    """Return the impacts in descending order of distance, or of change in an explicit state.

    `observations` are (variable, text) pairs. `leave_one_out` has the posterior without each.
    """
    posteriors = np.reshape(leave_one_out, (-1, len(posterior)))
    differences = posterior - posteriors
    changes, distances = differences[:, selection.explained], np.abs(differences).sum(axis=1) / 2
    sizes = distances
    if selection.is_explicit or len(posterior) == 2:
        # Of two states, the less probable one has the same distances with more significant digits.
        state = int(np.argmin(posterior)) if len(posterior) == 2 else selection.explained
        scale = np.fmax.reduce(posteriors[:, state], initial=posterior[state])
        sizes = np.abs(differences[:, state]) / (scale or 1)
    # Rounding keeps ties in their input order, whatever their last digits.
    order = np.argsort(-np.nan_to_num(sizes).round(11), kind="stable").tolist()
    impacts = []
    for index in order:
        (name, text), without = observations[index], label_states(target, posteriors[index])
        change, distance = float(changes[index]), float(distances[index])
        impacts.append(Influence(name, text, without, change, distance))
    return impacts


def differs_from_prior(prior: FloatArray, posteriors: Sequence[FloatArray]) -> bool:
    """Return whether any of `posteriors` differs from `prior` in the digits that are printed."""
    return not (np.abs(np.array(posteriors) - prior) <= _MIN_RELATIVE_CHANGE * prior).all()


def describe_uninformative_evidence(target: str, observation_count: int) -> str:
    """Return the note for an answer that `observation_count` observations leave at its prior."""
    reason = "no finding changes its probabilities" if observation_count else "nothing is observed"
    return f"No evidence bears on {target}: {reason}, so the answer is the prior."


def build_impact_reports(
    state: State, probability: float, impacts: Sequence[Influence]
) -> list[Report]:
    """Return a report of the largest `impacts` on the `probability` of `state`, if any."""
    rows = [
        [
            finding,
            format_percent(without[state]),
            NumberCell(f"{format_change(without[state], probability)} points"),
        ]
        for _, finding, without, _, distance in impacts[:MAX_REPORTED_OBSERVATIONS]
        if not np.isnan(distance)
    ]
    header = ["finding", f"P({format_label(state)}) without it", "it adds"]
    omitted = len(impacts[MAX_REPORTED_OBSERVATIONS:])
    notes = [f"Not shown: {format_count(omitted, 'finding')} of lower impact."] if omitted else []
    return [Report("What matters most", header, rows, notes)] if rows else []


def label_states(variable: Variable, values: FloatArray) -> LabelDict[float]:
    """Return the array `values`, [state], as {state: value}."""
    return LabelDict(zip(variable.states, values.tolist(), strict=True))


def list_top_states(
    probabilities: Mapping[State, float], required: State, count: int = _MAX_REPORTED_STATES
) -> list[State]:
    """Return the `count` most probable states, with the state `required` last if it is not one."""
    states = sorted(probabilities, key=lambda state: -probabilities[state])[:count]
    return states if required in states else [*states[:-1], required]

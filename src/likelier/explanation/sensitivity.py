"""Sensitivity analysis: the derivatives of a posterior with respect to the CPT entries."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from likelier.conjugate.estimators import sum_other_entries
from likelier.core.array_types import FloatArray
from likelier.core.evidence import Evidence
from likelier.core.labels import State, format_label
from likelier.inference.exact.compiled_network import CompiledNetwork
from likelier.inference.exact.queries import compute_expected_counts, compute_log_joint
from likelier.inference.exact.undefined_parameters import mask_undefined
from likelier.reporting.report import NumberCell, Report, Result, format_probability

_PARAMETER_FLOOR = 1e-60  # Replaces 0, so that expected count / parameter gives the derivative.
_MIN_DERIVATIVE = 1e-30  # A smaller derivative is an artifact of that floor.


class Sensitivity(NamedTuple):
    """The entry P(variable = state | given), and the derivative of the posterior by it.

    The other entries of its CPT row covary proportionally.
    """

    variable: str
    state: State
    given: Mapping[str, State]
    probability: float
    derivative: float

    @property
    def entry(self) -> str:
        """The entry as text."""
        given = ", ".join(f"{name} = {format_label(state)}" for name, state in self.given.items())
        return f"P({self.variable} = {format_label(self.state)}{' | ' + given if given else ''})"

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values, with states as text."""
        given = {name: format_label(state) for name, state in self.given.items()}
        return self._asdict() | {"state": format_label(self.state), "given": given}


class Sensitivities(Result, list[Sensitivity]):
    """CPT entries, in descending order of absolute derivative.

    >>> import likelier as lk
    >>> answer = lk.build_network({"rain": {"yes": 0.25, "no": 0.75}}).query("rain")
    >>> [(item.entry, round(item.derivative, 3)) for item in answer.sensitivity("yes")]
    [('P(rain = yes)', 1.0)]
    """

    def __init__(self, event: str, entries: list[Sensitivity]) -> None:
        super().__init__(entries)
        self.event = event
        """The event whose probability is differentiated, such as `rain = yes`."""
        self.notes = [] if entries else ["No single entry has a nonzero derivative."]

    def collect_fields(self) -> dict[str, list[Sensitivity]]:
        return {"entries": list(self)}

    def build_reports(self) -> list[Report]:
        rows = [
            [
                item.entry,
                format_probability(item.probability),
                NumberCell(f"{item.derivative:+.3g}"),
            ]
            for item in self
        ]
        title = f"What P({self.event}) is most sensitive to"
        return [Report(title, ["table entry", "now", "derivative"], rows, self.notes)]


def rank_parameters(
    compiled: CompiledNetwork, evidence: Evidence, target: int, state: int, max_count: int
) -> Sensitivities:
    """Return up to `max_count` entries that affect P(`target` = `state` | evidence)."""
    network, schema, entries = compiled.network, compiled.network.schema, []
    # Increasing an entry from zero can make an undefined CPT row reachable.
    derivatives = mask_undefined(
        compiled, lambda variant: _compute_derivatives(variant, evidence, target, state), 0.0
    )
    count = min(max_count, np.count_nonzero(derivatives))
    for index in np.argsort(-np.abs(derivatives), kind="stable")[:count].tolist():
        node, row, column = compiled.locate_parameter(index)
        key = schema.names[node], schema[node].states[column], network.get_parent_states(node, row)
        probability, derivative = float(compiled.parameters[index]), float(derivatives[index])
        entries.append(Sensitivity(*key, probability, derivative))
    event = f"{schema.names[target]} = {format_label(schema[target].states[state])}"
    return Sensitivities(event, entries)


def _compute_derivatives(
    compiled: CompiledNetwork, evidence: Evidence, target: int, state: int
) -> FloatArray:
    """Return [parameter]: the derivative of the posterior, or 0 for an entry that is not listed."""
    parameters = np.maximum(compiled.parameters, _PARAMETER_FLOOR)
    compiled, derivatives = compiled.with_parameters(parameters), np.zeros(len(parameters))
    log_joint = compute_log_joint(compiled, evidence, target)
    if not (probability := np.exp(log_joint[state] - np.logaddexp.reduce(log_joint))):
        return derivatives
    state_counts = compute_expected_counts(compiled, evidence.with_state(target, state), [target])
    difference = state_counts - compute_expected_counts(compiled, evidence, [target])
    difference[np.abs(difference) <= 1e-12 * state_counts] = 0.0
    log_gradient = probability * difference  # With respect to the log of each parameter.
    for node, cardinality in enumerate(compiled.network.schema.cardinalities):
        if node in compiled.network.continuous_cpds or cardinality == 1:
            continue
        gradient, cpt, out = (
            compiled.get_cpt_view(array, node) for array in (log_gradient, parameters, derivatives)
        )
        out[:] = gradient / cpt - sum_other_entries(gradient) / sum_other_entries(cpt)
        if cardinality == 2:  # The two derivatives are opposite, so only one is listed.
            listed_state = state if node == target else max(evidence.state_indices[node, 0], 0)
            out[:, 1 - listed_state] = 0
    derivatives[(np.abs(derivatives) < _MIN_DERIVATIVE) | compiled.undefined_mask] = 0.0
    return derivatives

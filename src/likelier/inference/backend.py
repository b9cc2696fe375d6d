"""The protocol of an inference method, and the checks that all methods share.

To add a method, write a class that implements `InferenceBackend`, and return it from
`likelier.model.backend_selection.BackendSelector.select_backend`.
"""

from collections.abc import Sequence
from typing import NamedTuple, NoReturn, Protocol

from likelier.core.array_types import FloatArray
from likelier.core.errors import LimitError, UndefinedError
from likelier.core.evidence import Evidence
from likelier.core.labels import format_label
from likelier.network.bayesian_network import BayesianNetwork
from likelier.reporting.report import format_count

MAX_ARRAY_SIZE = 2**31 - 1
"""The largest array that kernels address, with 32-bit offsets."""
_MAX_QUERY_VARIABLES = 30


class SampledPosterior(NamedTuple):
    """A Monte Carlo estimate of a posterior. Both arrays are [joint state]."""

    probabilities: FloatArray
    standard_errors: FloatArray
    effective_sample_size: float
    log_evidence: float


type Posterior = FloatArray | SampledPosterior
"""Exact probabilities, [joint state], or an estimate of them. The last variable varies fastest."""


class InferenceBackend(Protocol):
    """An inference method for one network. Threads may share an instance.

    `evidence` has one row. A method raises `UndefinedError` if the result does not exist, and
    `LimitError` if it needs more than `memory_limit`.
    """

    network: BayesianNetwork
    memory_limit: int
    """In bytes."""

    def compute_posterior(self, evidence: Evidence, query_variables: Sequence[int]) -> Posterior:
        """Return P(`query_variables` | `evidence`). The variable indices must be ascending."""

    def compute_marginals(self, evidence: Evidence) -> Sequence[Posterior]:
        """Return the posterior of each variable, in schema order."""

    def compute_log_evidence(self, evidence: Evidence) -> float:
        """Return log P(`evidence`), which is a log density if it has continuous values."""


def count_joint_states(network: BayesianNetwork, variables: Sequence[int], max_bytes: int) -> int:
    """Return the size of a posterior over `variables`, or raise if it exceeds a limit."""
    cardinalities, count = network.schema.cardinalities, 1
    for variable in variables:
        count *= cardinalities[variable]
    if 8 * count > max_bytes or count > MAX_ARRAY_SIZE or len(variables) > _MAX_QUERY_VARIABLES:
        raise LimitError(
            t"The posterior would have {count:,} states over "
            t"{format_count(len(variables), 'variable')}; the limits are {format_bytes(max_bytes)} "
            t"and {_MAX_QUERY_VARIABLES} variables. Query fewer, or use {'most_probable':ref}."
        )
    return count


def raise_undefined_row(network: BayesianNetwork, node: int, configuration: int) -> NoReturn:
    """Report that a result depends on a row of the CPT of `node` for which `mle` has no data."""
    name, states = network.schema.names[node], network.get_parent_states(node, configuration)
    given = ", ".join(f"{parent} = {format_label(state)}" for parent, state in states.items())
    data = "too few distinct values" if node in network.continuous_cpds else "no rows"
    raise UndefinedError(
        f"The posterior depends on {name!r}{' given ' + given if given else ''}, for which there "
        f"are {data}, so maximum likelihood leaves it undefined. Use the estimator 'bayes'.",
        variable=name,
    )


def format_bytes(byte_count: float) -> str:
    """Return `byte_count` to three digits, in a binary unit.

    >>> format_bytes(3 * 1024**2)
    '3 MiB'
    """
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if byte_count < 1000:
            return f"{byte_count:.3g} {unit}"
        byte_count /= 1024
    return f"{byte_count:.3g} TiB"

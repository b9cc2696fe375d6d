"""The exact inference backend."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from likelier.core.array_types import FloatArray
from likelier.core.evidence import Evidence
from likelier.inference.exact import queries
from likelier.inference.exact.compiled_network import CompiledNetwork
from likelier.inference.exact.credible_intervals import ParameterPosterior
from likelier.network.bayesian_network import BayesianNetwork


@dataclass
class VariableElimination:
    """An exact `InferenceBackend`. It compiles `network` on first use."""

    network: BayesianNetwork
    memory_limit: int

    @cached_property
    def compiled(self) -> CompiledNetwork:
        return CompiledNetwork(self.network, self.memory_limit)

    @cached_property
    def parameter_posterior(self) -> ParameterPosterior:
        """The source of credible intervals. The estimator of `network` must be `bayes`."""
        if (network := self.network.discount_imputed_statistics()) is self.network:
            return ParameterPosterior(self.compiled)
        return ParameterPosterior(CompiledNetwork(network, self.memory_limit))

    def compute_posterior(self, evidence: Evidence, query_variables: Sequence[int]) -> FloatArray:
        return queries.compute_posterior(self.compiled, evidence, query_variables)

    def compute_marginals(self, evidence: Evidence) -> list[FloatArray]:
        marginals = queries.compute_marginals(self.compiled, evidence)
        return [marginals[start:end] for start, end in pairwise(self.compiled.state_offsets)]

    def compute_log_evidence(self, evidence: Evidence) -> float:
        return queries.compute_log_evidence(self.compiled, evidence)

import numpy as np
import pytest

from likelier.core.errors import UndefinedError
from likelier.inference.exact import queries
from likelier.inference.exact.compiled_network import CompiledNetwork
from likelier.kernels.elimination import execution, records
from tests import oracle


@pytest.mark.parametrize("max_cardinality", [4, 9])
def test_joint_posterior_and_log_evidence_match_enumeration(max_cardinality):
    options = {"include_impossible": True, "max_cardinality": max_cardinality}
    for network, evidence, variables, joint in oracle.make_random_queries(300, 0, **options):
        compiled = CompiledNetwork(network)
        assert np.exp(queries.compute_log_evidence(compiled, evidence)) == oracle.expect_close(
            joint.sum()
        )
        if joint.any():
            posterior = queries.compute_posterior(compiled, evidence, variables)
            assert posterior == oracle.expect_close(oracle.compute_posterior(joint, variables))
            continue
        with pytest.raises(UndefinedError, match="impossible") as raised:
            queries.compute_posterior(compiled, evidence, variables)
        conflict = set(map(network.schema.get_index, raised.value.fields["variables"]))
        subset = evidence.drop_variables(set(evidence.list_observed()) - conflict)
        assert not oracle.enumerate_joint(network, subset).any()


@pytest.mark.parametrize("splits_passes", [False, True])
def test_marginals_match_enumeration(splits_passes, monkeypatch):
    if splits_passes:
        monkeypatch.setattr(queries, "_MIN_SPLIT_COST", 1)
        monkeypatch.setattr(CompiledNetwork, "try_execute", lambda *_: False)
    for network, evidence, _, joint in oracle.make_random_queries(300, 1, max_cardinality=9):
        expected = [oracle.compute_posterior(joint, [node]) for node in range(joint.ndim)]
        marginals = queries.compute_marginals(CompiledNetwork(network), evidence)
        assert marginals == oracle.expect_close(np.concatenate(expected))


def test_log_space_gives_posterior_and_marginals_when_the_total_underflows():
    for network, evidence, variables, joint in oracle.make_random_queries(100, 2):
        if not evidence.likelihoods:
            continue
        compiled, expected = CompiledNetwork(network), oracle.compute_posterior(joint, variables)
        flags = compiled.create_flags(variables) | records.REQUIRED
        inputs = compiled.build_inputs(evidence, flags)[0]
        inputs.row_values[1] -= 1000
        inputs.row_values[0] = 0
        totals = np.zeros((1, compiled.state_offsets[-1]))
        outputs = records.Outputs(np.empty((1, len(expected))), np.empty(1), totals)
        compiled.execute_task(inputs, outputs, records.MARGINALS, records.ALL_COMPONENTS)
        assert np.exp(outputs.log_evidence[0]) < execution._MIN_LINEAR_TOTAL
        assert outputs.posteriors[0] == oracle.expect_close(expected)
        for node, cardinality in enumerate(joint.shape):
            if cardinality > 1 and evidence.state_indices[node, 0] < 0:
                marginal = totals[0, compiled.state_offsets[node] :][:cardinality]
                assert marginal == oracle.expect_close(oracle.compute_posterior(joint, [node]))


@pytest.mark.parametrize("maximizes_all", [False, True])
def test_map_assignment_attains_the_maximum(maximizes_all):
    for network, evidence, variables, joint in oracle.make_random_queries(200, 3):
        nodes = list(range(joint.ndim)) if maximizes_all else variables
        states, log_value = queries.compute_map_assignment(
            CompiledNetwork(network), evidence, nodes
        )
        marginal = oracle.marginalize_joint(joint, nodes).reshape([joint.shape[i] for i in nodes])
        assert marginal[tuple(states)] == oracle.expect_close(marginal.max())
        assert np.exp(log_value) == oracle.expect_close(marginal.max())

"""The rows of a dataset whose target is observed."""

from dataclasses import dataclass
from functools import cached_property, partial

from likelier.core.dataset import BatchFunction, Dataset, EncodedBatch, Summable
from likelier.core.schema import MISSING, Schema


@dataclass(frozen=True, eq=False)
class LabeledDataset:
    """A view of the `Dataset` `source` without the rows that lack the variable at index `target`.

    EM would label such rows by the model's own assumptions, and then count them as evidence.
    """

    source: Dataset
    target: int

    @property
    def schema(self) -> Schema:
        return self.source.schema

    @property
    def row_count(self) -> int:
        """Exact if `sample` holds every row, and otherwise estimated from it."""
        sampled_count = len(self.source.sample)
        if not (unsampled_count := self.source.row_count - sampled_count):
            return len(self.sample)
        return len(self.sample) + max(unsampled_count * len(self.sample) // sampled_count, 1)

    @cached_property
    def sample(self) -> EncodedBatch:
        return _select_labeled(self.source.sample, self.target)

    def map_reduce[Total: Summable](self, schema: Schema, function: BatchFunction[Total]) -> Total:
        target = self.schema[self.target]
        if target.name in schema.names:
            index = schema.names.index(target.name)
            return self.source.map_reduce(schema, partial(_map_labeled, function, index))
        extended = Schema((*schema, target))
        function = partial(_map_converted, function, extended, schema)
        return self.source.map_reduce(extended, partial(_map_labeled, function, len(schema)))


def _select_labeled(batch: EncodedBatch, target: int) -> EncodedBatch:
    is_labeled = batch.state_indices[target] != MISSING
    return batch if is_labeled.all() else batch.select_rows(is_labeled)


def _map_labeled[Total](function: BatchFunction[Total], target: int, batch: EncodedBatch) -> Total:
    return function(_select_labeled(batch, target))


def _map_converted[Total](
    function: BatchFunction[Total], source: Schema, schema: Schema, batch: EncodedBatch
) -> Total:
    return function(batch.convert_schema(source, schema))

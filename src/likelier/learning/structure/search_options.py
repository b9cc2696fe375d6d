"""The options of the structure search: its score and its constraints."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from likelier.core import limits
from likelier.core.array_types import BoolArray
from likelier.core.errors import InvalidOptionError, NetworkError, OptionError, QuestionError
from likelier.core.labels import suggest_labels
from likelier.core.schema import Schema
from likelier.core.validation import check_integer
from likelier.graph.dag import DAG, sort_topologically
from likelier.kernels.structure.local_scores import SCORES
from likelier.network.bayesian_network import compute_cpt_shapes


@dataclass(frozen=True)
class SearchOptions:
    """The score to maximize, and the constraints on the graph."""

    score: str = "qnml"
    require: Sequence[Sequence[str]] = ()
    """(parent, child) arcs that the graph must have."""
    forbid: Sequence[Sequence[str]] = ()
    """(parent, child) arcs that it must not have. The reverse arcs remain allowed."""
    tiers: Sequence[Sequence[str]] = ()
    """Groups of names, earliest first. No arc runs from a later tier to an earlier one."""
    max_parents: int | None = None
    seed: int = 0
    max_rounds: int | None = None
    """A limit on the rounds of the search, for a caller that needs speed. It is no user option."""
    max_bytes: int | None = None
    """Likewise, a strict limit on the memory that inference in the graph may need."""

    def __post_init__(self) -> None:
        if self.score not in SCORES:
            suggestion = suggest_labels(self.score, SCORES)
            raise OptionError(t"There is no {'score':ref} {self.score!r}. {suggestion}")
        if self.max_parents is not None:
            object.__setattr__(self, "max_parents", check_integer("max_parents", self.max_parents))
        for option in ("require", "forbid", "tiers"):
            object.__setattr__(self, option, _check_groups(option, getattr(self, option)))

    @property
    def parent_limit(self) -> int:
        """`max_parents`, capped by the limit on any network."""
        requested = limits.MAX_PARENTS if self.max_parents is None else self.max_parents
        return min(requested, limits.MAX_PARENTS)

    def resolve_constraints(self, schema: Schema, leaves: Collection[int]) -> tuple[DAG, BoolArray]:
        """Return the required arcs, and the forbidden ones as a mask [child, parent].

        The variables in `leaves` may have no children. Raises if no graph meets the constraints.
        """
        names, forbidden = schema.names, np.eye(len(schema), dtype=np.bool_)
        forbidden[:, list(leaves)] = True
        earlier: list[int] = []
        for tier in self._resolve_names(schema, "tiers"):
            if repeated := {names[index] for index in set(tier).intersection(earlier)}:
                raise OptionError(t"{min(repeated)!r} is in two {'tiers':ref}. Keep it in one.")
            forbidden[np.ix_(earlier, tier)] = True
            earlier += tier
        for parent, child in self._resolve_names(schema, "forbid"):
            forbidden[child, parent] = True
        parents: list[set[int]] = [set() for _ in schema]
        for parent, child in self._resolve_names(schema, "require"):
            if parent in leaves:
                raise OptionError(t"{'leaves':ref} cannot be parents; got {names[parent]!r}.")
            if forbidden[child, parent] and parent != child:
                raise OptionError(
                    t"The arc {names[parent]!r} -> {names[child]!r} is required, but "
                    t"{'forbid':ref} or {'tiers':ref} excludes it. Drop one of the constraints."
                )
            parents[child].add(parent)
        required = tuple(map(tuple, map(sorted, parents)))
        try:
            sort_topologically(required, names)
        except NetworkError as error:
            raise OptionError(t"{error} Drop one of them from {'require':ref}.") from None
        compute_cpt_shapes(schema, required)  # Raises if the CPTs exceed a limit.
        for name, parent_count in zip(names, map(len, required), strict=True):
            if parent_count > self.parent_limit:
                raise OptionError(
                    t"The required parents of {name!r} ({parent_count}) exceed {'max_parents':ref} "
                    t"({self.max_parents}). Increase it, or drop arcs from {'require':ref}."
                )
        return required, forbidden

    def _resolve_names(self, schema: Schema, option: str) -> list[list[int]]:
        try:
            return [list(map(schema.get_index, group)) for group in getattr(self, option)]
        except QuestionError as error:
            raise OptionError(t"In {option:ref}: {error}", **error.fields) from None


def _check_groups(option: str, groups: Any) -> tuple[tuple[Any, ...], ...]:
    """Return `groups` as tuples of names. A set is rejected wherever the order matters."""
    has_pairs = option != "tiers"
    constraint = "a list of (parent, child) pairs" if has_pairs else "a list of lists of names"

    def check_items(value: Any, is_ordered: bool, length: int | None = None) -> tuple[Any, ...]:
        invalid_types = (str, set, frozenset) if is_ordered else str
        if isinstance(value, Iterable) and not isinstance(value, invalid_types):
            items = tuple(value)
            if length in (None, len(items)):
                return items
        raise InvalidOptionError.from_constraint(option, constraint, repr(value))

    groups = () if groups is None else check_items(groups, is_ordered=not has_pairs)
    return tuple(check_items(group, has_pairs, 2 if has_pairs else None) for group in groups)

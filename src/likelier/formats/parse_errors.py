"""The errors that several readers raise. `dispatch.read_network` adds the file's path."""

from likelier.core.errors import LimitError
from likelier.network.builder import DeclarationError

_MAX_QUOTED_LENGTH = 60


def build_syntax_error(expected: str, token: str, line: int) -> DeclarationError:
    """Return the error for `token` where the grammar requires what `expected` describes.

    An empty `token` is the end of the file.
    """
    excerpt = token[:_MAX_QUOTED_LENGTH] + "..." if len(token) > _MAX_QUOTED_LENGTH else token
    actual = repr(excerpt) if token else "the end of the file"
    return DeclarationError(f"Expected {expected}, but found {actual}.", line)


def build_node_type_error(name: str, node_type: str, line: int) -> DeclarationError:
    """Return the error for variable `name`, whose `node_type` is not a discrete chance node."""
    problem = f"{name!r} is of type {node_type!r}, which is not supported."
    return DeclarationError(f"{problem} Give it discrete states and a CPT, or remove it.", line)


def build_limit_error(quantity: str, limit: int, line: int | None = None) -> LimitError:
    """Return the error for a `quantity`, such as "nesting depth", that exceeds `limit`."""
    return LimitError(f"The {quantity} exceeds the limit of {limit:,}.", line=line, limit=limit)

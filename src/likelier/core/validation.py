"""Checks on numeric arguments. `name` is an option's name, or a description of the value."""

from collections.abc import Callable, Iterator, Mapping
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from likelier.core.array_types import BoolArray, FloatArray
from likelier.core.errors import InvalidOptionError, OptionError
from likelier.core.labels import format_label, format_labels
from likelier.core.schema import Variable

type Constraint = Literal["finite", "> 0", ">= 0", "an integer >= 0", "true or false (1 or 0)"]

_PREDICATES: dict[Constraint, Callable[[FloatArray], BoolArray]] = {
    "finite": np.isfinite,
    "> 0": lambda values: values > 0,
    ">= 0": lambda values: values >= 0,
    "an integer >= 0": lambda values: (values >= 0) & (values == np.floor(values)),
    "true or false (1 or 0)": lambda values: (values == 0) | (values == 1),
}
_build_error = InvalidOptionError.from_constraint


def check_array(name: str, value: Any, constraint: Constraint) -> FloatArray:
    """Return a number or a sequence of numbers as a flat array that satisfies `constraint`."""
    if isinstance(value, str | bytes | Mapping):
        raise _build_error(name, "numbers", type(value).__name__)
    try:
        array = np.atleast_1d(np.asarray(list(value) if isinstance(value, Iterator) else value))
        if array.dtype.kind in "mMc":
            raise TypeError(f"dtype {array.dtype}")
        array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise _build_error(name, "plain numbers", f"{type(value).__name__} ({error})") from None
    if array.ndim > 1:
        raise _build_error(name, "a flat sequence", f"shape {array.shape}")
    for required in ("finite", constraint):
        if not (is_valid := _PREDICATES[required](array)).all():
            raise _build_error(name, required, format_label(array[~is_valid][0]))
    return array


def check_scalar(name: str, value: Any, constraint: Constraint) -> float:
    """Return `value` as one float that satisfies `constraint`."""
    if np.iterable(value) or value is None or (constraint == "> 0" and isinstance(value, bool)):
        raise _build_error(name, "one number", type(value).__name__)
    return float(check_array(name, value, constraint)[0])


def check_integer(name: str, value: Any, minimum: int = 0) -> int:
    """Return `value` as an int >= `minimum`. A bool is rejected, and a long int is not rounded."""
    number = value if isinstance(value, Integral) else check_scalar(name, value, "finite")
    if isinstance(value, bool) or number != int(number) or int(number) < minimum:
        raise _build_error(name, f"an integer >= {minimum}", str(value))
    return int(number)


def check_state_values(
    name: str, variable: Variable, values: Mapping[Any, Any], constraint: Constraint
) -> FloatArray:
    """Return {state: number} as an array [state], with NaN for each omitted state."""
    indices = list(map(variable.get_state_index, values))
    if len(set(indices)) < len(indices):
        raise OptionError(f"{name} must name each state once; got {format_labels(values)}.")
    array = np.full(variable.cardinality, np.nan)
    array[indices] = check_array(name, list(values.values()), constraint)
    return array


def compute_tail_mass(level: Any) -> float:
    """Check a credible `level`, and return the mass outside its interval on each side."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise _build_error("level", "between 0 and 1, such as 0.95", repr(level))
    return (1 - float(level)) / 2

"""Detection of results that depend on CPT rows for which `mle` has no data.

A `CompiledNetwork` substitutes uniform distributions for such rows, and its `perturbed` copy
substitutes pseudorandom ones. A result is undefined exactly when the two differ.
"""

from collections.abc import Callable
from typing import NoReturn

import numpy as np

from likelier.core.array_types import FloatArray
from likelier.inference.backend import raise_undefined_row
from likelier.inference.exact.compiled_network import CompiledNetwork

type Computation = Callable[[CompiledNetwork], FloatArray]


def mask_undefined(
    compiled: CompiledNetwork, compute: Computation, fill_value: float = np.nan
) -> FloatArray:
    """Return `compute(compiled)`, with `fill_value` at each undefined index of its first axis."""
    values = compute(compiled)
    if compiled.has_undefined:
        perturbed = compute(compiled.perturbed)
        is_close = np.isclose(values, perturbed, rtol=1e-9, atol=1e-13, equal_nan=True)
        values[~is_close.all(axis=tuple(range(1, values.ndim)))] = fill_value
    return values


def raise_undefined(compiled: CompiledNetwork, expected_counts: FloatArray) -> NoReturn:
    """Report the undefined row that has the largest of `expected_counts`, [parameter]."""
    index = int(np.argmax(np.where(compiled.undefined_mask, expected_counts, -1.0)))
    raise_undefined_row(compiled.network, *compiled.locate_parameter(index)[:2])

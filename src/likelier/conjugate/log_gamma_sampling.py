"""Gamma draws on the log scale, from which Beta and Dirichlet draws are derived too."""

import numpy as np
from numpy.typing import NDArray

from likelier.core.array_types import FloatArray

_MIN_ALPHA = 1e-300
"""Below this, log(U) / alpha would overflow."""
_BLOCK_SIZE = 65_536
"""The draws generated at a time, so that the temporary arrays stay in the CPU cache."""
_MIN_VECTORIZED_SIZE = 4_000
"""For fewer draws, one call to NumPy's sampler is faster than many array operations."""


def sample_log_gamma(alpha: FloatArray, draw_count: int, rng: np.random.Generator) -> FloatArray:
    """Return the logs of Gamma(`alpha`) draws [entry, draw]; -inf only where `alpha` is zero.

    A draw with a small alpha underflows to zero, but its log does not: Gamma(alpha) is
    Gamma(alpha + 1) × U^(1 / alpha), for a uniform U.
    """
    is_small = alpha < 1.0
    shape, log_draws = alpha + is_small, np.empty((len(alpha), draw_count))
    if log_draws.size < _MIN_VECTORIZED_SIZE:
        np.log(rng.standard_gamma(shape[:, None], log_draws.shape), out=log_draws)
    else:
        step = max(_BLOCK_SIZE // draw_count, 1)
        for start in range(0, len(alpha), step):
            _sample_by_rejection(shape[start : start + step], rng, log_draws[start : start + step])
    if is_small.any():
        corrections = rng.standard_exponential((np.count_nonzero(is_small), draw_count))
        corrections *= 1 / np.maximum(alpha[is_small], _MIN_ALPHA)[:, None]
        log_draws[is_small] -= corrections
        log_draws[alpha == 0.0] = -np.inf
    return log_draws


def _sample_by_rejection(shape: FloatArray, rng: np.random.Generator, out: FloatArray) -> None:
    """Fill `out` [entry, draw] with log-Gamma draws by Marsaglia and Tsang's method.

    A proposal is center × (1 + step)³, for a normal step. Steps are in single precision, which
    NumPy vectorizes. The center is in double precision, so that a huge `shape` keeps its small
    relative variance. NumPy's sampler replaces the few rejected proposals.
    """
    center = shape - 1 / 3
    normal = _sample_standard_normal(out.size, rng).reshape(out.shape)
    steps = normal * (1 / 3 / np.sqrt(center)).astype(np.float32)[:, None]
    uniform = rng.random(out.shape, np.float32)
    # The squeeze: P(rejection) <= normal⁴ / (108 × center × min(1, 1 + step)).
    undecided = np.flatnonzero(uniform * np.minimum(1 + steps, 1) <= np.square(normal * steps) / 12)
    with np.errstate(invalid="ignore", divide="ignore"):
        np.log(np.add(steps, 1.0, out=out, dtype=np.float64), out=out)
        out *= 3
        out += np.log(center)[:, None]
        entries, step = undecided // out.shape[1], steps.take(undecided).astype(np.float64)
        remainder = np.log1p(step) - step * (1 - step * (0.5 - step / 3))
        is_rejected = ~(np.log1p(-uniform.take(undecided)) < 3 * center[entries] * remainder)
    out.put(undecided[is_rejected], np.log(rng.standard_gamma(shape[entries[is_rejected]])))


def _sample_standard_normal(count: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """Return `count` draws by the Box–Muller method. Single precision truncates a tail of 10⁻⁸."""
    pairs = rng.random((2, (count + 1) // 2), np.float32)
    radius, angle = np.sqrt(-2 * np.log(1 - pairs[0])), 2 * np.pi * pairs[1]
    np.cos(angle, out=pairs[0])
    np.sin(angle, out=pairs[1])
    pairs *= radius
    return pairs.ravel()[:count]

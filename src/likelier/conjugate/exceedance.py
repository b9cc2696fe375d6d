"""P(X > Y) for two independent Beta variables, or two independent Gamma variables."""

import numpy as np
lazy from scipy import special

from likelier.core.array_types import FloatArray

type Hyperparameters = tuple[float, float]

_NODES_PER_PANEL = 20
_MAX_LOG_ODDS = 700.0
"""Beyond this a probability underflows, and the tail of a Beta is a power law."""


def compute_gamma_exceedance(first: Hyperparameters, second: Hyperparameters) -> float:
    """Return P(X > Y) for X ~ Gamma(*`first`) and Y ~ Gamma(*`second`), each (shape, rate).

    At unit rates Y / (X + Y) has a Beta distribution, so the result is one value of its CDF.
    """
    log_odds = np.log([second[1]]) - np.log(first[1])
    return float(_compute_beta_cdf(log_odds, second[0], first[0])[0])


def compute_beta_exceedance(first: Hyperparameters, second: Hyperparameters) -> float:
    """Return P(X > Y) for X ~ Beta(*`first`) and Y ~ Beta(*`second`): the mean of Y's CDF at X.

    The integral is over log-odds, where every Beta density is smooth and unimodal.
    """
    nodes, weights = _build_quadrature(first, second)
    mass = weights * _compute_relative_density(nodes, *first)
    return float(np.sum(mass * _compute_beta_cdf(nodes, *second)) / mass.sum())


def _build_quadrature(first: Hyperparameters, second: Hyperparameters) -> tuple[FloatArray, ...]:
    """Return the nodes and weights of Gauss–Legendre panels that double in width outwards.

    They start from each Beta's mode, and from that of their product, where distant tails overlap.
    """
    radius = _MAX_LOG_ODDS / min(max(min(first), 1e-300), 0.5)
    edge_groups = []
    for alpha, beta in np.array([first, second, np.add(first, second)]) + 1:
        center, width = np.log(alpha / beta), np.sqrt(1 / alpha + 1 / beta)
        offsets = np.exp2(np.arange(np.log2(width) - 1, np.log2(radius) + 1))
        edge_groups += [center - offsets, center + offsets]
    edges = np.unique(np.concatenate(edge_groups))
    half_widths = np.diff(edges)[:, None] / 2
    nodes, weights = np.polynomial.legendre.leggauss(_NODES_PER_PANEL)
    return (edges[:-1, None] + half_widths * (1 + nodes)).ravel(), (half_widths * weights).ravel()


def _compute_relative_density(log_odds: FloatArray, alpha: float, beta: float) -> FloatArray:
    """Return a Beta's density over `log_odds` divided by its maximum, which avoids cancellation."""
    offset = log_odds - (np.log(alpha) - np.log(beta))
    with np.errstate(over="ignore"):
        alpha_term = alpha * _compute_log_mixture(-offset, beta, alpha)
        return np.exp(-(alpha_term + beta * _compute_log_mixture(offset, alpha, beta)))


def _compute_log_mixture(offset: FloatArray, weight: float, other_weight: float) -> FloatArray:
    """Return log((weight × e^offset + other_weight) / (weight + other_weight)), for any offset."""
    near_zero = np.log1p(weight / (weight + other_weight) * np.expm1(np.clip(offset, -1.0, 1.0)))
    log_odds = np.log(weight) - np.log(other_weight)
    elsewhere = np.logaddexp(offset - np.logaddexp(0, -log_odds), -np.logaddexp(0, log_odds))
    return np.where(np.abs(offset) < 1.0, near_zero, elsewhere)


def _compute_beta_cdf(log_odds: FloatArray, alpha: float, beta: float) -> FloatArray:
    """Return a Beta's CDF at `log_odds`, from the nearer end so that neither tail rounds away."""
    # The split is off center: just under 1/2, `betainc` is inaccurate for huge, equal parameters.
    is_lower, distance = log_odds < -1, np.abs(log_odds)
    cdf = np.empty(len(log_odds))
    cdf[is_lower] = special.betainc(alpha, beta, special.expit(log_odds[is_lower]))
    cdf[~is_lower] = special.betaincc(beta, alpha, special.expit(-log_odds[~is_lower]))
    power = np.where(is_lower, alpha, beta)
    with np.errstate(over="ignore"):
        log_tail = np.minimum(-power * distance - np.log(power) - special.betaln(alpha, beta), 0.0)
    asymptote = np.where(is_lower, np.exp(log_tail), -np.expm1(log_tail))
    return np.where(distance > _MAX_LOG_ODDS, asymptote, cdf)

"""Numbers as the repr of a conjugate family shows them."""


def format_values(*values: float) -> str:
    """Return `values` separated by commas: integers to 12 digits, and other numbers to 6."""
    return ", ".join(f"{value:.12g}" if value % 1 == 0 else f"{value:.6g}" for value in values)


def format_quantity(count: float, singular: str, plural: str) -> str:
    """Return `count` followed by the noun that agrees with it."""
    return f"{format_values(count)} {singular if count == 1 else plural}"

"""The colors of all plots."""

INK = "#1f2933"
MUTED = "#66727f"
GREY = "#9aa5b1"
FAINT = "#e4e7eb"
# These three are distinguishable with color-vision deficiency.
BLUE = "#1f6fb2"
ORANGE = "#e08a1e"
GREEN = "#12937a"
PALE_BLUE = "#9cc0e0"

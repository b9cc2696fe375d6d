"""Measures, wraps and truncates labels, and finds fonts for them. Widths are in inches."""

import re
import warnings
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cache
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple

lazy from matplotlib import font_manager
lazy from matplotlib.textpath import text_to_path

from likelier.core.diagnostics import emit_warning
from likelier.core.labels import format_label
from likelier.reporting.report import escape_controls

_LINE_BREAK = re.compile(r"(?<!=) (?!=)")
"""A line is not broken inside `name = value` if it can be broken elsewhere."""
_SANS_SERIF = re.compile("Sans|Gothic|Hei")
_MAX_LINE_LENGTH = 240
"""In characters. A longer line fits no plot, so it need not be measured."""
_MIN_COMMON_PREFIX = 6
"""A common prefix of at least this many characters may be elided."""


class Font(NamedTuple):
    """A font's size in points and its weight, named as matplotlib's text properties."""

    size: float
    weight: str = "normal"

    def measure_width(self, line: str) -> float:
        font = font_manager.FontProperties(**self._asdict())
        font.set_family([*font.get_family(), *find_fallback_fonts(line)])
        with warnings.catch_warnings(action="ignore"):  # Missing glyphs are reported above.
            width, _, _ = text_to_path.get_text_width_height_descent(line, font, ismath=False)
        return width / 72

    def truncate_text(self, label: str, max_width: float) -> str:
        """Return `label` on one line, without its middle: labels often differ at the end."""
        text = escape_controls(label)

        def elide_middle(length: int) -> str:
            head, tail = text[: length - length // 3], text[len(text) - length // 3 :]
            return text if length == len(text) else f"{head.rstrip()}…{tail.lstrip()}"

        return elide_middle(self._find_max_length(elide_middle, len(text), max_width))

    def wrap_text(self, label: str, max_width: float, max_lines: int = 2) -> str:
        """Return `label` on up to `max_lines` lines, the last of which may be truncated."""
        text = escape_controls(" ".join(label.split()))
        end = self._find_max_length(lambda length: text[:length], len(text), max_width)
        if max_lines == 1 or end == len(text):
            return self.truncate_text(text, max_width)
        breaks = [match.start() for match in _LINE_BREAK.finditer(text, 0, end + 2)]
        end = max((index for index in breaks if end / 2 <= index <= end), default=end)
        return f"{text[:end].rstrip()}\n{self.wrap_text(text[end:], max_width, max_lines - 1)}"

    def fit_labels(self, labels: Iterable[Any], max_width: float, wrap: bool = False) -> list[str]:
        """Truncate or `wrap` `labels`. If some would then be equal, elide their common prefix.

        >>> Font(10).fit_labels([f"sales in the {side} region" for side in ("north", "south")], 1.1)
        ['…north region', '…south region']
        """
        texts = list(map(format_label, labels))
        fitted = [(self.wrap_text if wrap else self.truncate_text)(t, max_width) for t in texts]
        groups: dict[str, list[int]] = {}
        for index, text in enumerate(texts):
            groups.setdefault(text[:_MIN_COMMON_PREFIX], []).append(index)
        for indices in groups.values():
            group = [texts[index] for index in indices]
            if len({fitted[index] for index in indices}) < len(set(group)):
                prefix_length = sum(takewhile(bool, map(eq, min(group), max(group), strict=False)))
                start = group[0].rfind(" ", 2, prefix_length) + 1
                if not start or prefix_length - start >= _MIN_COMMON_PREFIX:  # No word starts near.
                    start = prefix_length - 2
                suffixes = self.fit_labels((f"…{text[start:]}" for text in group), max_width, wrap)
                for index, suffix in zip(indices, suffixes, strict=True):
                    fitted[index] = suffix
        return fitted

    def _find_max_length(self, get_line: Callable[[int], str], length: int, width: float) -> int:
        """Return the largest n <= `length` for which `get_line(n)` fits in `width`."""
        if length <= _MAX_LINE_LENGTH and self.measure_width(get_line(length)) <= width:
            return length
        lengths = range(1, min(length, _MAX_LINE_LENGTH))
        return bisect_right(lengths, width, key=lambda n: self.measure_width(get_line(n)))


def find_fallback_fonts(text: str) -> list[str]:
    """Return installed font families for the characters of `text` that the default font lacks."""
    if text.isascii():
        return []
    default_path = font_manager.findfont(font_manager.FontProperties())
    if not (missing := set(map(ord, text.replace("\n", ""))) - _read_code_points(default_path)):
        return []
    # The "Last Resort" font has a placeholder glyph for every character.
    paths = {f.name: f.fname for f in font_manager.fontManager.ttflist if "Last" not in f.name}
    families = []
    for family in sorted(paths, key=lambda name: (not _SANS_SERIF.search(name), name)):
        if missing and not missing.isdisjoint(code_points := _read_code_points(paths[family])):
            families.append(family)
            missing -= code_points
    if missing:
        emit_warning(
            "No font that matplotlib knows has every character of these labels, so some are drawn "
            "as boxes. Install one that does, such as Noto Sans CJK, and delete the font list in "
            "matplotlib.get_cachedir()."
        )
    return families


@cache
def _read_code_points(font_path: str) -> frozenset[int]:
    try:
        return frozenset(font_manager.get_font(font_path).get_charmap())
    except OSError, RuntimeError:  # The cached font list may name a font that was removed.
        return frozenset()

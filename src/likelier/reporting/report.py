"""Reports, rendered as text or HTML, and the `Result` contract that builds on them."""

import html
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

lazy from rich.cells import cell_len, chop_cells
lazy from rich.console import Console, ConsoleOptions, RenderResult
lazy from rich.segment import Segment

lazy from likelier.reporting.json_encoding import JsonObject, encode_json_value

_PAGE_WIDTH = 100
_BAR_WIDTH = 24
_SHORT_HEADING = 12
_SHORT_LABEL = 28
_GAP = "  "
_SMALL_PROBABILITY = 0.00995  # Below it, one decimal of a percentage is under two digits.
_TINY_PROBABILITY = 0.995e-6  # Below it, scientific notation is shorter.
_ROUNDING_ERROR = 1e-13  # A smaller difference from 1 has no significant digits.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


class BarCell(NamedTuple):
    """A probability drawn as a length."""

    fraction: float


class NumberCell(str):
    """A right-aligned cell."""


type ReportCell = str | BarCell
type _Line = list[tuple[str, str]]
"""Runs of text, each with its style."""


def format_percent(probability: float) -> NumberCell:
    """Return `probability` as a percentage, with two digits or more of it and of its complement.

    Within 1e-6 of 0 or 1, it is a plain probability in scientific notation.

    >>> [format_percent(p) for p in (0.1948, 0.0, 3.2e-6, 1 - 3.2e-6, 3.2e-9, 1 - 3.2e-9)]
    ['19.5%', '0%', '0.00032%', '99.99968%', '3.2e-09', '1−3.2e-09']
    """
    if math.isnan(probability):
        return NumberCell("–")
    if probability <= 0 or probability > 1 - _ROUNDING_ERROR:
        return NumberCell(f"{probability:z.0%}")
    if (tail := min(probability, 1 - probability)) < _TINY_PROBABILITY:
        return NumberCell(f"{'1−' if probability > 0.5 else ''}{tail:.1e}")
    return NumberCell(f"{probability:.{max(_count_decimals(tail) - 2, 1)}%}")


def format_probability(probability: float, digits: int = 4) -> NumberCell:
    """As `format_number`, but a `probability` that would round to 1 keeps its complement's digits.

    >>> format_probability(0.19481), format_probability(1 - 3.2e-6)
    ('0.1948', '0.9999968')
    """
    text, tail = format_number(probability, digits), 1 - probability
    if text != "1" or tail < _ROUNDING_ERROR:
        return text
    if tail < _TINY_PROBABILITY:
        return format_percent(probability)
    return format_number(probability, _count_decimals(tail))


def format_change(before: float, after: float) -> str:
    """Return the change between two probabilities in percentage points, with its sign.

    If both are near 0 or near 1, it has two significant digits.

    >>> format_change(0.5, 0.25), format_change(1e-6, 4.2e-6)
    ('-25.0', '+0.00032')
    """
    change, tail = after - before, max(min(p, 1 - p) for p in (before, after))
    is_significant = abs(change) > max(tail / 1000, _ROUNDING_ERROR * after)
    if is_significant and max(tail, abs(change)) < _SMALL_PROBABILITY:
        return f"{100 * change:+#.2g}"
    return f"{100 * change:+z.1f}"


def _count_decimals(number: float) -> int:
    """Return the number of decimals that show two significant digits of `number`."""
    return 1 - int(f"{number:.1e}".partition("e")[2])


def format_number(number: float, digits: int = 4) -> NumberCell:
    """Return `number` to `digits` significant digits, or in full if it is large."""
    if math.isnan(number):
        return NumberCell("–")
    return NumberCell(f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:.{digits}g}")


def format_count(count: float, noun: str) -> str:
    """Return `count` with `noun`, pluralized.

    >>> format_count(1, "row"), format_count(2500, "row")
    ('1 row', '2,500 rows')
    """
    return f"{format_number(count)} {noun}{'' if count == 1 else 's'}"


def escape_controls(text: str) -> str:
    """Return `text` with control characters escaped, so that a terminal does not execute them."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


@dataclass(frozen=True, repr=False)
class Report:
    """A title, a table and some notes, any of which may be empty."""

    title: str = ""
    header: Sequence[str] = ()
    rows: Sequence[Sequence[ReportCell]] = ()
    notes: Sequence[str] = ()
    narrow_table: Report | None = None
    """Another header and rows, which replace these where they would not fit the page's width."""

    def _split_table(self, width: int, width_index: int = 2) -> list[list[_Column]]:
        columns = [
            _Column(self.header[index] if self.header else "", cells)
            for index, cells in enumerate(zip(*self.rows, strict=True))
        ]
        sections = _split_columns(columns, width, width_index)
        if len(sections) > 1 and self.narrow_table:
            return self.narrow_table._split_table(width, width_index + 1)
        return sections

    def _render_lines(self, width: int) -> Iterator[_Line]:
        if self.title:
            yield from ([(line, "bold")] for line in _wrap_text(escape_controls(self.title), width))
        for index, section in enumerate(self._split_table(width)):
            yield from [[]] * bool(index)
            yield from _render_table(section, _fit_widths(section, width))
        for note in self.notes:
            yield from ([(line, "")] for line in _wrap_text(escape_controls(note), width))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for line in self._render_lines(options.max_width):
            for text, style in line:
                yield Segment(text, console.get_style(style) if style else None)
            yield Segment.line()

    def __repr__(self) -> str:
        lines = self._render_lines(_PAGE_WIDTH)
        return "\n".join("".join(text for text, _ in line).rstrip() for line in lines)

    def _repr_html_(self) -> str:
        head = "".join(f"<th>{_escape_html(name)}</th>" for name in self.header)
        body = "".join(f"<tr>{''.join(map(_render_html_cell, row))}</tr>" for row in self.rows)
        table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        notes = "".join(f"<p>{_escape_html(note)}</p>" for note in self.notes)
        # The classes stop notebooks from reading a label's dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>{_escape_html(self.title)}</b>'
            f"{table if self.rows else ''}{notes}</div>"
        )


class _Column:
    """A column's cells, and its acceptable widths.

    Rich's own tables break a bar or a number across lines when they are narrow, and take seconds
    over a large network.
    """

    def __init__(self, heading: str, cells: Sequence[ReportCell]) -> None:
        self.heading = escape_controls(heading)
        self.cells = [
            cell if isinstance(cell, BarCell) else escape_controls(cell) for cell in cells
        ]
        self.is_numeric = any(isinstance(cell, NumberCell) for cell in cells)
        self.is_bar = any(isinstance(cell, BarCell) for cell in cells)
        texts = {cell for cell in self.cells if isinstance(cell, str)}
        full_width = max(1, cell_len(self.heading), *map(cell_len, texts))
        unbroken = texts if self.is_numeric else {w for text in texts for w in text.split(" ")}
        word_width = max(1, *map(cell_len, (*unbroken, *self.heading.split(" "))))
        # Widest first. Each step costs the reader more than the last.
        if self.is_bar:
            self.widths = (_BAR_WIDTH, _BAR_WIDTH // 2, *[_BAR_WIDTH // 3] * 3)
        elif self.is_numeric:
            short = max(word_width, min(full_width, _SHORT_HEADING))
            self.widths = (full_width, short, short, word_width, max(2, *map(cell_len, texts)))
        else:
            label, word = min(full_width, _SHORT_LABEL), min(word_width, _SHORT_LABEL)
            self.widths = (full_width, full_width, label, word, min(full_width, 6))


def _sum_widths(widths: Sequence[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _split_columns(columns: list[_Column], max_width: int, width_index: int) -> list[list[_Column]]:
    """Split `columns` into sections that fit `max_width`, each repeating the label columns.

    `width_index` selects the narrowest of each column's `widths` that is preferred to a split.
    """
    first = next((index for index, c in enumerate(columns) if c.is_numeric), len(columns))
    labels, groups = columns[:first], list[list[_Column]]()
    for column in columns[first:]:
        if column.heading or not groups:
            groups.append([])
        groups[-1].append(column)
    sections = [labels + groups[0] if groups else labels]
    for group in groups[1:]:
        if _sum_widths([c.widths[width_index] for c in sections[-1] + group]) > max_width:
            sections.append(list(labels))
        sections[-1] += group
    return sections if columns else []


def _fit_widths(columns: list[_Column], max_width: int) -> list[int]:
    widths = [min(column.widths[0], max_width) for column in columns]
    for step in (1, 2, 3, 4):
        for _ in range(_sum_widths(widths) - max_width):
            slack = [width - c.widths[step] for width, c in zip(widths, columns, strict=True)]
            if max(slack) <= 0:
                break
            widths[slack.index(max(slack))] -= 1
    return widths


def _render_table(columns: list[_Column], widths: list[int]) -> Iterator[_Line]:
    def render_row(cells: Sequence[ReportCell], style: str) -> Iterator[_Line]:
        stacks = [
            [_render_bar(cell, width)] if isinstance(cell, BarCell) else _wrap_text(cell, width)
            for cell, width in zip(cells, widths, strict=True)
        ]
        for texts in zip_longest(*stacks, fillvalue=""):
            line: _Line = []
            for column, text, width in zip(columns, texts, widths, strict=True):
                padding = " " * (width - cell_len(text))
                before, after = (padding, "") if column.is_numeric else ("", padding)
                cell_style = style or ("cyan" if column.is_bar else "")
                line += [(before, ""), (text, cell_style), (after + _GAP, "")]
            yield line[:-1]

    if any(headings := [column.heading for column in columns]):
        yield from render_row(headings, "dim")
    for cells in zip(*(column.cells for column in columns), strict=True):
        yield from render_row(cells, "")


def _wrap_text(text: str, width: int) -> list[str]:
    """Return lines of at most `width` terminal cells, in which a Korean letter takes two."""
    if cell_len(text) <= width:
        return [text]
    lines: list[str] = []
    for word in text.split():
        if lines and cell_len(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            lines += chop_cells(word, width)
    return lines or [""]


def _render_bar(bar: BarCell, width: int) -> str:
    fraction = 0 if math.isnan(bar.fraction) else bar.fraction
    full_count, eighths = divmod(round(fraction * width * 8), 8)
    return ("█" * full_count + " ▏▎▍▌▋▊▉"[eighths].strip()).ljust(width, "·")


def _escape_html(text: str) -> str:
    return html.escape(text).replace("$", "<span>$</span>")


def _render_html_cell(cell: ReportCell) -> str:
    if isinstance(cell, BarCell):
        filled = f'<div style="width:{cell.fraction:.1%};height:1em;background:#3b7dbf"></div>'
        return f'<td><div style="width:12em;background:#8882">{filled}</div></td>'
    side = "right" if isinstance(cell, NumberCell) else "left"
    return f'<td style="text-align:{side}">{_escape_html(cell)}</td>'


class Result(ABC):
    """The contract of every result: it prints as its reports, and converts to strict JSON."""

    __slots__ = ()

    @abstractmethod
    def build_reports(self) -> Sequence[Report]: ...

    @abstractmethod
    def collect_fields(self) -> Mapping[str, Any]:
        """Return the fields of `to_dict`, as any values that `encode_json_value` accepts."""

    def to_dict(self) -> JsonObject:
        """Return the result as strict JSON values, in which a non-finite number is None."""
        fields: JsonObject = encode_json_value(dict(self.collect_fields()))
        return fields

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self.build_reports()))

    def _repr_html_(self) -> str:
        return "".join(report._repr_html_() for report in self.build_reports())


class RecordResult(Result):
    """A dataclass result whose fields are exactly the keys of `to_dict`."""

    def collect_fields(self) -> Mapping[str, Any]:
        return vars(self)

"""Progress on standard error: a bar on a terminal, and otherwise a periodic line."""

from collections.abc import Callable
from time import monotonic

lazy from rich.console import Console
lazy from rich.progress_bar import ProgressBar
lazy from rich.status import Status
lazy from rich.table import Table

_BAR_DELAY_SECONDS = 0.5
_BAR_INTERVAL_SECONDS = 0.1
_LINE_INTERVAL_SECONDS = 5.0


class ProgressDisplay:
    """A `ProgressCallback` that displays nothing for a short task.

    `get_console` returns the console to write to. Set `is_hidden` to suppress the bar.
    """

    def __init__(self, get_console: Callable[[], Console]) -> None:
        self.is_hidden = False
        self._get_console = get_console
        self._status: Status | None = None
        self._next_update_time: float | None = None
        self._has_announced_compilation = False

    def __call__(self, task: str, completed: float, total: float | None) -> None:
        now, console = monotonic(), self._get_console()
        if task == "Compiling":
            if not self._has_announced_compilation:
                console.print("Compiling for this machine. Later runs start at once.")
            self._has_announced_compilation = True
            self._draw_bar(task, 0, None)
        elif self._next_update_time is None:
            delay = _BAR_DELAY_SECONDS if console.is_interactive else _LINE_INTERVAL_SECONDS
            self._next_update_time = now + delay
        elif now >= self._next_update_time and console.is_interactive:
            self._next_update_time = now + _BAR_INTERVAL_SECONDS
            self._draw_bar(task, completed, total)
        elif now >= self._next_update_time:
            self._next_update_time = now + _LINE_INTERVAL_SECONDS
            console.print(f"{task}: {_format_progress(completed, total)}")

    def _draw_bar(self, task: str, completed: float, total: float | None) -> None:
        if self.is_hidden or not self._get_console().is_interactive:
            return
        bar = [ProgressBar(total, completed, width=24)] if total else []
        count = [f" {_format_progress(completed, total)}"] if completed else []
        grid = Table.grid()
        grid.add_row(f"{task} ", *bar, *count)
        if self._status is None:
            self._status = self._get_console().status(grid, spinner="line")
            self._status.start()
        self._status.update(grid)

    def clear(self) -> None:
        """Erase the bar, and restart the delay."""
        if self._status is not None:
            self._status.stop()
        self._status = self._next_update_time = None


def _format_progress(completed: float, total: float | None) -> str:
    return f"{completed:,.0f} of {total:,.0f}" if total else f"{completed:,.0f}"

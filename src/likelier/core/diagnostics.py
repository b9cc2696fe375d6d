"""Progress reports and warnings."""

import os
import warnings
from collections.abc import Callable
from contextvars import ContextVar, Token
from string.templatelib import Template

from likelier.core.errors import LikelierWarning
from likelier.core.messages import Message

type ProgressCallback = Callable[[str, float, float | None], None]

_PACKAGE_PREFIX = os.path.dirname(os.path.dirname(__file__)) + os.sep
_callback: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)


def report_progress(task: str, completed: float, total: float | None = None) -> None:
    """Report that `completed` of the `total` steps of `task` are finished."""
    if (callback := _callback.get()) is not None:
        callback(task, completed, total)


def use_progress_callback(callback: ProgressCallback) -> Token[ProgressCallback | None]:
    """Return a context manager inside which this thread's progress goes to `callback`."""
    return _callback.set(callback)


def emit_warning(message: str | Template) -> None:
    """Warn at the user's line: Python shows a warning once per line, so ours would hide repeats."""
    warnings.warn(LikelierWarning(Message(message)), skip_file_prefixes=(_PACKAGE_PREFIX,))

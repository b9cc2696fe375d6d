"""SIGINT ends a command without a traceback, whichever code it interrupts."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

EXIT_INTERRUPTED = 130  # 128 + SIGINT, as a shell reports it.
_RETRY_DELAY_SECONDS = 0.05


@contextmanager
def exit_on_interrupt() -> Iterator[None]:
    """On SIGINT, unwind the block, so that temporary files are removed, and then exit.

    Extension modules convert KeyboardInterrupt to other exceptions, and LLVM's callbacks discard
    it. So the signal is recorded, and raised again if it was discarded.
    """
    interrupted = threading.Event()

    def handle_interrupt(*_: object) -> None:
        interrupted.set()
        raise KeyboardInterrupt

    def handle_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
        if not interrupted.is_set():
            sys.__unraisablehook__(unraisable)
        elif isinstance(unraisable.exc_value, KeyboardInterrupt):
            threading.Timer(_RETRY_DELAY_SECONDS, _thread.interrupt_main).start()

    # A background job inherits SIG_IGN, which must stay in effect.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, handle_interrupt)
    sys.unraisablehook = handle_unraisable
    try:
        yield
    except BaseException:
        if not interrupted.is_set():
            raise
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if interrupted.is_set():
        sys.exit(EXIT_INTERRUPTED)

"""Shows on a terminal that a long step is still under way."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_QUIET_SECONDS = 2.0
_TICK_SECONDS = 0.5


@contextmanager
def progress(doing: str | Callable[[], str]) -> Iterator[None]:
    """Only the main thread shows its steps, so that no two share the line."""
    if threading.current_thread() is not threading.main_thread() or not _has_terminal():
        yield
        return
    ended = threading.Event()
    ticker = threading.Thread(target=_tick, args=(doing, ended), name="clonx", daemon=True)
    ticker.start()
    try:
        yield
    finally:
        ended.set()
        ticker.join()


def _has_terminal() -> bool:
    try:
        return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    except (AttributeError, ValueError):  # it is None, or closed
        return False


def _tick(doing: str | Callable[[], str], ended: threading.Event) -> None:
    start = time.monotonic()
    if ended.wait(_QUIET_SECONDS):
        return
    with suppress(OSError, ValueError):
        while not ended.is_set():
            text = doing if isinstance(doing, str) else doing()
            _draw(f"clonx: {text} ({time.monotonic() - start:.0f} s)")
            ended.wait(_TICK_SECONDS)
        _draw("")


def _draw(text: str) -> None:
    """A line that wraps cannot be erased, so it is cut."""
    columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
    # Windows' older console would print the escape sequence.
    erase = "\r" + " " * (columns - 1) + "\r" if sys.platform == "win32" else "\r\x1b[K"
    print(erase + text[: columns - 1], end="", file=sys.stderr, flush=True)

"""How the libraries share Python's process: forks, Ctrl-C and memory."""

import ctypes
import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import TypeVar

from ._errors import RuntimeException

T = TypeVar("T")

_POLL_SECONDS = 0.1
_driver_process: int | None = None


def claim_driver() -> None:
    """Comes before any use of OpenCL, and before any lock that a fork may have left held."""
    global _driver_process
    if _driver_process is None:
        _driver_process = os.getpid()
    elif _driver_process != os.getpid():
        raise RuntimeException(
            "OpenCL cannot be used after a fork from a process that had used it; start workers "
            "with multiprocessing.get_context('spawn'), or fork before opening any session"
        )


def close_with(owner: object, close: Callable[[int], None], handle: int) -> None:
    """Closes the handle once the owner is collected."""

    def close_unless_forked() -> None:
        if _driver_process == os.getpid():
            close(handle)

    # At exit, other threads may still be using it.
    weakref.finalize(owner, close_unless_forked).atexit = False


def release_free_memory() -> None:
    """glibc would keep much of what the compiler has freed, which is as large as the weights."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))


def interruptibly(
    work: Callable[[], T], cancel: Callable[[], None] | None = None, grace_seconds: float = 0
) -> T:
    """Python handles signals only on the main thread, between calls, so another does the work.

    If a handler raises an exception, it is passed on once the work has ended or had its grace.
    """
    if threading.current_thread() is not threading.main_thread():
        return work()
    done = threading.Event()
    results: list[T] = []
    errors: list[BaseException] = []

    def serve() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)
        done.set()

    # One request could come before the work has reached the call that heeds it.
    def keep_cancelling() -> None:
        while cancel and not done.is_set():
            cancel()
            done.wait(_POLL_SECONDS)

    worker = threading.Thread(target=serve, name="clonx", daemon=True)
    try:
        worker.start()
        while not done.wait(_POLL_SECONDS):
            pass
    except BaseException:
        threading.Thread(target=keep_cancelling, name="clonx", daemon=True).start()
        done.wait(grace_seconds)
        raise
    worker.join()  # so that a fork finds this process with the threads that it had before
    if errors:
        raise errors.pop()
    return results.pop()

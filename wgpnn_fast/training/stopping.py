"""Requests to save and stop: Ctrl-C, a scheduler's signals, and the time limit."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real

from wgpnn_fast.errors import InputError

# `timeout` and shells may deliver one Ctrl-C twice. A later one is the user insisting.
_ECHO_SECONDS = 1.0


class StopRequest:
    """Signals only leave a note here, so that a step or a save is never cut in half."""

    def __init__(self, max_time: float | None = None) -> None:
        if max_time is not None and not (isinstance(max_time, Real) and max_time > 0):
            raise InputError(f"max_time must be a positive number of seconds, not {max_time!r}.")
        self._deadline = time.monotonic() + (max_time or math.inf)
        self._signal: str | None = None
        self._interrupted_at = math.inf

    @property
    def cause(self) -> str | None:
        """Why training should stop, if it should."""
        return self._signal or ("the time limit" if time.monotonic() >= self._deadline else None)

    @property
    def signalled(self) -> bool:
        return self._signal is not None

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Take over the signals, where Python allows it: on the main thread."""
        on_main_thread = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1) if on_main_thread else ()
        handlers = {number: signal.signal(number, self._note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, _frame: object) -> None:
        self._signal = signal.Signals(number).name
        if number == signal.SIGINT:
            if time.monotonic() > self._interrupted_at + _ECHO_SECONDS:
                raise KeyboardInterrupt
            self._interrupted_at = min(self._interrupted_at, time.monotonic())

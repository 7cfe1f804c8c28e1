"""Send to MLflow from a thread, in order, and again until it arrives. So a store that is away holds up nothing."""

import collections
import logging
import threading
import time
from collections.abc import Callable

_RETRY_SECONDS, _STRIKES = 1, 3


class Outbox:
    """`probe` raises an error while the store is away."""

    def __init__(self, probe: Callable[[], object]) -> None:
        self._probe = probe
        self._letters: collections.deque[Callable[[], object]] = collections.deque()
        self._changed = threading.Condition()
        self._refusal: Exception | None = None
        self._failure: tuple[float, Exception] | None = None  # since when the store has been away, and the error
        threading.Thread(target=self._send, daemon=True).start()

    def put(self, letter: Callable[[], object]) -> None:
        """Calling `letter` twice must do no harm: an answer can be lost."""
        with self._changed:
            self._letters.append(letter)
            self._changed.notify_all()

    def drain(self, patience: float) -> Exception | None:
        """Wait until all is sent, or the store has been away for `patience` more seconds. Returns what went wrong."""
        began = time.monotonic()
        with self._changed:
            while self._letters:
                if self._failure and time.monotonic() - max(began, self._failure[0]) > patience:
                    return self._failure[1]
                self._changed.wait(0.2)
        return self._refusal

    def _send(self) -> None:
        strikes = 0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._letters)
            if error := _attempt(self._letters[0]):
                logging.warning("MLflow did not take a record: %s", error)
                strikes = 0 if _attempt(self._probe) else strikes + 1
                if strikes < _STRIKES:
                    self._failure = (
                        None if strikes else (self._failure[0] if self._failure else time.monotonic(), error)
                    )
                    time.sleep(_RETRY_SECONDS)
                    continue
                self._refusal = self._refusal or error  # the store is there, so this letter must not block the rest
            with self._changed:
                self._failure, strikes = None, 0
                self._letters.popleft()
                self._changed.notify_all()


def _attempt(call: Callable[[], object]) -> Exception | None:
    try:
        call()
    except Exception as error:  # each kind of store and of artifact repository has errors of its own
        return error
    return None

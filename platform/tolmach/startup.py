"""What each of Tolmach's own processes does first."""

import contextlib
import gc
import importlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

_NEW_OBJECTS = 200_000


def collect_rarely() -> None:
    """At Python's threshold of a few hundred new objects, collecting is 40% of the time that importing torch takes."""
    gc.set_threshold(_NEW_OBJECTS)


@contextlib.contextmanager
def importing(module: str) -> Iterator[None]:
    """Use the time in which this process only waits for others to start."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(importlib.import_module, module)
        yield

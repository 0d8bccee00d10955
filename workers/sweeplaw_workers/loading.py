"""Starting a process sooner."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading_libraries() -> Iterator[None]:
    """Their objects stay for good, so scanning them for garbage wastes a quarter of the time to import them.

    Every later full collection would scan them again, and stall the process for a tenth of a second.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()

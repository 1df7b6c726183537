"""Settings of the Python interpreter that would otherwise pause the event loop."""

import gc
import sys


def tune_for_serving() -> None:
    # While a worker thread computes, the loop waits this long after each of its system calls.
    sys.setswitchinterval(0.001)
    # A full collection stops every thread while it walks each remembered message, for about 8 ms a
    # megabyte. Those are freed without it, so it need run only after ten million new objects.
    gc.set_threshold(10_000, 5, 200)

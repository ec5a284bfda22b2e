"""Say what a long fit is doing."""

import sys
import time

from termsift_tasks.identification.structure import Progress

QUIET_SECONDS = 5.0


def slow_progress() -> Progress:
    """Prints each step to stderr, once the fit has taken a few seconds."""
    began = time.monotonic()

    def say(step: str) -> None:
        if (seconds := time.monotonic() - began) > QUIET_SECONDS:
            print(f"termsift: {step} ({seconds:.0f} s)", file=sys.stderr)

    return say

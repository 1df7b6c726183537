"""How a request ended."""

from enum import Enum


class Outcome(Enum):
    REPORTED = "the provider served it, and said what it used"
    SERVED = "the provider served it, and its usage is unknown"
    REFUSED = "the provider found fault with it"
    LOST = "it failed for another reason, was abandoned, or was never sent"

    @property
    def is_billed(self) -> bool:
        return self in (Outcome.REPORTED, Outcome.SERVED)

"""The ways in which a request is sent again after a refusal."""

from enum import Enum, auto


class Retry(Enum):
    SMALLER = auto()  # within a lower limit, even if an unread result has to be cut
    WITHOUT_THINKING = auto()
    AS_BEFORE = auto()  # with the view that was last served, and no new fold unless it must fit
    UNFOLDED = auto()  # with no fold, and so without the thinking that was bound to one
    UNTOUCHED = auto()  # with no fold, and with all of its thinking

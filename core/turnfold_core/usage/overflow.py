"""Tells when a host's history no longer fits without folding.

Hosts compact by the usage that the provider reports, so folding lets them pass the window unaware.
"""

from typing import NamedTuple

from turnfold_core.handoff.requests import Sent
from turnfold_core.handoff.retry import Retry

_NEARLY = 0.9  # of the window, where a host that is on its own compacts


class Outgrown(NamedTuple):
    """In the provider's tokens."""

    tokens: int
    window: int


def outgrown(sent: Sent) -> Outgrown | None:
    """The size of a folded history that fills, or nearly fills, what its host could send alone."""
    received, endpoint = sent.received, sent.received.endpoint
    # The limit of a smaller retry is a guess.
    limit = endpoint.context_window if received.retry is Retry.SMALLER else endpoint.input_limit
    window = min(filter(None, (limit, received.host_window)), default=0)
    size = round(sent.replayed.tokens * endpoint.token_ratio)
    was_folded = sent.view.stale or sent.view.has_edits
    return Outgrown(size, window) if was_folded and 0 < window * _NEARLY < size else None


def warning(sent: Sent, *, is_off: bool) -> tuple[str, str | None]:
    """A topic, on which the user is warned once, and the warning if there is one."""
    size, window = outgrown(sent) or (0, 0)
    history, room = f"The host's history ({size:,} tokens)", f"its context window ({window:,})"
    if is_off:
        advice = "Switch it on again, or compact the history."
        text = f"{history} has outgrown {room}, and compression is off. {advice}"
        return "unfolded", text if size > window else None
    if not size or sent.request.tokens == sent.replayed.tokens:
        return "outgrown", None  # nothing was left out, and the planner says why
    advice = "Compact it before you switch compression off or remove turnfold."
    if size <= window:
        return "nearly outgrown", f"{history} nearly fills {room} when it is not folded. {advice}"
    return "outgrown", f"{history} has outgrown {room} and fits only while folded. {advice}"

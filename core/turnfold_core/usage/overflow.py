"""Warns when a host's history no longer fits the model without folding.

Hosts compact by the usage that the provider reports, so folding lets them pass the window unaware.
"""

from turnfold_core.handoff.requests import Sent


def warning(sent: Sent, *, is_off: bool) -> str | None:
    endpoint = sent.received.endpoint
    window, size = endpoint.input_limit, round(sent.replayed.tokens * endpoint.token_ratio)
    if not window or size <= window or not (sent.view.stale or sent.view.has_edits):
        return None
    outgrown = f"The host's history ({size:,} tokens) has outgrown the context window ({window:,})"
    if is_off:
        return f"{outgrown}, and compression is off. Switch it on again, or compact the history."
    if sent.request.tokens == sent.replayed.tokens:
        return None  # nothing was left out, and the planner says why
    return f"{outgrown} and fits only while folded. Compact it before switching compression off."

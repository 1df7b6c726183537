"""Which requests may be kept warm, whatever that would gain."""

from turnfold_core.formats import keep_alive
from turnfold_core.formats.base import LIFETIMES
from turnfold_core.handoff.requests import Received, Sent
from turnfold_core.hosts.self_warming import NEVER_ON_A_TIMER, warms_itself


def may_keep_warm(sent: Sent, *, awaits_tool: bool) -> bool:
    """`awaits_tool` is whether its reply has called one."""
    received = sent.received
    if received.is_side or (received.parent_session_id and not awaits_tool):
        return False  # nothing will continue it
    # A plan's terms cover what its own agent sends, and not what a proxy sends with its token.
    if received.endpoint.subscription or warms_itself(received.endpoint.headers):
        return False
    terms = received.terms
    is_short_lived = terms.reads_only_markers and terms.seconds <= LIFETIMES["1h"]
    return is_short_lived and keep_alive.is_possible(sent.request.api, sent.request.body)


def is_hosts_keep_alive(received: Received) -> bool:
    """Whether a request shows that its host keeps the conversation warm by itself."""
    repeats_conversation = received.lineage.previous_at is not None
    return received.is_keep_warm and repeats_conversation and received.agent not in NEVER_ON_A_TIMER

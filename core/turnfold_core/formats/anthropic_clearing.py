"""Anthropic's server-side clearing of old tool results, which leaves all thinking valid."""

from collections.abc import Collection, Mapping

from turnfold_core.conversation.body import Body
from turnfold_core.conversation.jsontext import Json

EDIT = "clear_tool_uses_20250919"
BETA = "context-management-2025-06-27"
PLACEHOLDER = "[Tool result cleared to manage context length]"


def is_worth_clearing(text: str) -> bool:
    """The API neither clears nor counts a text that is no longer than its placeholder."""
    return not 0 < len(text[:100].encode(errors="surrogatepass")) <= len(PLACEHOLDER)


def is_possible(body: Body) -> bool:
    """Not where the host clears results itself, or asks for a compaction."""
    edits = (body.get("context_management") or {}).get("edits") or []
    is_hosts = any(edit.get("type", "").startswith("clear_tool_uses") for edit in edits)
    return not is_hosts and "compaction" not in body.members


def with_edit(body: Body, keep: int, excluded: Collection[str]) -> Body:
    """Asks for all results to be cleared but the last `keep` clearable ones and some tools'."""
    edit = {
        "type": EDIT,
        "trigger": {"type": "tool_uses", "value": 1},
        "keep": {"type": "tool_uses", "value": keep},
        **({"exclude_tools": sorted(excluded)} if excluded else {}),
    }
    management = body.get("context_management") or {}
    edits = management.get("edits") or []
    # Thinking must be cleared first, and a host's compaction should see the smaller request.
    first = [one for one in edits if one.get("type", "").startswith("clear_thinking")]
    edits = [*first, edit, *(one for one in edits if one not in first)]
    return with_beta(body.with_values({"context_management": {**management, "edits": edits}}))


def with_beta(body: Body, beta: str = BETA) -> Body:
    """An SDK's parameters hold `betas`, from which it writes the header itself."""
    betas = body.get("betas")
    return body if betas is None or beta in betas else body.with_values({"betas": [*betas, beta]})


def count_in(reply: Json) -> int:
    applied = (reply.get("context_management") or {}).get("applied_edits") or []
    return sum(edit.get("cleared_tool_uses") or 0 for edit in applied if edit.get("type") == EDIT)


def beta_header(headers: Mapping[str, str], body: Body, beta: str = BETA) -> dict[str, str]:
    """The caller's betas, and one more."""
    betas = [*headers.get("anthropic-beta", "").split(","), *(body.get("betas") or []), beta]
    return {"anthropic-beta": ",".join(dict.fromkeys(filter(None, map(str.strip, betas))))}

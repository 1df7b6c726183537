"""The request and the signed block of Anthropic's on-demand compaction."""

from collections.abc import Collection, Mapping, Sequence

from turnfold_core.conversation.body import Body, Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Message
from turnfold_core.formats import anthropic_clearing
from turnfold_core.formats.base import Api
from turnfold_core.formats.compaction import only
from turnfold_core.protocol import UserError

_BETA = "compact-2026-09-04"
_SUMMARY_TOKENS = 16_000
_LONGEST_INSTRUCTIONS = 16_384
# Several other fields, such as `context_management`, are refused beside `compaction`.
_FIELDS = (
    *("messages", "system", "tools", "mcp_servers", "thinking"),
    *("metadata", "cache_control", "service_tier", "inference_geo"),
)
# `instructions` takes the place of the server's whole prompt, so it must ask for a summary too.
_ASK = (
    "Summarize this conversation so that the work can go on from the summary alone. Keep the"
    " user's goal and every instruction, what is done and decided, the next steps, and exact"
    " paths, names and errors. Call no tool. The user adds: "
)


def request(body: Body, model: str, instructions: str | None) -> Body:
    compaction = {"type": "summarize"}
    if instructions:
        if len(instructions) > (room := _LONGEST_INSTRUCTIONS - len(_ASK)):
            raise UserError(f"the instructions are longer than {room:,} characters")
        compaction["instructions"] = _ASK + instructions
    budget = (body.get("thinking") or {}).get("budget_tokens", 0)
    values = {"model": model, "max_tokens": _SUMMARY_TOKENS + budget, "compaction": compaction}
    if effort := (body.get("output_config") or {}).get("effort"):
        values["output_config"] = {"effort": effort}
    return only(body, _FIELDS).with_values(values)


def with_results_cleared(api: Api, message: Message, calls: Collection[str]) -> Message:
    """What the server's own clearing would make of a message."""
    places = [nth for nth, call in enumerate(message.answers) if call in calls]
    value = message.item.value() if places else {}
    for nth in places:
        api.with_result(value, nth, anthropic_clearing.PLACEHOLDER)
    return api.read(Item.of(value)) if places else message


def without_thinking(body: Body, error: str) -> Body | None:
    """The second try, for gateways that add `context_management` wherever they see thinking."""
    is_injected = "context_management" in error and body.get("thinking")
    return body.without("thinking") if is_injected else None


def signed_block(items: Sequence[Json]) -> Json | None:
    blocks = [block for item in items for block in item["content"] if block["type"] == "compaction"]
    if len(blocks) != 1 or not blocks[0].get("signature"):
        return None
    if not isinstance(summary := blocks[0].get("content"), str) or not summary.strip():
        return None
    # Anthropic refuses null fields on replay.
    return {key: value for key, value in blocks[0].items() if value is not None}


def takes_block(body: Body) -> bool:
    """A signed block is refused beside server-side compaction and beside a running task budget."""
    edits = (body.get("context_management") or {}).get("edits") or []
    budget = (body.get("output_config") or {}).get("task_budget") or {}
    compacts = any(edit.get("type", "").startswith("compact_") for edit in edits)
    return not compacts and "remaining" not in budget


def beta_header(headers: Mapping[str, str], body: Body) -> dict[str, str]:
    """The caller's betas and ours."""
    return anthropic_clearing.beta_header(headers, body, _BETA)


def with_beta(body: Body) -> Body:
    return anthropic_clearing.with_beta(body, _BETA)

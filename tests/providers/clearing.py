"""Anthropic's server-side clearing of old tool uses.

The server keeps no state: each request's `keep` alone says where the cut falls. `keep` and
`trigger` count only the uses that can be cleared. The documentation is silent on that, but
Anthropic's recorded cookbook, LiteLLM's emulation and Claude Code's own requests agree.
"""

from collections.abc import Collection

from . import prompt
from .model import Json, Refused, Request, Rules
from .signatures import blocks

BETA = "context-management-2025-06-27"
TOOL_USES = "clear_tool_uses_20250919"
THINKING = "clear_thinking_20251015"
PLACEHOLDER = "[Tool result cleared to manage context length]"
FIELDS = {"type", "trigger", "keep", "clear_at_least", "exclude_tools", "clear_tool_inputs"}
UNITS = {
    "trigger": ("input_tokens", "tool_uses"),
    "keep": ("tool_uses",),
    "clear_at_least": ("input_tokens",),
}


def _edits(body: Json) -> list[Json]:
    return (body.get("context_management") or {}).get("edits") or []


def check(request: Request, rules: Rules) -> None:
    edits = _edits(request.body)
    kinds = [edit["type"] for edit in edits]
    without_beta = {TOOL_USES, THINKING} & set(kinds) and BETA not in request.betas
    if without_beta or (TOOL_USES in kinds and rules.clearing == "refuse"):
        raise Refused("context_management: Extra inputs are not permitted")
    if len(set(kinds)) < len(kinds):
        raise Refused("context_management.edits: each type of edit may be given only once")
    if THINKING in kinds[1:]:
        raise Refused(f"context_management.edits: `{THINKING}` must be the first edit")
    for n, edit in enumerate(edits):
        if edit["type"] != TOOL_USES:
            continue
        path = f"context_management.edits.{n}.{TOOL_USES}"
        if unknown := sorted(edit.keys() - FIELDS):
            raise Refused(f"{path}.{unknown[0]}: Extra inputs are not permitted")
        for name, units in UNITS.items():
            least = 1 if name == "trigger" else 0
            if (amount := edit.get(name)) and amount["type"] not in units:
                raise Refused(f"{path}.{name}.type: Input should be {' or '.join(units)}")
            if amount and amount["value"] < least:
                raise Refused(f"{path}.{name}.value: Input should be at least {least}")


def apply(body: Json, rules: Rules) -> tuple[Json, list[Json]]:
    """The body as the model reads it, and the `applied_edits` that the reply reports."""
    edit = next((edit for edit in _edits(body) if edit["type"] == TOOL_USES), None)
    if not edit or rules.clearing == "ignore":
        return body, []
    inputs = edit.get("clear_tool_inputs") or ()
    calls = _clearable(body, edit.get("exclude_tools") or (), inputs)
    before = _tokens(body, rules)
    trigger = edit.get("trigger") or {"type": "input_tokens", "value": 100_000}
    if (len(calls) if trigger["type"] == "tool_uses" else before) <= trigger["value"]:
        return body, []
    old = set(calls[: max(0, len(calls) - (edit.get("keep") or {"value": 3})["value"])])

    def cleared(block: Json) -> Json:
        if block["type"] == "tool_result" and block["tool_use_id"] in old:
            return {**block, "content": PLACEHOLDER}
        is_old_call = block["type"] == "tool_use" and block["id"] in old
        if is_old_call and (inputs is True or block["name"] in inputs):
            return {**block, "input": {}}
        return block

    messages = [{**m, "content": [*map(cleared, blocks(m["content"]))]} for m in body["messages"]]
    edited = {**body, "messages": messages}
    freed = max(0, before - _tokens(edited, rules))
    if not old or freed < (edit.get("clear_at_least") or {"value": 0})["value"]:
        return body, []
    report = {"type": TOOL_USES, "cleared_tool_uses": len(old), "cleared_input_tokens": freed}
    return edited, [report]


def _clearable(body: Json, excluded: Collection[str], inputs: bool | Collection[str]) -> list[str]:
    """The ids of the calls that clearing would make smaller, oldest first."""
    content = [block for message in body["messages"] for block in blocks(message["content"])]
    tiny = {b["tool_use_id"] for b in content if b["type"] == "tool_result" and _is_tiny(b)}
    return [
        call["id"]
        for call in content
        if call["type"] == "tool_use"
        and call["name"] not in excluded
        and (call["id"] not in tiny or inputs is True or call["name"] in inputs)
    ]


def _is_tiny(result: Json) -> bool:
    """Whether it is text alone, and no longer than the placeholder. An empty result is not."""
    content = blocks(result.get("content"))
    size = sum(len(block.get("text", "").encode(errors="replace")) for block in content)
    return all(block["type"] == "text" for block in content) and 0 < size <= len(PLACEHOLDER)


def _tokens(body: Json, rules: Rules) -> int:
    return prompt.tokens(prompt.read("anthropic-messages", body, rules))

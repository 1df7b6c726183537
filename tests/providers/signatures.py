"""Anthropic's signed thinking and compaction blocks.

A signature carries what it was bound to, so any provider can verify it without state.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from .model import Json, Refused, Request, Rules, digest

THINKING = ("thinking", "redacted_thinking")
BOUND_SINCE = {"fable": (5, 1), "mythos": (5, 1)}


def version(model: str) -> tuple[int, int] | None:
    match = re.search(r"claude-(?:[a-z]+-)?(\d+)(?:[-.](\d\d?)(?!\d))?", model)
    return (int(match[1]), int(match[2] or 0)) if match else None


def binds_thinking(model: str, rules: Rules) -> bool:
    if rules.bind_thinking is not None:
        return rules.bind_thinking
    since = next((v for family, v in BOUND_SINCE.items() if family in model), (5, 5))
    return (version(model) or (0, 0)) >= since


def blocks(content: Any) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return content or []


def _plain(block: Json) -> Json:
    """A block without the differences that do not count as edits."""
    plain = {k: v for k, v in block.items() if k != "cache_control" and v is not None}
    if block.get("type") == "tool_result":
        plain["content"] = [_plain(inner) for inner in blocks(block.get("content"))]
    return plain


@dataclass
class Chain:
    """A conversation as its signatures see it, up to some block."""

    setup: str
    # The first digest is of the blocks as sent. The others are of what compactions replaced,
    # which is how the thinking of kept turns stays valid.
    histories: list[str] = field(default_factory=lambda: ["start"])
    previous: str = "none"
    role: str = ""
    stale: list[str] = field(default_factory=list)

    def thinking(self, text: str) -> Json:
        parts = ("thought", digest(text), digest(self.setup, self.histories[0]), self.previous)
        return {"type": "thinking", "thinking": text, "signature": "+".join(parts)}

    def read_block(self, role: str, block: Json) -> None:
        step = digest(role, _plain(block))
        self.histories = [digest(known, step) for known in self.histories]

    def compaction(self, text: str, model: str, rules: Rules) -> Json:
        carried = [self.role, *(self.histories if binds_thinking(model, rules) else ())]
        parts = (digest(text), digest(rules.account, carried), *carried)
        return {"type": "compaction", "content": text, "signature": "+".join(parts)}

    def read_thinking(self, block: Json, path: str, bound: bool) -> None:
        signature = block.get("signature") or block.get("data")
        if not signature:
            raise Refused(f"{path}: Invalid `signature` in `thinking` block")
        # Signatures from recorded sessions cannot be verified, and pass.
        if signature.startswith("thought+"):
            _, text, history, previous = signature.split("+")
            if text != digest(block.get("thinking")):
                raise Refused(
                    f"{path}: `thinking` or `redacted_thinking` blocks in the latest assistant "
                    "message cannot be modified. These blocks must remain as they were in the "
                    "original response."
                )
            same = history in [digest(self.setup, known) for known in self.histories]
            if bound and not (same and self.previous in ("none", previous)):
                self.stale.append(path)
                return
        self.previous = digest(signature)


def _read_compaction(block: Json, path: str, rules: Rules) -> list[str]:
    """Verify a block, and return the last role and the histories that it replaced."""
    if block["signature"] in rules.trusted_blobs:
        return [""]
    text, seal, *carried = [*block["signature"].split("+"), ""]
    carried = carried[:-1]
    if seal != digest(rules.account, carried):
        raise Refused(
            f"{path}: Invalid `signature` in `compaction` block", "compaction_signature_invalid"
        )
    if text != digest(block.get("content")) or None in block.values():
        raise Refused(
            f"{path}: `compaction` block does not match its signature",
            "compaction_content_mismatch",
        )
    return carried


def read(request: Request, rules: Rules) -> Chain:
    """Verify every signature in a request, and return the chain at its end."""
    body = request.body
    tools = [digest(_plain(t)) for t in body.get("tools") or () if not t.get("defer_loading")]
    chain = Chain(digest([_plain(block) for block in blocks(body.get("system"))], sorted(tools)))
    bound = binds_thinking(request.model, rules)
    summarized_role = None
    for n, message in enumerate(body["messages"]):
        chain.role = message["role"]
        for m, block in enumerate(blocks(message["content"])):
            path = f"messages.{n}.content.{m}"
            if summarized_role and chain.role in (summarized_role, "system"):
                del chain.histories[1:]
            summarized_role = None
            if block["type"] in THINKING:
                chain.read_thinking(block, path, bound)
                continue
            chain.read_block(chain.role, block)
            if block["type"] == "compaction" and block.get("signature"):
                summarized_role, *replaced = _read_compaction(block, path, rules)
                chain.histories += replaced
    return chain

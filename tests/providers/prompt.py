"""What a model reads of a request, block by block, and how much of that its cache holds."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from .model import Json, Request, Rules, digest
from .signatures import blocks

IMAGE_TOKENS = 1500
UNREAD_FIELDS = {"cache_control", "signature", "encrypted_content", "thoughtSignature"}
IMAGE_TYPES = {"image", "input_image", "image_url"}
LOOKBACK = 20  # how many positions one of Anthropic's markers searches, itself included
SHORTEST_CACHED = 1024


@dataclass(frozen=True)
class Block:
    identity: str
    tokens: int
    kind: str | None
    marked: bool


def read(api: str, body: Json, rules: Rules) -> list[Block]:
    """The blocks of a request, in the order of the cached prefix."""
    prompt = []
    for role, value in _values(api, body):
        images: list[Any] = []
        text = json.dumps(_readable(value, images), ensure_ascii=False, sort_keys=True)
        tokens = round(rules.tokenizer(text) * rules.token_ratio) + IMAGE_TOKENS * len(images)
        fields = value if isinstance(value, dict) else {}
        identity = digest(role, text, images)
        prompt.append(Block(identity, tokens, fields.get("type"), "cache_control" in fields))
    return prompt


def tokens(prompt: list[Block]) -> int:
    return sum(block.tokens for block in prompt)


def _values(api: str, body: Json) -> Iterator[tuple[str, Any]]:
    yield from (("tool", t) for t in body.get("tools") or () if not t.get("defer_loading"))
    if api == "anthropic-messages":
        yield from (("system", block) for block in blocks(body.get("system")))
        for message in body["messages"]:
            yield from ((message["role"], block) for block in blocks(message["content"]))
        return
    if system := body.get("instructions") or body.get("systemInstruction"):
        yield "system", system
    history = body.get("messages") or body.get("input") or body.get("contents") or []
    yield from (("item", item) for item in ([history] if isinstance(history, str) else history))


def _readable(value: Any, images: list[Any]) -> Any:
    """`value` without what costs no tokens, and with its images moved to `images`."""
    if isinstance(value, list):
        return [_readable(inner, images) for inner in value]
    if not isinstance(value, dict):
        return value
    fields = {key: inner for key, inner in value.items() if key not in UNREAD_FIELDS}
    if str(value.get("type")) in IMAGE_TYPES or "inlineData" in value:
        images.append(fields)
        return None
    return {key: _readable(inner, images) for key, inner in fields.items()}


class Cache:
    """Anthropic's holds the prefixes that a request marked. The others hold every prefix."""

    def __init__(self) -> None:
        self._held: set[str] = set()

    def clear(self) -> None:
        """Lets every entry expire."""
        self._held.clear()

    def use(self, request: Request, prompt: list[Block], read: bool = True) -> tuple[int, int]:
        """The tokens that a request reads from the cache, and those that it pays to write."""
        _, *prefixes = accumulate((b.identity for b in prompt), digest, initial=request.model)
        sizes = list(accumulate(block.tokens for block in prompt))
        by_marker = request.api == "anthropic-messages"
        written = searched = list(range(len(prompt)))
        if by_marker:
            written = [n for n, block in enumerate(prompt) if block.marked]
            written += [len(prompt) - 1] if request.body.get("cache_control") else []
            searched = _within_lookback(prompt, written)
        written = [n for n in written if sizes[n] >= SHORTEST_CACHED]
        hit = max((sizes[n] for n in searched if read and prefixes[n] in self._held), default=0)
        self._held.update(prefixes[n] for n in written)
        return hit, max((sizes[n] - hit for n in written if by_marker), default=0)


def _within_lookback(prompt: list[Block], markers: list[int]) -> list[int]:
    """A run of tool calls, or of their results, counts as one position."""
    kinds = [block.kind for block in prompt]
    positions = list(
        accumulate(
            not (kind == before and kind in ("tool_use", "tool_result"))
            for before, kind in zip([None, *kinds], kinds, strict=False)
        )
    )
    return [n for m in markers for n in range(m + 1) if positions[m] - positions[n] < LOOKBACK]

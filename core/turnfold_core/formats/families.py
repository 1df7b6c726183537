"""What a model's name tells about the rules that it keeps."""

import re
from functools import lru_cache

_CLAUDE = re.compile(r"claude|\b(?:opus|sonnet|haiku|fable|mythos)\b")
_CLAUDE_VERSION = re.compile(
    r"(?:(opus|sonnet|haiku|fable|mythos)|claude)-(\d{1,2})(?!\d)(?:[-.](\d{1,2})(?!\d))?"
)
_FIRST_BOUND = {"fable": (5, 1), "mythos": (5, 1)}
_GPT_VERSION = re.compile(r"gpt-(\d)(?:\.(\d+))?(?!\d)")
_WANTS_REASONING_BACK = re.compile(r"deepseek|kimi|moonshot")


def claude_version(model: str) -> tuple[int, int] | None:
    match = _CLAUDE_VERSION.search(model.lower())
    return (int(match[2]), int(match[3] or 0)) if match else None


def gpt_version(model: str) -> tuple[int, int]:
    match = _GPT_VERSION.search(model.lower())
    return (int(match[1]), int(match[2] or 0)) if match else (0, 0)


@lru_cache(256)
def refuses_stale_thinking(model: str) -> bool:
    """Current Claude models do, so one that we cannot date is counted among them."""
    name = model.lower()
    if not _CLAUDE.search(name):
        return False
    match, version = _CLAUDE_VERSION.search(name), claude_version(name)
    return not (match and version and version < _FIRST_BOUND.get(match[1], (5, 5)))


@lru_cache(256)
def binds_reasoning(model: str) -> bool:
    """Whether editing history costs the reasoning after the edit, loudly or silently."""
    return refuses_stale_thinking(model) or gpt_version(model) >= (6, 2)


def wants_reasoning_back(*names: str) -> bool:
    """Whether a hosted provider refuses a tool loop whose reasoning is not as it wrote it."""
    return bool(_WANTS_REASONING_BACK.search(" ".join(names).lower()))


@lru_cache(256)
def token_ratio(model: str) -> float:
    """A cautious guess at the model's tokens for each of `o200k_base`'s, until usage shows it."""
    name = model.lower()
    if _CLAUDE.search(name):
        return 1.35 if (claude_version(name) or (4, 7)) < (4, 7) else 1.6  # 4.7 changed tokenizer
    return 1.0 if gpt_version(name) >= (4, 0) else 1.2


def input_limit(model: str, window: int) -> int:
    """OpenAI's large windows are listed with the room for output, which input cannot use."""
    includes_output = window in (400_000, 1_050_000) and gpt_version(model) >= (5, 0)
    return window - 128_000 if includes_output else window

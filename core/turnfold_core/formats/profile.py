"""All that a model's name tells about the rules that it keeps. Nothing else tests the name."""

import re
from dataclasses import dataclass
from functools import lru_cache

# What gateways and clouds put around the maker's name: `openai/`, `us.anthropic.`, `-v1:0`,
# `@20250929`, `:nitro`, and Claude Code's `[1m]`.
_DECORATION = re.compile(
    r"^.*/(?:(?:[a-z-]+\.)?(?:anthropic|openai)\.)?|^(?:[a-z-]+\.)?(?:anthropic|openai)\."
    r"|(?:-v\d+:\d+|@\w+|:(?:nitro|floor|online|exacto))?(?:\[\w+\])?$"
)
_CLAUDE = re.compile(r"claude|\b(?:opus|sonnet|haiku|fable|mythos)\b")
_CLAUDE_VERSION = re.compile(
    r"(?:(opus|sonnet|haiku|fable|mythos)|claude)-(\d{1,2})(?!\d)(?:[-.](\d{1,2})(?!\d))?"
)
_GPT_VERSION = re.compile(r"gpt-(\d)(?:\.(\d+))?(?!\d)")
_OPENAI_REASONER = re.compile(r"gpt-[5-9]|o\d")
_WANTS_REASONING_BACK = re.compile(r"deepseek|kimi|moonshot")

_FIRST_BOUND = {"fable": (5, 1), "mythos": (5, 1)}
_DEEPSEEK_CACHE_SECONDS = 12 * 3600  # "hours to days", says its guide
_WINDOWS_WITH_OUTPUT = (400_000, 1_050_000)


@dataclass(frozen=True)
class ModelProfile:
    name: str  # as its maker has it
    token_ratio: float = 1.2  # a cautious guess at its tokens for each of `o200k_base`'s
    output_room: int = 0  # what the largest listed windows set aside for output
    has_regional_premium: bool = False  # a cloud charges more for it in a fixed region

    # Reasoning
    binds_reasoning: bool = False  # editing history costs the reasoning after the edit
    refuses_stale_thinking: bool = False  # as opposed to dropping it silently
    wants_reasoning_back: bool = False  # refuses a tool loop whose reasoning is not as it wrote it
    thinks_by_budget: bool = False  # is given a number of tokens to think in, and no level
    refuses_max_tokens: bool = False  # takes `max_completion_tokens` instead

    # Its prompt cache
    has_cache_options: bool = False  # OpenAI's breakpoints and lifetimes, with a price for writing
    retains_cache: bool = False  # OpenAI's longer retention is its default
    own_cache_seconds: int | None = None  # how long it keeps every prefix, marked or not

    def input_limit(self, window: int) -> int:
        """How much of a listed context window the input can use."""
        return window - self.output_room if window in _WINDOWS_WITH_OUTPUT else window


@lru_cache(256)
def profile_of(model: str, *, is_claude: bool = False) -> ModelProfile:
    """Describes the model behind a name, which may be a gateway's or a cloud's."""
    given = model.lower()
    name = _DECORATION.sub("", given)
    if is_claude or _CLAUDE.search(given):
        return _claude(name)
    if gpt := _GPT_VERSION.search(name):
        return _gpt(name, (int(gpt[1]), int(gpt[2] or 0)))
    return ModelProfile(
        name,
        wants_reasoning_back=bool(_WANTS_REASONING_BACK.search(given)),
        thinks_by_budget=name.startswith("gemini-2"),
        refuses_max_tokens=bool(_OPENAI_REASONER.match(name)),
        own_cache_seconds=_DEEPSEEK_CACHE_SECONDS if "deepseek" in given else None,
    )


def _claude(name: str) -> ModelProfile:
    """One that we cannot date is taken to be current, where that is the safe guess."""
    match = _CLAUDE_VERSION.search(name)
    version = (int(match[2]), int(match[3] or 0)) if match else None
    is_bound = not (match and version and version < _FIRST_BOUND.get(match[1], (5, 5)))
    return ModelProfile(
        name,
        token_ratio=1.35 if version and version < (4, 7) else 1.6,  # 4.7 changed tokenizer
        has_regional_premium=not version or version >= (4, 5),
        binds_reasoning=is_bound,
        refuses_stale_thinking=is_bound,
        thinks_by_budget=not version or version < (4, 6),
    )


def _gpt(name: str, version: tuple[int, int]) -> ModelProfile:
    return ModelProfile(
        name,
        token_ratio=1.0 if version >= (4, 0) else 1.2,
        output_room=128_000 if version >= (5, 0) else 0,
        binds_reasoning=version >= (6, 2),
        refuses_max_tokens=version >= (5, 0),
        has_cache_options=version >= (5, 6),
        retains_cache=version >= (5, 0),
    )

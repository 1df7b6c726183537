"""What a provider's answers have shown about one model, where that differs from what is assumed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Lessons:
    token_ratio: float | None = None  # the provider's tokens for each of ours
    sample_tokens: int = 0  # how much text that rests on
    input_limit: int | None = None  # in the provider's tokens
    byte_limit: int | None = None
    cache_seconds: float | None = None
    refused: tuple[str, ...] = ()  # additions to a request that do not work there
    since: float = 0  # when a limit or a refusal was last met

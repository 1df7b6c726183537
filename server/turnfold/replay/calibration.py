"""Relates our count of a log's messages to the tokens that its provider reported.

The two differ in three ways. The provider has its own tokenizer. The log omits the system prompt
and tools, which no fold can shrink. And it omits the text of sealed reasoning, which goes when its
reply is folded. Whatever else the provider counted is taken to stay in every request.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, repeat

from turnfold.replay.recording import LoggedCall
from turnfold_core.conversation.body import Item
from turnfold_core.conversation.conversation import Conversation

_SMALLEST_SAMPLE = 200  # tokens; in less, the provider's framing outweighs the text
_PLAUSIBLE_RATIOS = (0.5, 3.0)


@dataclass(frozen=True)
class Calibration:
    sizes: Sequence[int]  # our count of each call's history
    ratio: float  # the provider's tokens for each of ours
    prefix: int  # the provider's tokens for the system prompt and tools
    reasoning: dict[Item, int]  # the provider's tokens that a reply had beyond its logged text

    @classmethod
    def of(cls, calls: Sequence[LoggedCall]) -> "Calibration":
        sizes = list(_sizes(calls))
        reported = [
            (call, size, call.usage) for call, size in zip(calls, sizes, strict=True) if call.usage
        ]
        steps = [
            (call.history[call.length], later_size - size, later_usage.input - usage.input, usage)
            for (call, size, usage), (later, later_size, later_usage) in pairwise(reported)
            if later.history is call.history and later.length > call.length
        ]
        ratio = _tokenizer_ratio([(counted, grown) for _, counted, grown, _ in steps])
        reasoning = {
            reply: max(0, min(round(grown - ratio * counted), usage.output))
            for reply, counted, grown, usage in steps
        }
        prefix = next((max(0, round(usage.input - ratio * size)) for _, size, usage in reported), 0)
        return cls(sizes, ratio, prefix, reasoning)

    def reasoning_in(self, request: Conversation) -> int:
        items = (message.item for message in request.messages)
        return sum(map(self.reasoning.get, items, repeat(0))) if self.reasoning else 0


def _sizes(calls: Sequence[LoggedCall]) -> Iterator[int]:
    history: Sequence[Item] = ()
    ends = [0]
    for call in calls:
        if call.history is not history:
            history, read = call.history, call.target.api.read
            ends = list(accumulate((read(item).tokens for item in history), initial=0))
        yield ends[call.length]


def _tokenizer_ratio(growth: list[tuple[int, int]]) -> float:
    """Takes how much each call grew by our count and by the provider's.

    What the log omits only adds to the provider's side, so the tokenizer's own ratio is near the
    low end. The lower quartile, by tokens, finds it without following a single odd call.
    """
    low, high = _PLAUSIBLE_RATIOS
    samples = sorted(
        (reported / counted, counted)
        for counted, reported in growth
        if counted >= _SMALLEST_SAMPLE and reported >= low * counted
    )
    if not samples:
        return 1
    weights = list(accumulate(counted for _, counted in samples))
    return min(high, samples[bisect_left(weights, weights[-1] / 4)][0])

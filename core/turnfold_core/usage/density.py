"""How a provider counts one conversation's messages, learnt from how its requests grow.

A request's whole count will not do, since a system prompt and tools may be counted differently.
"""

from typing import NamedTuple

_SMALLEST_SAMPLE = 1000  # tokens; below that, the provider's own additions dominate


class Density(NamedTuple):
    scale: float  # its tokens for each of ours
    sample_tokens: int = 0  # how many of ours that rests on
    overhead: float = 0  # what it adds to each step, in its own

    def of_step(self, tokens: int) -> float:
        """Its count of what one step adds to a request."""
        return self.scale * tokens + (self.overhead if tokens else 0)

    def after(self, counted: int, tokens: int) -> "Density":
        """Takes in that the provider has `counted` a step of so many of our `tokens`."""
        if tokens < _SMALLEST_SAMPLE:
            return self._replace(overhead=counted - self.scale * tokens)
        sample_tokens = self.sample_tokens + tokens
        total = self.scale * self.sample_tokens + max(0, counted - self.overhead)
        return Density(total / sample_tokens, sample_tokens, self.overhead)

"""What a call would have been billed with turnfold, worked out from what it was billed without."""

from typing import NamedTuple

from turnfold.replay.recording import Billed, LoggedTarget
from turnfold_core.formats.base import LIFETIMES

# Of the request before it, what a call reads after a pause that its cache outlived. Measured in
# public Claude Code logs with a one-hour cache; the rest is lost to the host's own changes.
_READ_AFTER_PAUSE = 0.967


class Effect(NamedTuple):
    """What folding did to one request."""

    removed: int = 0  # tokens, as the provider counts them
    broken_share: float = 0  # of the conversation as sent: what lies behind a new edit


def folded(recorded: Billed, effect: Effect, prefix: int, target: LoggedTarget) -> Billed:
    """The cache serves no more than it did in the log, so a real miss is a miss here too.

    What was removed is taken from the cheap part that was read, as far as there is one beyond the
    `prefix` of system prompt and tools. A new edit then ends the reading where it begins.
    """
    total = recorded.input - effect.removed
    read = min(total, max(recorded.read - effect.removed, min(recorded.read, prefix)))
    if effect.broken_share:
        broken = round(max(0, total - prefix) * effect.broken_share)
        read = min(read, max(0, total - broken))
    return resized(recorded, total, read, target)


def with_rereads(recorded: Billed, tokens: int, *, is_hit: bool, target: LoggedTarget) -> Billed:
    """With so many more tokens in its history, which the cache holds if it holds the rest."""
    return resized(recorded, recorded.input + tokens, recorded.read + tokens * is_hit, target)


def kept_warm(recorded: Billed, previous: Billed, target: LoggedTarget) -> Billed:
    """Had the cache of the `previous` call outlived the pause between the two."""
    held = round(_READ_AFTER_PAUSE * min(previous.input, recorded.input))
    return resized(recorded, recorded.input, max(recorded.read, held), target)


def assumed(tokens: int, cached: int, output: int, *, target: LoggedTarget, writes: bool) -> Billed:
    """For a call whose log has no usage. `writes` is whether its provider charges for writing."""
    if writes and not target.marker:
        return Billed(read=cached, written=tokens - cached, output=output)
    return resized(Billed(read=cached, output=output), tokens, cached, target)


def resized(usage: Billed, total: int, read: int, target: LoggedTarget) -> Billed:
    """With `total` tokens of input. Those not `read` have the prices that it paid for such."""
    uncached, written, for_an_hour = usage.uncached, usage.written, usage.written_for_an_hour
    fresh = total - read
    if not (written or for_an_hour or (target.marker and (usage.read or not uncached))):
        return usage._replace(uncached=fresh, read=read)
    uncached = min(uncached, fresh)
    if written or for_an_hour:
        for_an_hour = round((fresh - uncached) * for_an_hour / (written + for_an_hour))
    elif target.marker and target.marker.seconds >= LIFETIMES["1h"]:
        for_an_hour = fresh - uncached
    return Billed(uncached, read, fresh - uncached - for_an_hour, for_an_hour, usage.output)

"""Restates a recording as if its calls to Claude had gone to another model, or on another plan."""

from dataclasses import dataclass, replace
from typing import Literal

from turnfold.replay import billing
from turnfold.replay.logs.claude_code import ClaudeCodeLog
from turnfold.replay.logs.formats import ANTHROPIC, cache_marker
from turnfold.replay.recording import LoggedCall, Recording

ClaudePlan = Literal["api", "subscription"]


@dataclass(frozen=True)
class ClaudeTerms:
    """What is None stays as it was recorded. The counts of tokens always do."""

    model: str | None = None
    plan: ClaudePlan | None = None

    def restate(self, recording: Recording) -> None:
        for call in (*recording.calls, *recording.side_calls):
            if self.model and call.target.api is ANTHROPIC:
                call.target = replace(call.target, model=self.model, provider="anthropic")
        if not self.plan or recording.agent != ClaudeCodeLog.agent:
            return
        recording.subscription = "claude" if self.plan == "subscription" else None
        for_an_hour = bool(recording.subscription) and not recording.is_subagent
        for previous, call in zip([None, *recording.calls], recording.calls, strict=False):
            _set_lifetime(call, previous, for_an_hour=for_an_hour)
        for call in recording.side_calls:
            _set_lifetime(call, None, for_an_hour=for_an_hour)


def _set_lifetime(call: LoggedCall, previous: LoggedCall | None, *, for_an_hour: bool) -> None:
    """A pause between the two lifetimes turns from a hit into a miss, or the other way."""
    logged, marker = call.target.marker, cache_marker(for_an_hour=for_an_hour)
    call.target = replace(call.target, marker=marker)
    if not (call.usage and logged):
        return
    written = call.usage.written + call.usage.written_for_an_hour
    hour = written if for_an_hour else 0
    call.usage = usage = call.usage._replace(written=written - hour, written_for_an_hour=hour)
    if previous and previous.usage:
        pause = (call.timestamp - previous.timestamp) / 1000
        if marker.seconds <= pause < logged.seconds:
            call.usage = billing.resized(usage, usage.input, 0, call.target)
        elif logged.seconds <= pause < marker.seconds and call.continues(previous):
            call.usage = billing.kept_warm(usage, previous.usage, call.target)

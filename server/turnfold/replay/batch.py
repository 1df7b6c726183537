"""Replays logs one after another, each under every strategy that was asked for."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import compress
from tempfile import TemporaryDirectory

from turnfold.replay import advice, player
from turnfold.replay.claude_terms import ClaudeTerms
from turnfold.replay.keep_alives import Habits
from turnfold.replay.logs import NothingToReplay
from turnfold.replay.outcome import outcome_of
from turnfold.replay.recording import LoggedCall, Recording
from turnfold.replay.report import (
    AgentTotals,
    ReplayedSession,
    ReplayTotals,
    Report,
    SessionTotals,
    Skipped,
    long_ones,
    totals_of,
)
from turnfold.replay.session import PlayedCall
from turnfold.replay.sources import Source
from turnfold_core.conversation.jsontext import Json
from turnfold_core.protocol import Strategy, Subscription, UserError
from turnfold_core.settings.schema import BUILTIN, Provider


@dataclass(frozen=True)
class Batch:
    model: str
    strategies: Sequence[Strategy]
    providers: Mapping[str, Provider]
    with_spans: bool
    claude_terms: ClaudeTerms
    advance: Callable[[Source, float], None]  # by a share of one source
    _counted: set[Hashable] = field(default_factory=set)
    _plans: dict[str, Subscription] = field(default_factory=dict)  # by session
    _habits: defaultdict[Strategy, Habits] = field(default_factory=lambda: defaultdict(Habits))

    async def replay(self, sources: Sequence[Source]) -> Report:
        report = Report(compression_model=self.model, claude_model=self.claude_terms.model)
        with _without_users_settings():
            if self.model != BUILTIN:
                await self._check_model()
            for source in sources:
                try:
                    report.conversations += await self._replay(source)
                except UserError as error:
                    is_faulty = not isinstance(error, NothingToReplay)
                    skipped = Skipped(path=str(source), reason=str(error), is_faulty=is_faulty)
                    report.skipped.append(skipped)
                    self.advance(source, 1)
        _add_up(report)
        return report

    async def _check_model(self) -> None:
        engine = player.start_engine(self._settings(self.strategies[0]))
        try:
            await engine.resolve_model(self.model)
        finally:
            await engine.close()

    def _settings(self, strategy: Strategy) -> Json:
        # Nulls are kept: one may withhold a preset's key from an address that a project chose.
        providers = {name: one.model_dump(by_alias=True) for name, one in self.providers.items()}
        return {"compress": {"strategy": strategy, "model": self.model}, "providers": providers}

    async def _replay(self, source: Source) -> list[ReplayedSession]:
        recordings = source.read()
        steps = sum(len(recording.calls) for recording in recordings) * len(self.strategies)
        advance = partial(self.advance, source, 1 / steps)
        played = [await self._conversation(source, one, advance) for one in recordings]
        if not any(played) and (damage := recordings[0].damage):
            raise UserError(f"it holds no call that another log does not. {damage[0]}")
        conversations = [one for one in played if one]
        for first in conversations[:1]:
            first.damage = recordings[0].damage
        return conversations

    async def _conversation(
        self, source: Source, recording: Recording, advance: Callable[[], None]
    ) -> ReplayedSession | None:
        """A resumed or forked session's log begins with a copy of calls that were paid for once."""
        is_new = [self._is_new(call) for call in recording.calls]
        if not any(is_new):
            self.advance(source, 1)
            return None
        if copied := is_new.count(False):
            recording.note(f"Calls left out, since another log holds them too: {copied:,}.")
        recording.side_calls = [call for call in recording.side_calls if self._is_new(call)]
        if count := len(recording.side_calls):
            recording.note(
                "Calls that are billed as recorded on both sides, such as an advisor's and those"
                f" on abandoned branches: {count:,}."
            )
        self._settle_terms(recording)
        outcomes = [await self._outcome(recording, is_new, one, advance) for one in self.strategies]
        calls = list(compress(recording.calls, is_new))
        started = datetime.fromtimestamp(calls[0].timestamp // 1000, UTC)
        return ReplayedSession(
            path=str(source),
            agent=recording.agent,
            project=recording.project or None,
            started=started.isoformat() if recording.has_clock else None,
            prompt=recording.title,
            is_subagent=recording.is_subagent,
            subscription=recording.subscription,
            has_usage=all(call.usage for call in calls),
            models=list(dict.fromkeys(call.target.model for call in calls if call.target.model)),
            turns=max(1, sum(call.begins_turn for call in calls)),
            compactions=[sum(is_new[:at]) for at in recording.compactions if any(is_new[:at])],
            notes=recording.notes,
            outcomes=outcomes,
        )

    def _settle_terms(self, recording: Recording) -> None:
        """A subagent's log does not show its plan, so it takes that of its parent, read before."""
        if recording.subscription and recording.session_id:
            self._plans[recording.session_id] = recording.subscription
        recording.subscription = recording.subscription or self._plans.get(recording.session_id)
        self.claude_terms.restate(recording)

    async def _outcome(
        self,
        recording: Recording,
        is_new: Sequence[bool],
        strategy: Strategy,
        advance: Callable[[], None],
    ) -> SessionTotals:
        """Plays it again with keep-alives where they apply, unless a model would be paid twice."""
        settings, is_metered = self._settings(strategy), recording.subscription == "claude"
        side_calls = [PlayedCall(c, c.usage, c.usage) for c in recording.side_calls if c.usage]

        def priced(played: player.Played) -> SessionTotals:
            played.calls = list(compress(played.calls, is_new))
            return outcome_of(strategy, played, side_calls, is_metered=is_metered)

        played = await player.play(recording, settings, advance)
        outcome = priced(played)
        outcome.spans = played.spans if self.with_spans else None
        if played.may_keep_warm and not recording.warms_itself and self.model == BUILTIN:
            warmed = await player.play(recording, settings, lambda: None, self._habits[strategy])
            outcome.kept_warm = ReplayTotals.over([priced(warmed)])
        return outcome

    def _is_new(self, call: LoggedCall) -> bool:
        if not (call.id and call.usage):
            return True
        key = (call.id, call.usage)
        is_new = key not in self._counted
        self._counted.add(key)
        return is_new


def _add_up(report: Report) -> None:
    conversations = report.conversations
    report.totals = totals_of(conversations)
    report.long_totals = totals_of(long_ones(conversations))
    groups = {(one.agent, one.subscription) for one in conversations}
    for agent, plan in sorted(groups, key=lambda group: (group[0].lower(), group[1] or "")):
        own = [one for one in conversations if (one.agent, one.subscription) == (agent, plan)]
        totals, long_totals = totals_of(own), totals_of(long_ones(own))
        report.agents.append(
            AgentTotals(agent=agent, subscription=plan, totals=totals, long_totals=long_totals)
        )
    report.advice = list(advice.on(report))


@contextmanager
def _without_users_settings() -> Iterator[None]:
    """Gives the engines an empty home, so that the same log gives everyone the same figures."""
    before = os.environ.get("TURNFOLD_HOME")
    with TemporaryDirectory(prefix="turnfold-") as folder:
        os.environ["TURNFOLD_HOME"] = folder
        try:
            yield
        finally:
            if before is None:
                del os.environ["TURNFOLD_HOME"]
            else:
                os.environ["TURNFOLD_HOME"] = before

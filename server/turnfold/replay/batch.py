"""Replays logs one after another, each under every strategy that was asked for."""

import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from tempfile import TemporaryDirectory

from turnfold.replay import advice, player
from turnfold.replay.logs import NothingToReplay
from turnfold.replay.outcome import outcome_of
from turnfold.replay.player import PlayedCall
from turnfold.replay.recording import Call, Recording
from turnfold.replay.report import AgentTotals, Replayed, Report, Skipped, long_ones, totals_of
from turnfold.replay.sources import Source
from turnfold_core.conversation.jsontext import Json
from turnfold_core.protocol import Strategy, UserError
from turnfold_core.settings.schema import BUILTIN, Provider


@dataclass(frozen=True)
class Batch:
    model: str
    strategies: Sequence[Strategy]
    providers: Mapping[str, Provider]
    with_spans: bool
    advance: Callable[[Source, float], None]  # by a share of one source
    _counted: set[Hashable] = field(default_factory=set)

    async def replay(self, sources: Sequence[Source]) -> Report:
        report = Report(compression_model=self.model)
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

    async def _replay(self, source: Source) -> list[Replayed]:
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
    ) -> Replayed | None:
        """A resumed or forked session's log begins with a copy of calls that were paid for once."""
        is_new = [self._is_new(call) for call in recording.calls]
        if not any(is_new):
            self.advance(source, 1)
            return None
        if copied := is_new.count(False):
            recording.note(f"Calls left out, since another log holds them too: {copied:,}.")
        side_calls = [
            PlayedCall(call, call.usage, call.usage)
            for call in recording.side_calls
            if call.usage and self._is_new(call)
        ]
        if side_calls:
            recording.note(
                "Calls that are billed as recorded on both sides, such as an advisor's and those"
                f" on abandoned branches: {len(side_calls):,}."
            )
        outcomes = []
        for strategy in self.strategies:
            played = await player.play(recording, self._settings(strategy), advance)
            played.calls = [call for call, new in zip(played.calls, is_new, strict=True) if new]
            outcomes.append(outcome_of(strategy, played, side_calls, with_spans=self.with_spans))
        calls = [call for call, new in zip(recording.calls, is_new, strict=True) if new]
        started = datetime.fromtimestamp(calls[0].timestamp // 1000, UTC)
        return Replayed(
            path=str(source),
            agent=recording.agent,
            project=recording.project or None,
            started=started.isoformat() if recording.has_clock else None,
            prompt=recording.title,
            is_subagent=recording.is_subagent,
            has_usage=all(call.usage for call in calls),
            models=list(dict.fromkeys(call.route.model for call in calls if call.route.model)),
            turns=max(1, sum(call.begins_turn for call in calls)),
            compactions=[sum(is_new[:at]) for at in recording.compactions if any(is_new[:at])],
            notes=recording.notes,
            outcomes=outcomes,
        )

    def _is_new(self, call: Call) -> bool:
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
    for agent in sorted({one.agent for one in conversations}, key=str.lower):
        own = [one for one in conversations if one.agent == agent]
        totals, long_totals = totals_of(own), totals_of(long_ones(own))
        report.agents.append(AgentTotals(agent=agent, totals=totals, long_totals=long_totals))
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

"""Replays files one after another, each under every strategy that was asked for."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from turnfold.replay import logs
from turnfold.replay.player import Player, player
from turnfold.replay.report import Replayed, Report, Skipped, Totals
from turnfold_client import SidecarError, SidecarUnavailable
from turnfold_core.protocol import Strategy, UserError
from turnfold_core.settings.schema import Provider


@dataclass(frozen=True)
class Batch:
    model: str
    strategies: Sequence[Strategy]
    providers: Mapping[str, Provider]
    with_spans: bool
    advance: Callable[[Path, float], None]  # by a share of one file

    async def replay(self, files: Sequence[Path]) -> Report:
        report = Report(compression_model=self.model)
        async with AsyncExitStack() as stack:
            players = [
                await stack.enter_async_context(player(strategy, self.providers))
                for strategy in self.strategies
            ]
            try:
                for one in players:
                    await one.use(self.model)
            except SidecarError as error:
                raise UserError(str(error)) from None
            for file in files:
                try:
                    report.conversations.append(await self._replay(file, players))
                except SidecarUnavailable as error:
                    raise UserError(f"{file}: {error}") from None
                except (UserError, SidecarError) as error:
                    report.skipped.append(Skipped(path=str(file), reason=str(error)))
                    self.advance(file, 1)
        by_strategy = zip(*(one.outcomes for one in report.conversations), strict=True)
        report.totals = [Totals.over(outcomes) for outcomes in by_strategy]
        return report

    async def _replay(self, file: Path, players: Sequence[Player]) -> Replayed:
        recording = logs.read(file)
        advance = partial(self.advance, file, 1 / len(recording.calls) / len(players))
        plays = [
            asyncio.create_task(one.play(recording, advance, with_spans=self.with_spans))
            for one in players
        ]
        try:
            outcomes = await asyncio.gather(*plays)
        finally:
            for play in plays:
                play.cancel()
        return Replayed(
            path=str(file),
            kind=recording.kind,
            models=list(dict.fromkeys(c.route.model for c in recording.calls if c.route.model)),
            turns=sum(call.begins_turn for call in recording.calls),
            compactions=recording.compactions,
            notes=recording.notes,
            damage=recording.damage,
            outcomes=outcomes,
        )

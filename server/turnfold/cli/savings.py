"""A replay's report, for a terminal."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from turnfold.cli import terminal
from turnfold.cli.chart import Chart
from turnfold.cli.terminal import change, counted, dollars, text, unbroken
from turnfold.replay.report import Amounts, Replayed, Report, Totals, tokens_in
from turnfold_core.protocol import TokenCounts
from turnfold_core.usage.status import short_count

_NAME_WIDTH = 34


def rendered(report: Report) -> Iterator[RenderableType]:
    match report.conversations:
        case [only]:
            yield from _one(only)
        case [_, *_] as several:
            yield from _several(several, report.totals)
    if report.totals:
        yield from ("", _figures(report), "")
        yield from _verdicts(report)
    for conversation in report.conversations:
        where = f"{conversation.path}: " if len(report.conversations) > 1 else ""
        warnings = (warning for outcome in conversation.outcomes for warning in outcome.warnings)
        for warning in dict.fromkeys([*conversation.damage, *warnings]):
            yield unbroken(f"{where}{warning}", "yellow")
    if report.skipped and report.conversations:
        yield ""
    for skipped in report.skipped:
        yield unbroken(f"Skipped {skipped.path}: {skipped.reason}", "yellow")


def _one(conversation: Replayed) -> Iterator[RenderableType]:
    yield from _forms(conversation)
    calls = counted(len(conversation.outcomes[0].calls), "call")
    to = f" to {', '.join(conversation.models)}" if conversation.models else ""
    yield unbroken(conversation.path, "bold")
    yield text(f"{conversation.kind}: {counted(conversation.turns, 'turn')}, {calls}{to}")
    if conversation.compactions:
        places = ", ".join(f"{count:,}" for count in conversation.compactions)
        yield text(f"The host compacted its history after call {places}.", "dim")
    yield from (text(note, "dim") for note in conversation.notes)
    for outcome in conversation.outcomes:
        if len(outcome.calls) > 1:
            yield ""
            if len(conversation.outcomes) > 1:
                yield text(outcome.strategy, "bold")
            yield Chart(outcome.calls)


def _several(conversations: list[Replayed], totals: Sequence[Totals]) -> Iterator[RenderableType]:
    for conversation in conversations:
        yield from _forms(conversation)
    columns = [f">{one.strategy}\n{what}" for one in totals for what in ("tokens", "bill")]
    rows = terminal.table("Conversation", ">Calls", ">Tokens", *columns)
    paths = [Path(conversation.path).absolute() for conversation in conversations]
    for path, conversation in zip(paths, conversations, strict=True):
        name, first = os.path.relpath(path, os.path.commonpath(paths)), conversation.outcomes[0]
        rows.add_row(
            text(name if len(name) <= _NAME_WIDTH else f"...{name[3 - _NAME_WIDTH :]}"),
            f"{len(first.calls):,}",
            short_count(first.tokens.before),
            *(
                change(pair.before, pair.after)
                for outcome in conversation.outcomes
                for pair in (outcome.tokens, _net_bill(outcome))
            ),
        )
    yield rows


def _forms(conversation: Replayed) -> Iterator[RenderableType]:
    for outcome in conversation.outcomes:
        if outcome.spans:
            yield unbroken(f"Forms of {conversation.path} under {outcome.strategy}", "bold")
            yield from (*terminal.forms(outcome.spans), "")


def _figures(report: Report) -> Table:
    totals = report.totals
    headings = [f">{heading}" for one in totals for heading in (one.strategy, "")]
    rows = terminal.table(" ", ">as recorded", *headings)
    is_priced = bool(totals[0].dollars)
    for label, pairs, written in (
        ("Input tokens", [one.tokens for one in totals], _whole),
        ("  until compacted", _until_compacted(report), _whole),
        ("Largest request", [one.peak for one in totals], _whole),
        (
            "Input bill" if is_priced else "Bill, in tokens",
            [_net_bill(one) for one in totals],
            dollars if is_priced else _whole,
        ),
    ):
        after = (cell for p in pairs for cell in (written(p.after), change(p.before, p.after)))
        if pairs:
            rows.add_row(label, written(pairs[0].before), *after)
    return rows


def _until_compacted(report: Report) -> list[TokenCounts]:
    """With folding the host would have compacted later, so what follows is less certain."""
    match report.conversations:
        case [Replayed(compactions=[first, *_]) as only] if first:
            return [tokens_in(outcome.calls[:first]) for outcome in only.outcomes]
    return []


def _whole(amount: float) -> str:
    return f"{amount:,.0f}"


def _net_bill(totals: Totals) -> Amounts:
    """With the compression calls, where both are known in money."""
    if not totals.dollars:
        return totals.bill
    return Amounts(
        before=totals.dollars.before, after=totals.dollars.before - (totals.net_saving or 0)
    )


def _verdicts(report: Report) -> Iterator[Text]:
    for at, totals in enumerate(report.totals):
        reasons = {conversation.outcomes[at].reason for conversation in report.conversations}
        yield _verdict(totals, reasons.pop() if len(reasons) == 1 else None)
        if totals.compression_calls:
            yield text(_compression(totals, report.compression_model))
    yield text("The bill is an estimate under prompt caching.", "dim")
    if not report.totals[0].dollars:
        yield text("A model's prices are unknown, so it is given in uncached input tokens.", "dim")


def _verdict(totals: Totals, reason: str | None) -> Text:
    bill, under = _net_bill(totals), f"With {totals.strategy},"
    saving = bill.before - bill.after
    if totals.tokens.before == totals.tokens.after and not totals.compression_calls:
        return text(f"{under} nothing would have been folded" + (f": {reason}." if reason else "."))
    share = f"{abs(saving) / (bill.before or 1):.0%}"
    # In whole cents it is the difference of the two figures as they are shown.
    shown = round(bill.before, 2) - round(bill.after, 2) if abs(saving) >= 0.1 else saving
    amount = dollars(abs(shown)) if totals.dollars else share
    if saving < 0:
        return text(f"{under} folding would have cost {amount} more than it saved.", "bold red")
    return text(f"{under} folding would have saved {amount}.", "bold green")


def _compression(totals: Totals, model: str) -> str:
    usage = totals.compression_usage
    calls = counted(totals.compression_calls, "call")
    tokens = f"{terminal.input_tokens(usage):,} tokens in, {usage.output_tokens:,} out"
    if usage.cost is not None and totals.dollars:
        return f"That includes {dollars(usage.cost)} for {calls} to {model} ({tokens})."
    cost = "at unknown prices" if usage.cost is None else f"for {dollars(usage.cost)}"
    return f"That leaves out {calls} to {model} {cost} ({tokens})."

"""A replay's report, for a terminal: the sessions, the totals, what they rest on, and advice."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from turnfold.cli import replay_tables, terminal
from turnfold.cli.chart import Chart
from turnfold.cli.replay_tables import bill_of, date_of, title_of
from turnfold.cli.terminal import change, counted, text, unbroken
from turnfold.replay.report import ExtraRequests, ReplayedSession, ReplayTotals, Report
from turnfold_core.usage.money import dollars

_MOST_PROBLEMS = 10


def rendered(report: Report) -> Iterator[RenderableType]:
    for conversation in report.conversations:
        yield from _forms(conversation)
    match report.conversations:
        case [only]:
            yield from (*_one(only), "", _figures(report.totals), "")
        case [_, *_]:
            yield from (replay_tables.sessions(report), "", replay_tables.agents(report), "")
    if report.conversations:
        yield from _basis(report)
    yield from _problems(report)
    for advice in report.advice:
        yield from ("", text(advice, "bold"))


def _forms(conversation: ReplayedSession) -> Iterator[RenderableType]:
    for outcome in conversation.outcomes:
        if outcome.spans:
            yield unbroken(f"Forms of {conversation.path} under {outcome.strategy}", "bold")
            yield from (*terminal.forms(outcome.spans), "")


def _one(conversation: ReplayedSession) -> Iterator[RenderableType]:
    calls = counted(conversation.outcomes[0].call_count, "call")
    to = f" to {', '.join(conversation.models)}" if conversation.models else ""
    yield text(title_of(conversation), "bold")
    about = ", ".join(filter(None, [conversation.agent, date_of(conversation)]))
    yield text(f"{about}: {counted(conversation.turns, 'turn')}, {calls}{to}")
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
        if outcome.reason:
            yield text(f"Nothing was folded. On the last call: {outcome.reason}.", "dim")


def _figures(totals: list[ReplayTotals]) -> Table:
    names = [one.strategy for one in totals] if len(totals) > 1 else ["with turnfold"]
    rows = terminal.table(" ", ">as recorded", *(h for name in names for h in (f">{name}", ">")))
    for label, pairs in (
        ("Input tokens", [one.tokens for one in totals]),
        ("Largest request", [one.peak for one in totals]),
    ):
        after = (cell for p in pairs for cell in (f"{p.after:,}", change(p.before, p.after)))
        rows.add_row(label, f"{pairs[0].before:,}", *after)
    bills = [one.net_bill for one in totals]
    is_priced = bool(totals[0].dollars)
    after = (c for b in bills for c in (bill_of(b.after, is_priced), change(b.before, b.after)))
    label = "Bill, with output" if is_priced else "Input bill, in tokens"
    rows.add_row(label, bill_of(bills[0].before, is_priced), *after)
    if meters := [one.meter for one in totals if one.meter]:
        changes = (cell for one in meters for cell in ("", change(one.before, one.after)))
        rows.add_row("On the plan's meter", "", *changes)
    return rows


def _basis(report: Report) -> Iterator[Text]:
    totals, sentences = report.totals[0], []
    if totals.dollars:
        sentences.append(
            "Bills are at today's API prices, output included, whatever plan you are on."
        )
    if report.claude_model:
        sentences.append(f"Calls to Claude are priced as calls to {report.claude_model}.")
    if all(one.has_usage for one in report.conversations):
        sentences.append("What is recorded is the provider's own usage; the rest is an estimate.")
    else:
        sentences.append("Where a log has no usage, the recorded figures are estimates too.")
    if unpriced := ", ".join(totals.unpriced_models):
        left_out = "the dollars leave out those calls"
        in_tokens = "the bill is given in uncached input tokens"
        sentences.append(
            f"No prices are known for {unpriced}, so {left_out if totals.dollars else in_tokens}."
        )
    yield text(" ".join(sentences), "dim")
    for totals in report.totals:
        under = f"With {totals.strategy}: " if len(report.totals) > 1 else ""
        if totals.compression_calls:
            yield text(under + _compression(totals, report.compression_model))
        if totals.tokens.after != totals.tokens.before:
            yield text(" ".join([under + _rereads(totals), *_spread(totals)]))
        if (warm := totals.kept_warm) and warm.keep_alives.count:
            yield text(" ".join([under + _keep_alives(warm), *_spread(warm)]))


def _rereads(totals: ReplayTotals) -> str:
    if not totals.rereads.count:
        return "The agent went on to use nothing that was folded, so no re-read is charged."
    rounds = f"{counted(totals.rereads.count, 'extra round')}{_at_cost(totals.rereads)}"
    return (
        f"The bill includes re-reads: an estimated {totals.reread_tokens:,} tokens that the agent"
        f" would have fetched again, in {rounds}."
    )


def _keep_alives(warm: ReplayTotals) -> str:
    sent = f"{counted(warm.keep_alives.count, 'keep-alive')}{_at_cost(warm.keep_alives)}"
    bill = bill_of(warm.net_bill.after, bool(warm.dollars))
    return f"With cache.keepWarm on, the bill would have been {bill}, including {sent}."


def _at_cost(requests: ExtraRequests) -> str:
    return f" ({dollars(requests.dollars)})" if requests.dollars else ""


def _spread(totals: ReplayTotals) -> Iterator[str]:
    if totals.sessions == 1:
        return
    median = totals.median_saving
    yield f"The median session would have {'lost' if median < 0 else 'saved'} {abs(median):.0%}."
    if totals.dearer_sessions:
        yield f"{totals.dearer_sessions:,} of the {totals.sessions:,} would have cost over 1% more,"
        yield f"the worst by {-totals.worst_saving:.0%}."


def _compression(totals: ReplayTotals, model: str) -> str:
    usage = totals.compression_usage
    calls = counted(totals.compression_calls, "call")
    tokens = f"{usage.all_input_tokens:,} tokens in, {usage.output_tokens:,} out"
    if usage.cost is not None and totals.dollars:
        return f"The bill includes {dollars(usage.cost)} for {calls} to {model} ({tokens})."
    cost = "at unknown prices" if usage.cost is None else f"for {dollars(usage.cost)}"
    return f"The bill leaves out {calls} to {model} {cost} ({tokens})."


def _problems(report: Report) -> Iterator[Text]:
    problems = [f"Skipped {one.path}: {one.reason}" for one in report.skipped if one.is_faulty]
    for conversation in report.conversations:
        where = f"{conversation.path}: " if len(report.conversations) > 1 else ""
        warnings = (warning for outcome in conversation.outcomes for warning in outcome.warnings)
        problems += (where + one for one in dict.fromkeys([*conversation.damage, *warnings]))
    yield from (unbroken(problem, "yellow") for problem in problems[:_MOST_PROBLEMS])
    if (more := len(problems) - _MOST_PROBLEMS) > 0:
        yield text(f"--json lists {more:,} more.", "yellow")
    if damaged := sum(len(one.damage) for one in report.conversations):
        lines = counted(damaged, "line")
        yield text(f"{lines} could not be read, so these bills may be too low.", "yellow")
    if empty := sum(not one.is_faulty for one in report.skipped):
        files = counted(empty, "file")
        yield text(f"Passed over {files} with no calls to a model; --json lists them.", "dim")

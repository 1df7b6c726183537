"""The parts of a status report, for the commands that show one."""

from collections.abc import Iterable, Iterator, Sequence

from rich.console import RenderableType

from turnfold.cli import terminal
from turnfold.cli.terminal import counted, text
from turnfold_core.protocol import Bill, ProviderRecord, ReasoningZipStatus, Status
from turnfold_core.usage.money import dollars
from turnfold_core.usage.status_line import short_count

Row = tuple[str, object]

PLANS = {
    "claude": "the dollars are API prices, which a Claude subscriber does not pay. Its meter counts"
    " a cache read as nearly free, so expect more room, and hardly more usage",
    "chatgpt": "the dollars are API prices, which a ChatGPT subscriber does not pay. Its limits"
    " follow those prices, so they should last longer by about the same share",
}
_HOW_TO_PRICE = (
    'To set one, list the model under any of the `providers` in your settings: "models":'
    ' [{"id": "NAME", "prices": {"input": 3, "output": 15}}], in dollars per million tokens'
)


def bill(bill: Bill | None) -> Iterator[Row]:
    yield from amounts(bill)
    yield "Subscription", bill and bill.subscription and PLANS[bill.subscription]


def amounts(bill: Bill | None) -> Iterator[Row]:
    """The bill, what turnfold's part of it paid for, and how much of it is known for sure."""
    if not bill:
        return
    both = f"{dollars(bill.after)} with turnfold, about {dollars(bill.before)} without"
    yield "Input bill", text(f"{bill.text}: {both}", _colour(bill))
    if bill.reread_tokens:
        tokens, cost = short_count(bill.reread_tokens), dollars(bill.rereads)
        yield "Re-reads", f"{tokens} folded tokens were fetched again, for {cost} of that bill"
    if bill.keep_alives:
        cost, gain = dollars(bill.keep_alive_cost), dollars(bill.keep_alive_gain)
        yield "Keep-alives", f"{bill.keep_alives:,}, which cost {cost} and earned {gain}"
    reported = f"{bill.reported_requests:,} of {counted(bill.requests, 'request')}"
    basis = f"the provider's usage for {reported}"
    yield "Based on", basis if bill.reported_requests else "estimated token counts"


def evidence(status: Status) -> Iterator[Row]:
    yield from providers(status.providers)
    yield from unpriced(status.unpriced_models)


def providers(records: Iterable[ProviderRecord]) -> Iterator[Row]:
    for record in records:
        yield "Provider", f"{record.provider} {record.text}"


def unpriced(models: Sequence[str]) -> Iterator[Row]:
    yield "No price", models and f"for {', '.join(models)}. {_HOW_TO_PRICE}"


def compaction(status: Status) -> Iterator[Row]:
    count = status.compaction.checkpoints
    state = "on" if status.compaction.enabled else "off"
    yield "Compaction", f"{state}, {counted(count, 'checkpoint')}" if count else state


def reasoning_zip(status: ReasoningZipStatus) -> Iterator[Row]:
    yield "Reasoning zip", "on" if status.enabled else "off"
    yield "Not zipping", status.reason
    if status.traces:
        stored, prompt = map(short_count, (status.stored_tokens_saved, status.prompt_tokens_saved))
        savings = f"{stored} tokens in storage and {prompt} in prompts"
        yield "Zipped", f"{counted(status.traces, 'trace')}, saving {savings}"


def difference(bill: Bill | None) -> RenderableType:
    if not bill or not (colour := _colour(bill)):
        return ""
    sign = "+" if bill.after > bill.before else "-"
    return text(f"{sign}{dollars(abs(bill.after - bill.before))}", colour)


def _colour(bill: Bill) -> str:
    saving = round(bill.before - bill.after, 4)
    return "green" if saving > 0 else "red" if saving else ""


def usage(status: Status) -> Iterator[RenderableType]:
    rows = terminal.table("turnfold's own calls", "For", ">Calls", ">In", ">Out", ">Cost")
    for one in status.usage:
        rows.add_row(
            text(one.model),
            one.feature,
            f"{one.calls:,}",
            short_count(one.all_input_tokens),
            short_count(one.output_tokens),
            "unknown" if one.cost is None else dollars(one.cost),
        )
    if status.usage:
        yield from ("", rows)

from collections.abc import Iterator, Sequence
from pathlib import Path

import click
from rich.console import RenderableType
from rich.table import Table

from turnfold.cli import figures, project, terminal
from turnfold.cli.chart import Bar
from turnfold.cli.terminal import counted, text
from turnfold_core.engine import Engine
from turnfold_core.usage.money import dollars
from turnfold_core.usage.savings import Savings, SavingsGroup
from turnfold_core.usage.status_line import short_count

_MOST_DAYS = 3650


@click.command("savings")
@click.option(
    "--days",
    type=click.IntRange(1, _MOST_DAYS),
    default=30,
    show_default=True,
    help="How many days to cover, today included.",
)
@terminal.json_option
def command(days: int, as_json: bool) -> None:
    """Show what turnfold has saved or lost in every project: by day, by project and by agent.

    The saving is net of cache writes, of turnfold's own calls, and of what agents read again.

    \b
    Example:
      turnfold savings --days 7
    """

    async def add_up(engine: Engine) -> Savings:
        return engine.savings(days)

    savings = project.with_engine(Path(), add_up)
    if as_json:
        terminal.show_json(savings)
    elif savings.by_day:
        terminal.show(*_report(savings))
    else:
        terminal.say(
            f"No request has come through turnfold {_period(days)}. Start an agent with"
            " `turnfold run -- claude`, or see what it would save with `turnfold replay`."
        )


def _report(savings: Savings) -> Iterator[RenderableType]:
    total = savings.total
    covered = f"{counted(total.requests, 'request')} in {counted(total.sessions, 'session')}"
    yield terminal.labelled(
        [
            ("Covers", f"{covered}, {_period(savings.days)}"),
            ("Left out", total.tokens_saved > 0 and f"{short_count(total.tokens_saved)} tokens"),
            *figures.amounts(total.bill),
            *(("Subscription", figures.PLANS[plan]) for plan in savings.subscriptions),
            *figures.providers(savings.providers),
            *figures.unpriced(savings.unpriced_models),
        ]
    )
    yield from ("", _table("Day", savings.by_day, with_bars=True))
    yield from ("", _table("Project", savings.by_project))
    yield from ("", _table("Agent", savings.by_agent))


def _table(heading: str, groups: Sequence[SavingsGroup], *, with_bars: bool = False) -> Table:
    """The bars show each saving in dollars, or in tokens if no price is known."""
    rows = terminal.table(heading, ">Requests", ">Left out", ">Bill", ">Change", ">", "")
    rows.columns[0].no_wrap = with_bars  # the bars give way instead
    is_priced = any(group.bill for group in groups)
    gains = [_saving(group) if is_priced else group.tokens_saved for group in groups]
    for group, gain in zip(groups, gains, strict=True):
        bill = group.bill
        rows.add_row(
            text(group.name or "no project"),
            f"{group.requests:,}",
            short_count(group.tokens_saved),
            dollars(bill.after) if bill else "",
            figures.difference(bill),
            terminal.change(bill.before, bill.after) if bill else "",
            Bar(gain, min(gains), max(gains)) if with_bars else "",
        )
    return rows


def _saving(group: SavingsGroup) -> float:
    return group.bill.before - group.bill.after if group.bill else 0


def _period(days: int) -> str:
    return "today" if days == 1 else f"in the last {days:,} days"

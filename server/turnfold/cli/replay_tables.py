"""The two tables of a replay of many logs: its sessions by project, and its totals by agent."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path, PurePath

from rich.table import Table
from rich.text import Text

from turnfold.cli import terminal
from turnfold.cli.terminal import change, counted, text
from turnfold.replay.report import (
    LONG_SESSION_CALLS,
    ReplayedSession,
    ReplayTotals,
    Report,
    totals_of,
)

_SESSIONS_PER_PROJECT = 10
_WIDEST = 110


def sessions(report: Report) -> Table:
    rows = terminal.table(" ", ">Calls", ">Recorded", *_saving_headings(report))
    # Only the first column yields to a narrow terminal, and it is cut rather than wrapped.
    screen, labels = terminal.console(), rows.columns[0]
    rows.width, labels.ratio, labels.no_wrap = min(screen.width, _WIDEST), 1, True
    labels.overflow = "crop" if screen.options.ascii_only else "ellipsis"
    groups: dict[tuple[str, str], list[ReplayedSession]] = defaultdict(list)
    for one in report.conversations:
        groups[one.agent, one.project or ""].append(one)
    for agent, project in sorted(groups, key=lambda key: (key[0].lower(), key[1])):
        if rows.row_count:
            rows.add_row()
        group = groups[agent, project]
        name = f"{agent} in {_short(project)}" if project else agent
        rows.add_row(text(name, "bold"), *_cells(totals_of(group)), style="bold")
        for label, totals in _session_rows(group):
            rows.add_row(text(f"  {label}"), *_cells(totals))
    return rows


def _session_rows(group: list[ReplayedSession]) -> Iterator[tuple[str, Sequence[ReplayTotals]]]:
    """The sessions that cost most, oldest first, and then the rest as one."""
    ranked = sorted(group, key=lambda one: -one.outcomes[0].bill.before)
    count = len(group) if len(group) == _SESSIONS_PER_PROJECT + 1 else _SESSIONS_PER_PROJECT
    for one in sorted(ranked[:count], key=lambda one: one.started or ""):
        yield f"{date_of(one)} {title_of(one)}".strip(), one.outcomes
    if rest := ranked[count:]:
        yield counted(len(rest), "smaller session"), totals_of(rest)


def agents(report: Report) -> Table:
    headings = [*_saving_headings(report), *([">Tokens"] if len(report.totals) == 1 else [])]
    rows = terminal.table(" ", ">Sessions", ">Calls", ">Recorded", *headings)
    groups = [(one.label, one.totals, one.long_totals) for one in report.agents]
    if len(groups) > 1:
        groups.append(("All", report.totals, report.long_totals))
    for name, totals, long_totals in groups:
        for label, shown in ((name, totals), (f"  {LONG_SESSION_CALLS}+ calls", long_totals)):
            if shown:
                tokens = [change(one.tokens.before, one.tokens.after) for one in shown]
                cells = [*_cells(shown), *(tokens if len(shown) == 1 else [])]
                style = "bold" if shown is totals else ""
                rows.add_row(text(label), f"{shown[0].sessions:,}", *cells, style=style)
        if meters := [one.meter for one in totals if one.meter]:
            changes = (cell for one in meters for cell in ("", change(one.before, one.after)))
            rows.add_row("  on its meter", "", "", "", *changes)
        if warm := [one.kept_warm for one in totals if one.kept_warm]:
            rows.add_row("  kept warm", "", *_cells(warm))
    return rows


def _saving_headings(report: Report) -> list[str]:
    names = [one.strategy for one in report.totals] if len(report.totals) > 1 else ["Folded"]
    return [heading for name in names for heading in (f">{name}", ">Bill")]


def _cells(totals: Sequence[ReplayTotals]) -> Iterator[str | Text]:
    is_priced = bool(totals[0].dollars)
    yield f"{totals[0].call_count:,}"
    yield bill_of(totals[0].net_bill.before, is_priced) if is_priced else "no price"
    for bill in (one.net_bill for one in totals):
        yield bill_of(bill.after, is_priced) if is_priced else ""
        yield change(bill.before, bill.after)


def bill_of(amount: float, is_priced: bool) -> str:
    return f"${amount:,.2f}" if is_priced else f"{amount:,.0f}"


def date_of(conversation: ReplayedSession) -> str:
    started = conversation.started
    return datetime.fromisoformat(started).astimezone().date().isoformat() if started else ""


def title_of(conversation: ReplayedSession) -> str:
    title = conversation.prompt or Path(conversation.path).name
    return f"(subagent) {title}" if conversation.is_subagent else title


def _short(project: str) -> str:
    """The last two folders, which tell one project from another in little room."""
    return "/".join(PurePath(project.replace("\\", "/")).parts[-2:]).replace("//", "/")

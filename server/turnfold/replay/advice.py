"""Says in plain words whether turnfold is worth using, for each agent that was replayed."""

from collections.abc import Iterator

from turnfold.replay.report import LONG_SESSION_CALLS, AgentTotals, Report, Totals
from turnfold_core.settings.schema import CompressSettings

# A replay is an estimate, and an agent now and then pays to read again what was folded.
_WORTHWHILE = 0.05  # of the bill
_NOTICEABLE_LOSS = 0.005
_MORE_ROOM = 0.15  # of the input tokens
_FEW_SESSIONS = 5
_COMMANDS = {
    "Claude Code": "turnfold run -- claude",
    "Codex": "turnfold run -- codex",
    "Gemini CLI": "turnfold run -- gemini",
    "OpenCode": "turnfold setup opencode",
    "pi": "turnfold setup pi",
}


def on(report: Report) -> Iterator[str]:
    for agent in report.agents:
        best = max(agent.totals, key=lambda one: (one.net_bill.share_saved, _is_default(one)))
        paragraph = f"{agent.agent}: {' '.join(_sentences(agent, best))}"
        if best.net_bill.share_saved >= _WORTHWHILE and (command := _COMMANDS.get(agent.agent)):
            paragraph += f"\n  To use it: {command}"
        yield paragraph


def _sentences(agent: AgentTotals, best: Totals) -> Iterator[str]:
    long = next((one for one in agent.long_totals if one.strategy == best.strategy), None)
    saved, smaller = best.net_bill.share_saved, 1 - best.tokens.after / best.tokens.before
    subject = "turnfold" if _is_default(best) else f"with the {best.strategy} strategy, turnfold"
    if saved >= _WORTHWHILE:
        yield f"{subject} would have saved {_difference(best)}."
    elif saved <= -_NOTICEABLE_LOSS:
        yield f"{subject} would have raised your costs by {_difference(best)}."
        yield "Do not use it to save money on sessions like these."
    elif best.tokens.after == best.tokens.before:
        yield f"{subject} would have folded nothing, and will not save you money on such sessions."
    else:
        yield f"{subject} will not save you money to speak of on sessions like these."
    if saved < _WORTHWHILE:
        if long and long.net_bill.share_saved >= _WORTHWHILE:
            yield f"In those of {LONG_SESSION_CALLS} calls or more it would have saved"
            yield f"{_difference(long)}."
        if smaller >= _MORE_ROOM:
            yield f"What you would gain is room: requests are {smaller:.0%} smaller on average."
    if best.dollars and best.unpriced_models and smaller:
        share = best.bill.share_saved
        yield "Counting the calls without prices too, the input bill would have been"
        yield f"{abs(share):.0%} {'lower' if share >= 0 else 'higher'}."
    if best.sessions < _FEW_SESSIONS:
        sessions = "one session" if best.sessions == 1 else f"{best.sessions} sessions"
        yield f"This rests on only {sessions}."


def _is_default(totals: Totals) -> bool:
    return totals.strategy == CompressSettings().strategy


def _difference(totals: Totals) -> str:
    bill = totals.net_bill
    share = f"{abs(bill.share_saved):.0%}"
    if not totals.dollars:
        return f"{share} of the input bill"
    # In whole cents it is the difference of the two figures as they are shown.
    cents = abs(round(bill.before, 2) - round(bill.after, 2))
    return f"${cents:,.2f}, {share} of the bill" if cents else f"{share} of the bill"

"""Says in plain words whether turnfold is worth using, for each agent that was replayed."""

from collections.abc import Iterator

from turnfold.replay.logs.claude_code import ClaudeCodeLog
from turnfold.replay.report import LONG_SESSION_CALLS, AgentTotals, ReplayTotals, Report
from turnfold_core.settings.schema import CompressSettings

# As shares of the bill. A replay is an estimate, so a smaller gain may be none.
_WORTHWHILE = 0.05
_WORTH_KEEPING_WARM = 0.02
_NOTICEABLE_LOSS = 0.005
_MORE_ROOM = 0.15  # of the input tokens
_FEW_SESSIONS = 5
_COMMANDS = {
    "Claude Code": "turnfold run -- claude",
    "Codex": "turnfold run -- codex",
    "Gemini CLI": "turnfold run -- gemini",
    "OpenCode": "turnfold run -- opencode",
    "pi": "turnfold run -- pi",
}


def on(report: Report) -> Iterator[str]:
    for agent in report.agents:
        best = max(agent.totals, key=lambda one: (one.paid.share_saved, _is_default(one)))
        sentences = [*_on_folding(agent, best), *_on_keeping_warm(best), *_caveats(agent, best)]
        lines = [f"{agent.label}: {' '.join(sentences)}"]
        warm = best.kept_warm if _wins_by_keeping_warm(best) else None
        if (warm or best).paid.share_saved >= _WORTHWHILE and agent.agent in _COMMANDS:
            lines.append(f"To use it: {_COMMANDS[agent.agent]}")
        if warm:
            lines.append("To keep the cache warm: turnfold config set cache.keepWarm true")
        yield "\n  ".join(lines)


def _on_folding(agent: AgentTotals, best: ReplayTotals) -> Iterator[str]:
    long = next((one for one in agent.long_totals if one.strategy == best.strategy), None)
    saved, smaller = best.paid.share_saved, 1 - best.tokens.after / best.tokens.before
    subject = "folding alone" if _wins_by_keeping_warm(best) else "turnfold"
    if not _is_default(best):
        subject = f"with the {best.strategy} strategy, {subject}"
    if saved >= _WORTHWHILE:
        yield f"{subject} would have saved {_difference(best)}."
    elif saved <= -_NOTICEABLE_LOSS:
        yield f"{subject} would have raised your costs by {_difference(best)}."
        if not _wins_by_keeping_warm(best):
            yield "Do not use it to save money on sessions like these."
    elif best.tokens.after == best.tokens.before:
        yield f"{subject} would have folded nothing, and will not save you money on such sessions."
    else:
        yield f"{subject} will not save you money to speak of on sessions like these."
    if saved < _WORTHWHILE:
        if long and long.paid.share_saved >= _WORTHWHILE:
            yield f"In those of {LONG_SESSION_CALLS} calls or more it would have saved"
            yield f"{_difference(long)}."
        if smaller >= _MORE_ROOM:
            yield f"What you would gain is room: requests are {smaller:.0%} smaller on average."


def _on_keeping_warm(best: ReplayTotals) -> Iterator[str]:
    if not (warm := best.kept_warm) or not warm.keep_alives.count:
        return
    if _wins_by_keeping_warm(best):
        outcome = "saved" if warm.paid.share_saved >= 0 else "lost only"
        yield f"Keeping the cache warm too, turnfold would have {outcome} {_difference(warm)}."
    else:
        yield "Keeping the cache warm would not have paid."


def _wins_by_keeping_warm(totals: ReplayTotals) -> bool:
    warm = totals.kept_warm or totals
    return warm.paid.share_saved - totals.paid.share_saved >= _WORTH_KEEPING_WARM


def _caveats(agent: AgentTotals, best: ReplayTotals) -> Iterator[str]:
    if agent.subscription == "claude":
        yield "Do not expect the dollars above: a subscription's meter counts a cache read as"
        yield "nearly free, going by users' measurements. A log that caches for an hour is taken"
        yield "for a subscriber's; if you pay by the token, add --claude-plan api."
    elif agent.subscription:
        yield "The dollars are API prices; on your plan the gain is in how long its limits last."
    elif agent.agent == ClaudeCodeLog.agent and best.paid.share_saved > 0:
        yield "That is with an API key; on a subscription, add --claude-plan subscription."
    if best.dollars and best.unpriced_models and best.tokens.after != best.tokens.before:
        share = best.bill.share_saved
        yield "Counting the calls without prices too, the input bill would have been"
        yield f"{abs(share):.0%} {'lower' if share >= 0 else 'higher'}."
    if best.sessions < _FEW_SESSIONS:
        sessions = "one session" if best.sessions == 1 else f"{best.sessions} sessions"
        yield f"This rests on only {sessions}."


def _is_default(totals: ReplayTotals) -> bool:
    return totals.strategy == CompressSettings().strategy


def _difference(totals: ReplayTotals) -> str:
    bill = totals.paid
    share = f"{abs(bill.share_saved):.0%}"
    if totals.meter:
        return f"{share} of what the plan's meter counted"
    if not totals.dollars:
        return f"{share} of the input bill"
    # In whole cents it is the difference of the two figures as they are shown.
    cents = abs(round(bill.before, 2) - round(bill.after, 2))
    return f"${cents:,.2f}, {share} of the bill" if cents else f"{share} of the bill"

"""What a replay found. These types are its `--json` output."""

from collections.abc import Iterable, Sequence
from statistics import median

from pydantic import Field

from turnfold_core.protocol import Span, Strategy, Subscription, TokenCounts, Usage, Wire

LONG_SESSION_CALLS = 100
_DEARER = 0.01  # of the bill


class Amounts(Wire):
    before: float
    after: float

    @property
    def share_saved(self) -> float:
        return 1 - self.after / self.before if self.before else 0

    @staticmethod
    def total(parts: Sequence["Amounts"]) -> "Amounts":
        return Amounts(
            before=sum(part.before for part in parts), after=sum(part.after for part in parts)
        )


def tokens_in(calls: Sequence[TokenCounts]) -> TokenCounts:
    return TokenCounts(
        before=sum(call.before for call in calls), after=sum(call.after for call in calls)
    )


def peak_of(calls: Sequence[TokenCounts]) -> TokenCounts:
    return TokenCounts(
        before=max(call.before for call in calls), after=max(call.after for call in calls)
    )


class CallFigures(TokenCounts):
    timestamp: float
    bill_before: float
    """The input bill, in uncached input tokens."""
    bill_after: float


class ExtraRequests(Wire):
    """Requests that there would have been only because of turnfold."""

    count: int
    dollars: float
    """Of those whose prices are known."""

    @staticmethod
    def total(parts: Sequence["ExtraRequests"]) -> "ExtraRequests":
        return ExtraRequests(
            count=sum(part.count for part in parts), dollars=sum(part.dollars for part in parts)
        )


class ReplayTotals(Wire):
    """`before` is as recorded. `after` is with turnfold, re-reads and keep-alives included."""

    strategy: Strategy
    sessions: int
    call_count: int
    tokens: TokenCounts
    """Input over all calls."""
    output_tokens: int
    peak: TokenCounts
    """The largest request."""
    bill: Amounts
    """The input bill, in uncached input tokens. It covers models without prices too."""
    dollars: Amounts | None = None
    """The whole bill, output included, of the calls whose prices are known."""
    meter: Amounts | None = None
    """The same as a Claude subscription's meter weighs it, if every session was on one."""
    unpriced_models: list[str]
    compression_calls: int
    compression_usage: Usage
    rereads: ExtraRequests
    """The estimated rounds in which the agent reads again what was folded."""
    reread_tokens: int
    keep_alives: ExtraRequests
    net_saving: float | None = None
    """US dollars, less the compression calls whose prices are known. Negative for a loss."""
    dearer_sessions: int = 0
    """How many would have cost over 1% more: on the meter, for those on a Claude subscription."""
    median_saving: float = 0
    """The share that the median session would have saved, likewise. Negative for a loss."""
    worst_saving: float = 0
    kept_warm: "ReplayTotals | None" = None
    """The same sessions with `cache.keepWarm` on, if that applies to any of them."""

    @property
    def net_bill(self) -> Amounts:
        """In dollars with the compression calls, or without prices in uncached input tokens."""
        if not self.dollars:
            return self.bill
        after = self.dollars.before - (self.net_saving or 0)
        return Amounts(before=self.dollars.before, after=after)

    @property
    def paid(self) -> Amounts:
        """In whatever the user pays with."""
        return self.meter or self.net_bill

    def set_spread(self, sessions: Sequence["ReplayTotals"]) -> None:
        savings = [session.paid.share_saved for session in sessions]
        self.dearer_sessions = sum(saving < -_DEARER for saving in savings)
        self.median_saving, self.worst_saving = median(savings), min(savings)

    @staticmethod
    def over(parts: Sequence["ReplayTotals"]) -> "ReplayTotals":
        """Adds up single sessions."""
        dollars = [part.dollars for part in parts if part.dollars]
        meters = [part.meter for part in parts if part.meter]
        totals = ReplayTotals(
            strategy=parts[0].strategy,
            sessions=sum(part.sessions for part in parts),
            call_count=sum(part.call_count for part in parts),
            tokens=tokens_in([part.tokens for part in parts]),
            output_tokens=sum(part.output_tokens for part in parts),
            peak=peak_of([part.peak for part in parts]),
            bill=Amounts.total([part.bill for part in parts]),
            dollars=Amounts.total(dollars) if dollars else None,
            meter=Amounts.total(meters) if len(meters) == len(parts) else None,
            unpriced_models=sorted({model for part in parts for model in part.unpriced_models}),
            compression_calls=sum(part.compression_calls for part in parts),
            compression_usage=Usage.total(part.compression_usage for part in parts),
            rereads=ExtraRequests.total([part.rereads for part in parts]),
            reread_tokens=sum(part.reread_tokens for part in parts),
            keep_alives=ExtraRequests.total([part.keep_alives for part in parts]),
            net_saving=sum(part.net_saving or 0 for part in parts) if dollars else None,
        )
        totals.set_spread(parts)
        if any(part.kept_warm for part in parts):
            totals.kept_warm = ReplayTotals.over([part.kept_warm or part for part in parts])
        return totals


class SessionTotals(ReplayTotals):
    """One conversation under one strategy."""

    calls: list[CallFigures]
    """Those that were replayed. The totals include the others, unchanged."""
    reason: str | None = None
    """Why nothing was folded."""
    warnings: list[str]
    spans: list[Span] | None = None


class ReplayedSession(Wire):
    path: str
    agent: str
    project: str | None = None
    started: str | None = None
    """In ISO 8601, where the log has a clock."""
    prompt: str
    """Its first words, with credential-shaped strings masked."""
    is_subagent: bool
    subscription: Subscription | None = None
    """The plan that it is taken to have been on. None for an API key, or if the log cannot tell."""
    has_usage: bool
    """Whether the provider's usage is recorded for every call."""
    models: list[str]
    turns: int
    compactions: list[int]
    """For each of the host's own compactions, how many calls came before it."""
    notes: list[str]
    damage: list[str] = Field(default_factory=list)
    """Lines that could not be read."""
    outcomes: list[SessionTotals]


def totals_of(conversations: Iterable[ReplayedSession]) -> list[ReplayTotals]:
    """One for each strategy."""
    by_strategy = zip(*(one.outcomes for one in conversations), strict=True)
    return [ReplayTotals.over(outcomes) for outcomes in by_strategy]


def long_ones(conversations: Iterable[ReplayedSession]) -> list[ReplayedSession]:
    return [one for one in conversations if one.outcomes[0].call_count >= LONG_SESSION_CALLS]


class AgentTotals(Wire):
    agent: str
    subscription: Subscription | None = None
    """An agent's sessions on a plan are added up apart from its others."""
    totals: list[ReplayTotals]
    long_totals: list[ReplayTotals]
    """Of its sessions with 100 calls or more; empty if it has none."""

    @property
    def label(self) -> str:
        return f"{self.agent}, subscription" if self.subscription else self.agent


class Skipped(Wire):
    path: str
    reason: str
    is_faulty: bool
    """Otherwise it is sound, and has nothing to replay."""


class Report(Wire):
    compression_model: str
    claude_model: str | None = None
    """The model that calls to Claude were priced as, in place of their own."""
    conversations: list[ReplayedSession] = Field(default_factory=list)
    skipped: list[Skipped] = Field(default_factory=list)
    agents: list[AgentTotals] = Field(default_factory=list)
    totals: list[ReplayTotals] = Field(default_factory=list)
    """One for each strategy."""
    long_totals: list[ReplayTotals] = Field(default_factory=list)
    advice: list[str] = Field(default_factory=list)

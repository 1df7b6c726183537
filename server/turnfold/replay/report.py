"""What a replay found. These types are its `--json` output."""

from collections.abc import Iterable, Sequence

from pydantic import Field

from turnfold_core.protocol import Span, Strategy, TokenCounts, Usage, Wire

LONG_SESSION_CALLS = 100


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


class Totals(Wire):
    """`before` is as recorded, and `after` is with turnfold."""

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
    unpriced_models: list[str]
    compression_calls: int
    compression_usage: Usage
    net_saving: float | None = None
    """US dollars, less the compression calls whose prices are known. Negative for a loss."""
    dearer_sessions: int
    """How many would have cost over 1% more."""

    @property
    def net_bill(self) -> Amounts:
        """In dollars with the compression calls, or without prices in uncached input tokens."""
        if not self.dollars:
            return self.bill
        after = self.dollars.before - (self.net_saving or 0)
        return Amounts(before=self.dollars.before, after=after)

    @staticmethod
    def over(parts: Sequence["Totals"]) -> "Totals":
        dollars = [part.dollars for part in parts if part.dollars]
        return Totals(
            strategy=parts[0].strategy,
            sessions=sum(part.sessions for part in parts),
            call_count=sum(part.call_count for part in parts),
            tokens=tokens_in([part.tokens for part in parts]),
            output_tokens=sum(part.output_tokens for part in parts),
            peak=peak_of([part.peak for part in parts]),
            bill=Amounts.total([part.bill for part in parts]),
            dollars=Amounts.total(dollars) if dollars else None,
            unpriced_models=sorted({model for part in parts for model in part.unpriced_models}),
            compression_calls=sum(part.compression_calls for part in parts),
            compression_usage=Usage.total(part.compression_usage for part in parts),
            net_saving=sum(part.net_saving or 0 for part in parts) if dollars else None,
            dearer_sessions=sum(part.dearer_sessions for part in parts),
        )


class Outcome(Totals):
    """One conversation under one strategy."""

    calls: list[CallFigures]
    """Those that were replayed. The totals include the others, unchanged."""
    reason: str | None = None
    """Why nothing was folded."""
    warnings: list[str]
    spans: list[Span] | None = None


class Replayed(Wire):
    path: str
    agent: str
    project: str | None = None
    started: str | None = None
    """In ISO 8601, where the log has a clock."""
    prompt: str
    """Its first words, with credential-shaped strings masked."""
    is_subagent: bool
    has_usage: bool
    """Whether the provider's usage is recorded for every call."""
    models: list[str]
    turns: int
    compactions: list[int]
    """For each of the host's own compactions, how many calls came before it."""
    notes: list[str]
    damage: list[str] = Field(default_factory=list)
    """Lines that could not be read."""
    outcomes: list[Outcome]


def totals_of(conversations: Iterable[Replayed]) -> list[Totals]:
    """One for each strategy."""
    by_strategy = zip(*(one.outcomes for one in conversations), strict=True)
    return [Totals.over(outcomes) for outcomes in by_strategy]


def long_ones(conversations: Iterable[Replayed]) -> list[Replayed]:
    return [one for one in conversations if one.outcomes[0].call_count >= LONG_SESSION_CALLS]


class AgentTotals(Wire):
    agent: str
    totals: list[Totals]
    long_totals: list[Totals]
    """Of its sessions with 100 calls or more; empty if it has none."""


class Skipped(Wire):
    path: str
    reason: str
    is_faulty: bool
    """Otherwise it is sound, and has nothing to replay."""


class Report(Wire):
    compression_model: str
    conversations: list[Replayed] = Field(default_factory=list)
    skipped: list[Skipped] = Field(default_factory=list)
    agents: list[AgentTotals] = Field(default_factory=list)
    totals: list[Totals] = Field(default_factory=list)
    """One for each strategy."""
    long_totals: list[Totals] = Field(default_factory=list)
    advice: list[str] = Field(default_factory=list)

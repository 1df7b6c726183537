"""What a replay found. These types are its `--json` output."""

from collections.abc import Sequence

from pydantic import Field

from turnfold_core.protocol import CallSize, Span, Strategy, TokenCounts, Usage, Wire


class Amounts(Wire):
    before: float
    after: float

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


class Totals(Wire):
    strategy: Strategy
    tokens: TokenCounts
    """Input over all calls."""
    peak: TokenCounts
    """The largest request."""
    bill: Amounts
    """The estimated input bill under prompt caching, in uncached input tokens."""
    dollars: Amounts | None = None
    """The same bill in money, where every call's prices are known."""
    compression_calls: int
    compression_usage: Usage
    net_saving: float | None = None
    """US dollars, less the compression calls whose prices are known."""

    @staticmethod
    def over(parts: Sequence["Totals"]) -> "Totals":
        dollars = [part.dollars for part in parts if part.dollars]
        is_priced = len(dollars) == len(parts)
        return Totals(
            strategy=parts[0].strategy,
            tokens=tokens_in([part.tokens for part in parts]),
            peak=peak_of([part.peak for part in parts]),
            bill=Amounts.total([part.bill for part in parts]),
            dollars=Amounts.total(dollars) if is_priced else None,
            compression_calls=sum(part.compression_calls for part in parts),
            compression_usage=Usage.total(part.compression_usage for part in parts),
            net_saving=sum(part.net_saving or 0 for part in parts) if is_priced else None,
        )


class Outcome(Totals):
    """One conversation under one strategy."""

    calls: list[CallSize]
    reason: str | None = None
    """Why nothing was folded."""
    warnings: list[str]
    spans: list[Span] | None = None


class Replayed(Wire):
    path: str
    kind: str
    models: list[str]
    turns: int
    compactions: list[int]
    """For each of the host's own compactions, how many calls came before it."""
    notes: list[str]
    damage: list[str]
    """Lines that could not be read."""
    outcomes: list[Outcome]


class Skipped(Wire):
    path: str
    reason: str


class Report(Wire):
    compression_model: str
    conversations: list[Replayed] = Field(default_factory=list)
    skipped: list[Skipped] = Field(default_factory=list)
    totals: list[Totals] = Field(default_factory=list)
    """One for each strategy."""

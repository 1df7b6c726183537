"""What a replay found. These types are its `--json` output."""

from collections.abc import Sequence

from pydantic import Field

from turnfold_core.contract import CallSize, Span, Strategy, TokenCounts, Usage, Wire


class Amounts(Wire):
    before: float
    after: float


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
        def added(pairs: Sequence[Amounts | TokenCounts]) -> dict[str, float]:
            return {"before": sum(p.before for p in pairs), "after": sum(p.after for p in pairs)}

        dollars = [part.dollars for part in parts if part.dollars]
        is_priced = len(dollars) == len(parts)
        return Totals(
            strategy=parts[0].strategy,
            tokens=TokenCounts.model_validate(added([part.tokens for part in parts])),
            peak=TokenCounts(
                before=max(part.peak.before for part in parts),
                after=max(part.peak.after for part in parts),
            ),
            bill=Amounts(**added([part.bill for part in parts])),
            dollars=Amounts(**added(dollars)) if is_priced else None,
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
    notes: list[str]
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

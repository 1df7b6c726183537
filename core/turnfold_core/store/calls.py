"""The bill: a row for each request, and totals that are sums of those rows.

When a session expires, its rows are added up by the day, so that its totals stay what they were.
"""

import sqlite3
import time
from collections.abc import Iterable
from typing import Literal, NamedTuple, Self

from turnfold_core.protocol import CallSize, Feature, ModelUsage, Subscription, Usage
from turnfold_core.store.database import Database, storable
from turnfold_core.store.scope import IN_FAMILY, scope_of

CallKind = Literal["turn", "side", "keep-alive", "own", "sum"]


class Totals(NamedTuple):
    """What one request adds to the bill, or the sum of many. Money is in US dollars."""

    requests: int = 0  # turn requests that the provider may have billed
    reported_requests: int = 0  # of those, the ones whose usage is known
    unpriced_requests: int = 0
    tokens_saved: int = 0
    spent: float = 0  # on input, and on whatever turnfold caused
    saved: float = 0  # net of all that, and below zero for a loss
    own_cost: float = 0  # of turnfold's model calls
    reread_tokens: int = 0
    reread_cost: float = 0
    keep_alives: int = 0
    keep_alive_cost: float = 0
    keep_alive_gain: float = 0
    # Of the requests that were folded:
    accepted: int = 0
    refused: int = 0
    cache_checks: int = 0  # those whose usage could be held against a prediction
    as_predicted: int = 0

    @classmethod
    def sum(cls, totals: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*totals, strict=True)))

    @property
    def is_priced(self) -> bool:
        return self.requests > self.unpriced_requests


class CallRow(NamedTuple):
    request: str
    kind: CallKind
    at: float  # by the host's clock
    model: str
    provider: str
    subscription: Subscription | None
    before: int = 0
    after: int = 0
    bill_before: float | None = None  # in uncached input tokens; none if nothing was billed
    bill_after: float | None = None
    rewritten: int = 0
    reported: int | None = None


class Spending(NamedTuple):
    """A session's totals for one day, model and provider."""

    project: str
    session_id: str
    parent_id: str | None
    agent: str | None
    day: str  # ISO 8601, in local time
    model: str
    provider: str
    subscription: Subscription | None
    totals: Totals


_COLUMNS = ", ".join((*CallRow._fields, *Totals._fields))
_SLOTS = ", ".join("?" * (len(CallRow._fields) + len(Totals._fields)))
_SUMS = ", ".join(f"sum({name})" for name in Totals._fields)
_USAGE_FIELDS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "cost")
_DAY = "date(at, 'unixepoch', 'localtime')"
_GROUP = f"{_DAY}, model, provider, subscription"


class Calls:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, session_id: str, call: CallRow, totals: Totals) -> None:
        """Writes a request's row, in place of any that it had."""
        sql = (
            f"INSERT INTO calls (session, {_COLUMNS}) VALUES (?, {_SLOTS})"
            f" ON CONFLICT DO UPDATE SET ({_COLUMNS}) = ({_SLOTS})"
        )
        call = call._replace(model=storable(call.model), provider=storable(call.provider))
        values = (*call, *totals)
        self._database.write(
            session_id, lambda connection, key: connection.execute(sql, (key, *values, *values))
        )

    def add_own(self, session_id: str, feature: Feature, model: str, usage: Usage) -> None:
        """Records one of turnfold's own model calls, and charges it to the session."""
        counts = [getattr(usage, name) for name in _USAGE_FIELDS]
        at, cost, row = time.time(), usage.cost or 0, (feature, storable(model), *counts)

        def add(connection: sqlite3.Connection, session: str) -> None:
            connection.execute("INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (session, *row))
            connection.execute(
                "INSERT INTO calls (session, kind, at, model, spent, saved, own_cost)"
                " VALUES (?1, 'own', ?2, ?3, ?4, -?4, ?4)",
                (session, at, storable(model), cost),
            )

        self._database.write(session_id, add)

    def sizes(self, session_id: str, since: int = 0) -> list[CallSize]:
        """A session's billed turn requests, oldest first, without the first `since`."""
        rows = self._database.rows(
            "SELECT before, after, at * 1000, bill_before, bill_after, rewritten, reported"
            " FROM calls WHERE session = ? AND kind = 'turn' AND bill_after IS NOT NULL"
            " ORDER BY rowid LIMIT -1 OFFSET ?",
            self._database.session_key(session_id),
            since,
        )
        return [CallSize(**dict(zip(CallSize.model_fields, row, strict=True))) for row in rows]

    def own_usage(self, session_id: str | None) -> list[ModelUsage]:
        rows = self._database.rows(
            "SELECT feature, model, count(*), sum(input), sum(output), sum(cache_read),"
            f" sum(cache_write), sum(cost) FROM usage WHERE {IN_FAMILY} GROUP BY feature, model",
            *scope_of(self._database, session_id),
        )
        names = ("feature", "model", "calls", *_USAGE_FIELDS)
        return [ModelUsage(**dict(zip(names, row, strict=True))) for row in rows]

    def in_scope(self, session_id: str | None) -> list[Spending]:
        """Of a session and its subagents, or else of the project's folder, over all days."""
        return self._spending(IN_FAMILY, "''", *scope_of(self._database, session_id))

    def since(self, moment: float) -> list[Spending]:
        """Of every project."""
        return self._spending("at >= ?", _DAY, moment)

    def recent_bills(self, model: str, since: float, limit: int) -> dict[str, tuple[float, float]]:
        """What folding saved in each of the last sessions on a model, and out of how much.

        Both are in uncached input tokens, which needs no prices. Keys are the sessions' ids.
        """
        rows = self._database.rows(
            """
            SELECT id, total(bill_before - bill_after), total(bill_before),
                total(keep_alive_gain + own_cost), total(spent - own_cost), total(bill_after)
            FROM (
                SELECT key, id FROM sessions
                WHERE used_at > ?2 AND json_extract(figures, '$.model') = ?1
                ORDER BY used_at DESC LIMIT ?3
            ) JOIN calls ON session = key
            WHERE kind = 'own' OR kind IN ('turn', 'side') AND model = ?1
            GROUP BY key HAVING max(after < before)
            """,
            storable(model),
            since,
            limit,
        )
        return {
            session_id: (saved - (other * billed / spent if spent else 0), without)
            for session_id, saved, without, other, spent, billed in rows
        }

    def _spending(self, condition: str, day: str, *values: object) -> list[Spending]:
        rows = self._database.rows(
            "SELECT project, id, parent, json_extract(figures, '$.agent'), sums.* FROM ("
            f" SELECT session, {day} AS day, model, provider, subscription, {_SUMS} FROM calls"
            f" WHERE {condition} GROUP BY session, day, model, provider, subscription"
            ") AS sums JOIN sessions ON key = session",
            *values,
        )
        return [Spending._make((*row[:4], *row[5:9], Totals(*row[9:]))) for row in rows]


def sum_up(connection: sqlite3.Connection, session: str) -> None:
    """Replaces a session's rows with one for each day, model and provider."""
    connection.execute(
        f"INSERT INTO calls (session, kind, at, model, provider, subscription,"
        f" {', '.join(Totals._fields)})"
        f" SELECT session, 'sum', max(at), model, provider, subscription, {_SUMS} FROM calls"
        f" WHERE session = ? AND kind != 'sum' GROUP BY {_GROUP}",
        (session,),
    )
    connection.execute("DELETE FROM calls WHERE session = ? AND kind != 'sum'", (session,))

"""The store's format. Its version is the number of migrations applied; only ever append."""

import sqlite3
from collections.abc import Callable
from typing import NamedTuple

from turnfold_core.store.view_migration import convert_views


class Migration(NamedTuple):
    script: str
    # What SQL cannot do. Each runs after the script, in the same transaction.
    conversions: tuple[Callable[[sqlite3.Connection], None], ...] = ()


_OWNED = "session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE"


def _added_to_calls(kind: str, columns: str) -> str:
    statement = "ALTER TABLE calls ADD COLUMN {} {} NOT NULL DEFAULT 0;"
    return " ".join(statement.format(column, kind) for column in columns.split())


MIGRATIONS = {
    "first release": Migration(f"""
        CREATE TABLE sessions (
            key TEXT PRIMARY KEY, project TEXT NOT NULL, id TEXT NOT NULL,
            used_at REAL NOT NULL, figures TEXT
        );
        CREATE INDEX sessions_by_project ON sessions (project, used_at);
        CREATE TABLE calls (
            {_OWNED}, at REAL, before INT, after INT, bill_before REAL, bill_after REAL
        );
        CREATE INDEX calls_by_session ON calls (session);
        CREATE TABLE usage (
            {_OWNED}, feature TEXT, model TEXT,
            input INT, output INT, cache_read INT, cache_write INT, cost REAL
        );
        CREATE INDEX usage_by_session ON usage (session);
        CREATE TABLE forms (
            {_OWNED}, key TEXT, notes TEXT, model TEXT,
            shown TEXT, tokens_before INT, tokens_after INT, steps TEXT,
            PRIMARY KEY (key, session)
        );
        CREATE INDEX forms_by_session ON forms (session);
        CREATE TABLE views (
            id INTEGER PRIMARY KEY AUTOINCREMENT, {_OWNED},
            root TEXT, length INT, chain TEXT, data TEXT
        );
        CREATE INDEX views_by_root ON views (root, length, id, chain, session);
        CREATE TABLE checkpoints (id TEXT, {_OWNED}, data TEXT, PRIMARY KEY (session, id));
        CREATE TABLE retired_checkpoints (id TEXT, {_OWNED}, PRIMARY KEY (session, id));
        CREATE TABLE traces (
            {_OWNED}, key TEXT, text TEXT, stored_saving INT, prompt_saving INT
        );
        CREATE INDEX traces_by_key ON traces (key);
        CREATE INDEX traces_by_session ON traces (session);
        CREATE TABLE originals (
            id INTEGER PRIMARY KEY, {_OWNED}, key TEXT, form TEXT, indexed INT DEFAULT 0, text BLOB,
            UNIQUE (session, key)
        );
        CREATE INDEX originals_to_index ON originals (id) WHERE NOT indexed;
        CREATE VIRTUAL TABLE words USING fts5 (text, content = originals, content_rowid = id);
    """),
    "second release": Migration(f"""
        CREATE TABLE past_requests (
            {_OWNED}, opening TEXT, length INT, chain TEXT, conversation TEXT, at REAL
        );
        CREATE INDEX past_requests_by_session ON past_requests (session);
        ALTER TABLE calls ADD COLUMN request TEXT;
        ALTER TABLE calls ADD COLUMN rewritten INT DEFAULT 0;
        ALTER TABLE calls ADD COLUMN reported INT;
        CREATE UNIQUE INDEX calls_by_request ON calls (session, request);
        -- The first release kept only the money saved. With the calls, that gives their price.
        UPDATE sessions SET figures = json_set(
            figures, '$.seen_at', used_at, '$.working_since', used_at, '$.money_spent', (
                SELECT json_extract(figures, '$.money_saved') * sum(bill_after)
                    / sum(bill_before - bill_after)
                FROM calls WHERE session = sessions.key
            )
        );
        ALTER TABLE sessions ADD COLUMN expired_at REAL;
        CREATE INDEX views_by_session ON views (session, root);
        CREATE TABLE lessons (model TEXT PRIMARY KEY, data TEXT);
        CREATE TABLE pauses (project TEXT, session TEXT, PRIMARY KEY (project, session));
    """),
    "third release": Migration(
        f"""
        ALTER TABLE past_requests ADD COLUMN model TEXT;
        UPDATE past_requests SET model = (
            SELECT json_extract(figures, '$.model') FROM sessions WHERE key = session
        );
        CREATE INDEX past_requests_by_opening ON past_requests (opening);

        CREATE TABLE idle_spells (
            id TEXT PRIMARY KEY, began REAL NOT NULL, awaits_tool INTEGER NOT NULL, seconds REAL
        );

        ALTER TABLE forms ADD COLUMN turn INT;
        ALTER TABLE forms ADD COLUMN place TEXT;
        ALTER TABLE forms ADD COLUMN prompt TEXT;
        UPDATE forms SET (turn, place, prompt) = (
            SELECT json_extract(figures, '$.places."' || substr(forms.key, 1, 10) || '"[0]'),
                json_extract(figures, '$.places."' || substr(forms.key, 1, 10) || '"[1]'),
                json_extract(figures, '$.prompts."' || substr(forms.key, 1, 10) || '"')
            FROM sessions WHERE sessions.key = session
        );

        CREATE TABLE span_parts (
            {_OWNED}, span TEXT, part INT, original TEXT, call TEXT, at REAL,
            opening TEXT, stop INT, chain TEXT, abandoned INT DEFAULT 0,
            UNIQUE (span, session, part, chain)
        );
        CREATE INDEX span_parts_by_original ON span_parts (session, original);
        INSERT INTO span_parts (session, span, part, original, call, at)
            SELECT session, substr(forms.key, 1, 10), step.key, step.value, '', used_at
            FROM forms JOIN sessions ON session = sessions.key, json_each(steps) AS step;
        -- Chinese and Japanese are now indexed by the character, so the index is made again.
        DROP TABLE words;
        CREATE VIRTUAL TABLE words USING fts5 (text, content = '');
        UPDATE originals SET indexed = 0;

        -- A pause names its session by id, so that it can be read from any project.
        DELETE FROM pauses WHERE session != '' AND session NOT IN (SELECT key FROM sessions);
        UPDATE pauses SET session = (SELECT id FROM sessions WHERE key = session)
            WHERE session != '';

        -- Totals are now sums of the calls. What was added up before becomes one row of them.
        ALTER TABLE calls ADD COLUMN kind TEXT NOT NULL DEFAULT 'turn';
        ALTER TABLE calls ADD COLUMN model TEXT NOT NULL DEFAULT '';
        ALTER TABLE calls ADD COLUMN provider TEXT NOT NULL DEFAULT '';
        ALTER TABLE calls ADD COLUMN subscription TEXT;
        {_added_to_calls("INT", "requests reported_requests unpriced_requests tokens_saved")}
        {_added_to_calls("INT", "reread_tokens keep_alives")}
        {_added_to_calls("INT", "accepted refused cache_checks as_predicted")}
        {_added_to_calls("REAL", "spent saved own_cost reread_cost")}
        {_added_to_calls("REAL", "keep_alive_cost keep_alive_gain")}
        DROP INDEX calls_by_session;
        INSERT INTO calls (
            session, kind, at, model, requests, reported_requests, unpriced_requests,
            tokens_saved, spent, saved, own_cost
        )
        SELECT key, 'sum', used_at, model, requests, reported, requests * (saved IS NULL),
            tokens, coalesce(spent, 0) + own, coalesce(saved, 0) - own, own
        FROM (
            SELECT key, used_at,
                coalesce(json_extract(figures, '$.model'), '') AS model,
                coalesce(json_extract(figures, '$.requests'), 0) AS requests,
                coalesce(json_extract(figures, '$.reported_requests'), 0) AS reported,
                coalesce(json_extract(figures, '$.total_saved'), 0) AS tokens,
                json_extract(figures, '$.money_spent') AS spent,
                json_extract(figures, '$.money_saved') AS saved,
                (SELECT total(cost) FROM usage WHERE session = key) AS own
            FROM sessions
        ) WHERE requests OR own;

        -- A lesson is now a row, with its evidence. Only the token ratios had any.
        ALTER TABLE lessons RENAME TO old_lessons;
        CREATE TABLE lessons (
            model TEXT, name TEXT, topic TEXT, value REAL, weight INT, is_plausible INT,
            met_at REAL, sessions TEXT, PRIMARY KEY (model, topic)
        );
        INSERT INTO lessons SELECT model, '', 'token_ratio',
            json_extract(data, '$.token_ratio') AS ratio, json_extract(data, '$.sample_tokens'),
            1, 0, '[]'
        FROM old_lessons WHERE ratio;
        DROP TABLE old_lessons;

        ALTER TABLE sessions ADD COLUMN parent TEXT;
        ALTER TABLE sessions ADD COLUMN stretches TEXT;
        ALTER TABLE sessions ADD COLUMN line TEXT;
        CREATE INDEX sessions_by_parent ON sessions (parent);
        UPDATE sessions SET
            parent = json_extract(figures, '$.parent_id'),
            stretches = json_extract(figures, '$.stretches'),
            figures = json_remove(
                json_set(figures, '$.title', coalesce((
                    SELECT value FROM json_each(figures, '$.prompts') AS one WHERE one.key = ''
                ), '')),
                '$.requests', '$.reported_requests', '$.total_saved', '$.money_saved',
                '$.money_spent', '$.stretches', '$.places', '$.prompts'
            );
    """,
        conversions=(convert_views,),
    ),
}

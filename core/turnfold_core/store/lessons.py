"""What has been learnt about each model. It holds no conversation's text.

There is a row for each model and topic, and it is read afresh for each request, so that engines
which share the store see each other's lessons and erase none.
"""

import json
import sqlite3
from typing import Any

from turnfold_core.models.lessons import Lesson
from turnfold_core.store.database import Database, storable

_LESSON = "topic, value, weight, is_plausible, met_at, sessions"


class StoredLessons:
    def __init__(self, database: Database) -> None:
        self._database = database
        # Changes that a busy store has yet to take, by model and topic. None is a deletion.
        self._queued: dict[tuple[str, str], Lesson | None] = {}

    def of(self, model: str) -> dict[str, Lesson]:
        """By topic."""
        rows = self._database.rows(f"SELECT {_LESSON} FROM lessons WHERE model = ?", model)
        found: dict[str, Lesson | None] = {row[0]: _lesson(*row) for row in rows}
        found |= {topic: one for (owner, topic), one in self._queued.items() if owner == model}
        return {topic: lesson for topic, lesson in found.items() if lesson}

    def all(self) -> list[tuple[str, Lesson]]:
        """Each with its model's name. A ratio from an earlier format has none until it changes."""
        rows = self._database.rows(
            f"SELECT name, {_LESSON} FROM lessons WHERE name != '' ORDER BY name, topic"
        )
        return [(name, _lesson(*row)) for name, *row in rows]

    def put(self, model: str, name: str, lesson: Lesson) -> None:
        sql = f"INSERT OR REPLACE INTO lessons (model, name, {_LESSON}) VALUES (?{', ?' * 7})"
        values = model, storable(name), *lesson[:-1], json.dumps(lesson.sessions)
        self._change((model, lesson.topic), lesson, sql, values)

    def delete(self, model: str, topic: str) -> None:
        sql = "DELETE FROM lessons WHERE model = ? AND topic = ?"
        self._change((model, topic), None, sql, (model, topic))

    def forget(self, session_id: str | None) -> int:
        """Deletes those that one of the project's sessions met, or all, and says how many."""
        key = session_id and self._database.session_key(session_id)
        sql = "DELETE FROM lessons WHERE ?1 IS NULL OR instr(sessions, ?1)"
        return self._database.transact(lambda connection: connection.execute(sql, (key,)).rowcount)

    def _change(
        self, key: tuple[str, str], lesson: Lesson | None, sql: str, values: tuple[object, ...]
    ) -> None:
        def write(connection: sqlite3.Connection) -> None:
            connection.execute(sql, values)
            if self._queued.get(key, lesson) is lesson:
                self._queued.pop(key, None)

        self._queued[key] = lesson
        self._database.change(write)


def _lesson(*row: Any) -> Lesson:
    topic, value, weight, is_plausible, met_at, sessions = row
    return Lesson(topic, value, weight, bool(is_plausible), met_at, tuple(json.loads(sessions)))

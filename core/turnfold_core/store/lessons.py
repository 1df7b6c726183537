"""What has been learnt about each model. It holds no text, and belongs to no session."""

import json

from turnfold_core.conversation.jsontext import Json
from turnfold_core.store.database import Database


class StoredLessons:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, model: str) -> Json:
        rows = self._database.rows("SELECT data FROM lessons WHERE model = ?", model)
        return json.loads(rows[0][0]) if rows else {}

    def put(self, model: str, data: Json) -> None:
        sql = "INSERT OR REPLACE INTO lessons VALUES (?, ?)"
        self._database.transact(
            lambda connection: connection.execute(sql, (model, json.dumps(data)))
        )

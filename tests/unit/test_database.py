import sqlite3
from contextlib import closing

import pytest

from turnfold_core.runtime.background import Background
from turnfold_core.store import database
from turnfold_core.store.database import Database, StoreBusy


def test_a_stuck_writer_is_waited_for_only_once(home, monkeypatch):
    monkeypatch.setattr(database, "_BUSY_MS", 100)
    store = Database(home / "store.sqlite3", "", pytest.fail, read_only=False)
    with closing(sqlite3.connect(store.path)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreBusy):
            store.write("s", lambda *_: None)
        assert store.rows("PRAGMA busy_timeout") == [(10,)]
    store.write("s", lambda *_: None)
    assert store.rows("PRAGMA busy_timeout") == [(100,)]
    store.close()


def test_a_store_with_no_room_goes_on_in_memory_with_what_it_held(home):
    warnings = []
    store = Database(home / "store.sqlite3", "", warnings.append, read_only=False)
    store.write("earlier", lambda *_: None)
    store.rows("PRAGMA max_page_count = 1")
    store.write("later" * 10_000, lambda *_: None)
    assert store.rows("SELECT count(*) FROM sessions") == [(2,)]
    assert store.path is None and len(warnings) == 1
    store.close()


async def test_a_chore_that_meets_a_busy_store_does_not_cost_the_others():
    def busy():
        raise StoreBusy

    background, done = Background(), []
    background.later(busy)
    background.later(lambda: done.append("status"))
    await background.close()
    assert done == ["status"]

import asyncio
import sqlite3
import threading
from contextlib import closing, contextmanager

import pytest

from turnfold_core.store import connections
from turnfold_core.store.database import Database, StoreBusy


@pytest.fixture
async def store(home):
    opened = Database(home / "store.sqlite3", "", pytest.fail, read_only=False, on_loop=True)
    with closing(opened):
        yield opened


@contextmanager
def held(store):
    with closing(sqlite3.connect(store.path)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        yield


def touch(store, *session_ids):
    for session_id in session_ids:
        store.write(session_id, lambda *_: None)


def sessions(store):
    return [found for (found,) in store.rows("SELECT id FROM sessions ORDER BY rowid")]


async def test_writes_outwait_whoever_holds_the_store_and_keep_their_order(store):
    with held(store):
        touch(store, "first", "second")
        await asyncio.sleep(0.05)
        assert sessions(store) == []
    touch(store, "third")
    await store.flushed()
    assert sessions(store) == ["first", "second", "third"]


async def test_a_commit_waits_for_the_store_without_blocking_the_loop(store):
    with held(store):
        commit = asyncio.create_task(store.commit(lambda: touch(store, "s")))
        await asyncio.sleep(0.05)
        assert not commit.done()
    await commit
    assert sessions(store) == ["s"]


async def test_a_stuck_writer_is_waited_for_only_once(store, monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE_SECONDS", 0.05)
    with held(store):
        with pytest.raises(StoreBusy):
            await store.commit(lambda: touch(store, "s"))
        with pytest.raises(StoreBusy):
            store.commit(lambda: touch(store, "s")).send(None)  # raises before its first wait


@pytest.mark.parametrize("off_loop", [False, True])
async def test_a_commit_is_all_or_nothing(store, off_loop):
    def half_done():
        touch(store, "s")
        assert (threading.current_thread() is not threading.main_thread()) == off_loop
        raise KeyError

    with pytest.raises(KeyError):
        await store.commit(half_done, off_loop=off_loop)
    assert sessions(store) == []


async def test_a_worker_shares_a_store_that_is_in_memory():
    with closing(Database(None, "", pytest.fail, read_only=False, on_loop=True)) as store:
        touch(store, "loop")
        await store.commit(lambda: touch(store, "worker"), off_loop=True)
        assert sessions(store) == ["loop", "worker"]


def test_a_store_with_no_room_goes_on_in_memory_with_what_it_held(home):
    warnings = []
    store = Database(home / "store.sqlite3", "", warnings.append, read_only=False)
    store.write("earlier", lambda *_: None)
    store.rows("PRAGMA max_page_count = 1")
    store.write("later" * 10_000, lambda *_: None)
    assert store.rows("SELECT count(*) FROM sessions") == [(2,)]
    assert store.path is None and len(warnings) == 1
    store.close()

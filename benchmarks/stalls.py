"""`python -m benchmarks.stalls [locked|first_sight|screenshots|expiry]`: the loop's pauses.

The engine runs in this process, as it does in the proxy, beside a stream that wants a turn every
millisecond. The same loop carries every other conversation, so its pauses are theirs.
"""

import asyncio
import gc
import logging
import os
import sqlite3
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

from benchmarks.workload import MODELS, requests, with_screenshots
from turnfold_core import protocol as c
from turnfold_core.conversation.body import BodyReader
from turnfold_core.engine import Engine
from turnfold_core.runtime import paths

_API = "anthropic-messages"
_STORE_MEGABYTES = 300
_bodies = BodyReader()


@asynccontextmanager
async def _engine(strategy: str) -> AsyncIterator[Engine]:
    settings = {"compress": {"model": "builtin", "strategy": strategy}}
    engine = Engine(Path.cwd(), c.InitializationOptions(settings=settings))
    engine.start()
    gc.freeze()
    try:
        yield engine
    finally:
        await engine.close()


@asynccontextmanager
async def _stream(title: str) -> AsyncIterator[None]:
    pauses: list[float] = []

    async def flow() -> None:
        while True:
            start = time.perf_counter()
            await asyncio.sleep(0.001)
            pauses.append(time.perf_counter() - start)

    task, began = asyncio.create_task(flow()), time.perf_counter()
    await asyncio.sleep(0)
    yield
    await asyncio.sleep(0.01)
    task.cancel()
    seconds = time.perf_counter() - began
    print(f"{title}: longest pause {max(pauses) * 1e3:.0f} ms in {seconds:.1f} s", flush=True)


async def _send(engine: Engine, body: bytes, session: str = "s") -> c.TransformRequestResult:
    read = await _bodies.read_off_loop(body)
    params = c.TransformRequestParams(session_id=session, api=_API, model=MODELS[_API], body=read)
    return await engine.transform_request(params)


def _megabytes() -> float:
    return paths.store().stat().st_size / 1e6


async def locked() -> None:
    bodies = list(requests(_API, 0.1, 40))
    async with _engine("turns") as engine:
        await _send(engine, bodies[0])
        with closing(sqlite3.connect(paths.store(), timeout=60)) as holder:
            holder.execute("BEGIN IMMEDIATE")
            async with _stream("a locked store"):
                for body in bodies[1:]:
                    await _send(engine, body)
                    await asyncio.sleep(0.05)
        await asyncio.sleep(0.5)
        (session,) = (await engine.status(c.StatusParams())).sessions
        print(f"  {session.requests} of {len(bodies)} requests are in the figures")


async def first_sight() -> None:
    for seed, strategy in enumerate(("turns", "adaptive"), 1):
        first, second = requests(_API, 14, 2, seed)
        async with _engine(strategy) as engine, _stream(f"a new 14 MB history, {strategy}"):
            for body in (first, second):
                if not (await _send(engine, body, strategy)).changed:
                    raise RuntimeError("nothing was folded, so the time would mean nothing")
                await asyncio.sleep(1)


async def screenshots() -> None:
    body = with_screenshots(200)
    async with _engine("adaptive") as engine, _stream("a new 200 MB history of screenshots"):
        for _ in range(2):
            await _send(engine, body)


async def expiry() -> None:
    """Half of the store expires, so that the search index has to be kept as well as cleared."""
    async with _engine("turns") as engine:
        history = next(requests(_API, 5, 1))
        for n in range(1000):
            if _megabytes() < _STORE_MEGABYTES:
                await _send(engine, history.replace(b"Task 0", b"Task %d" % n), f"old {n % 2} {n}")
    with closing(sqlite3.connect(paths.store())) as store, store:
        store.execute("UPDATE sessions SET used_at = 1 WHERE id LIKE 'old 0%'")
    before, bodies = _megabytes(), list(requests(_API, 0.1, 200, seed=1))
    async with _engine("turns") as engine, _stream(f"expiry at {before:.0f} MB"):
        with closing(sqlite3.connect(paths.store())) as store:
            while store.execute(
                "SELECT 1 FROM sessions WHERE used_at = 1 AND expired_at IS NULL"
            ).fetchall():
                if bodies:
                    await _send(engine, bodies.pop(0))
                await asyncio.sleep(0.2)
    print(f"  {_megabytes():.0f} MB are left")


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # these histories outgrow the model's window
    for measure in (locked, first_sight, screenshots, expiry):
        if measure.__name__ in (sys.argv[1:] or [measure.__name__]):
            with tempfile.TemporaryDirectory() as os.environ["TURNFOLD_HOME"]:
                asyncio.run(measure())

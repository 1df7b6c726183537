"""A long history that is new must not hold up the other conversations."""

import asyncio
import threading

from tests.unit.folding.running import CHAT, running, worked
from turnfold_core.folding import compression
from turnfold_core.formats.request import Request


async def test_a_short_request_overtakes_one_that_is_being_read_and_planned(project, monkeypatch):
    long, turns = worked(CHAT, 60), threading.Semaphore(0)
    waiting = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def stalled(function, is_long):
        def wait_then_call(*arguments):
            if is_long(*arguments):
                loop.call_soon_threadsafe(waiting.put_nowait, function.__name__)
                assert turns.acquire(timeout=10)
            return function(*arguments)

        return wait_then_call

    read = stalled(Request.read, lambda _, body: body.size > 100_000)
    plan = stalled(compression.plan, lambda request, *_: len(request.messages) > 100)
    monkeypatch.setattr(Request, "read", read)
    monkeypatch.setattr(compression, "plan", plan)
    async with running(project, strategy="turns") as sidecar:
        slow = asyncio.create_task(sidecar.send(long, session_id="long"))
        for stage in ("read", "plan"):
            assert await waiting.get() == stage
            await sidecar.send(worked(CHAT))
            assert sidecar.result.changed and not slow.done()
            turns.release()
        await slow
        assert sidecar.result.changed

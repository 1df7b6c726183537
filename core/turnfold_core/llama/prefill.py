"""Has a llama-server evaluate the start of the next request while the user is still typing.

The prefix must be exact, since a hybrid model cannot rewind. So the template renders the request
twice, with different stand-ins for what is not known yet, and what the two share is evaluated.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from os.path import commonprefix

from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Attachment
from turnfold_core.formats.chat import Chat
from turnfold_core.formats.request import Request
from turnfold_core.llama import slots
from turnfold_core.llama.server import NO_ANSWER, PROBE_SECONDS, Server
from turnfold_core.runtime.background import Background

STAND_INS = ("Alpha", "Zulu")
_PATIENCE_SECONDS = 1800
_LOOK_SECONDS = 0.1


def can_prefill(request: Request) -> bool:
    """The template endpoint reads only Chat Completions, and its text leaves images out."""
    parts = (part for message in request.messages for part in message.parts)
    return isinstance(request.api, Chat) and not any(type(part) is Attachment for part in parts)


class Prefill:
    """Starts at once, and is best effort. `task` gives the server's timings.

    `free_slot` waits until the server is free, and gives the slot of the next request, if pinned.
    """

    def __init__(
        self,
        background: Background,
        server: Server,
        bodies: list[Json],
        free_slot: Callable[[], Awaitable[int | None]],
    ) -> None:
        self.bodies = bodies
        self._background = background
        self._free_slot = free_slot
        self._slot: int | None = None
        self._is_evaluating = False
        self._search: asyncio.Task[None] | None = None
        self.task = background.start(self._run(server))

    async def interrupt(self) -> int | None:
        """Hangs up, and gives the slot that was at work, where it is known.

        The server keeps what it has evaluated, but frees the slot only after its current batch.
        Until then it would send a request to another slot, to start from nothing.
        """
        was_evaluating = self._is_evaluating
        self.task.cancel()
        await asyncio.wait(filter(None, [self.task, self._search]), timeout=PROBE_SECONDS)
        return self._slot if was_evaluating else None

    async def _run(self, server: Server) -> Json:
        self._slot = await self._free_slot()
        facts = await server.describe()
        if not facts.is_ready:
            return {}
        server = server.knowing(facts)
        try:
            prompts = [await server.rendered(body) for body in self.bodies]
            prefix = commonprefix(prompts)  # noqa: RUF071 (text, not paths)
            body = {"prompt": prefix, "n_predict": 0, "cache_prompt": True}
            body |= slots.fields(self._slot)
            self._is_evaluating = True
            if self._slot is None and facts.slots != 1:
                self._search = self._background.start(self._find_slot(server))
            reply = await server.post("/completion", body, seconds=_PATIENCE_SECONDS)
            return dict(reply["timings"])
        except NO_ANSWER:
            return {}
        finally:
            self._is_evaluating = False

    async def _find_slot(self, server: Server) -> None:
        with suppress(*NO_ANSWER):
            busy: list[int] = []
            while not busy and not (await asyncio.wait([self.task], timeout=_LOOK_SECONDS))[0]:
                found = await server.busy_slots(_PATIENCE_SECONDS)
                busy = [slot for slot, is_busy in found.items() if is_busy]
            self._slot = busy[0] if len(busy) == 1 else None

"""One server process, seen from the host's side, with nothing smoothed over."""

import asyncio
import json
import os
import re
import signal
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from turnfold.conformance.patterns import Failed
from turnfold.rpc.framing import framed
from turnfold_core.conversation.jsontext import Json

_HEADERS = re.compile(rb"(?i)(?:[\w-]+: .*\r\n)*?content-length: (\d+)\r\n(?:[\w-]+: .*\r\n)*\r\n")


class Peer(ABC):
    """Keeps what the server has sent until a step asks for it."""

    process: asyncio.subprocess.Process

    def __init__(self) -> None:
        self.inbox: list[Json] = []
        self._news = asyncio.Event()
        self._fault: str | None = None

    @abstractmethod
    async def start(self, command: Sequence[str], env: Mapping[str, str]) -> None: ...

    @abstractmethod
    def send(self, message: Json) -> None:
        """`message` lacks only its `jsonrpc` member."""

    @abstractmethod
    async def stop(self) -> None: ...

    def write(self, data: bytes) -> None:
        assert self.process.stdin
        if not self.process.stdin.is_closing():
            self.process.stdin.write(data)

    def close(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()

    def deliver(self, message: Json) -> None:
        self.inbox.append(message)
        self._news.set()

    def lose(self, why: str) -> None:
        self._fault = why
        self._news.set()

    async def take(self, is_wanted: Callable[[Json], bool]) -> Json:
        while (message := next(filter(is_wanted, self.inbox), None)) is None:
            if self._fault:
                raise Failed(self._fault)
            self._news.clear()
            await self._news.wait()
        self.inbox.remove(message)
        return message

    async def reply(self, request_id: object) -> Json:
        return await self.take(lambda m: "method" not in m and m.get("id", ...) == request_id)


class StdioPeer(Peer):
    async def start(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        self.process = await asyncio.create_subprocess_exec(
            *command,
            env=env,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            start_new_session=True,
        )
        self._reader = asyncio.create_task(self._read())

    def send(self, message: Json) -> None:
        self.write(framed([json.dumps({"jsonrpc": "2.0", **message}).encode()]))

    async def stop(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self.process.kill()
            elif self.process.returncode is None:
                os.killpg(self.process.pid, signal.SIGKILL)  # a launcher's children too
        self._reader.cancel()
        await asyncio.wait([self._reader])
        self.close()
        await self.process.communicate()

    async def _read(self) -> None:
        stream = self.process.stdout
        assert stream
        try:
            while headers := _HEADERS.fullmatch(await stream.readuntil(b"\r\n\r\n")):
                message = json.loads((await stream.readexactly(int(headers[1]))).decode())
                if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
                    break
                self.deliver(message)
        except EOFError:
            return self.lose("the server closed its output")
        except (ValueError, asyncio.LimitOverrunError):
            pass
        return self.lose("the server wrote something that is not a JSON-RPC frame")

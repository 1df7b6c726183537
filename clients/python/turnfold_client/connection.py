"""One sidecar process, from its spawn to its exit."""

import asyncio
import itertools
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from turnfold_client import frames
from turnfold_client.errors import SidecarError, SidecarUnavailable
from turnfold_client.types import Json

log = logging.getLogger("turnfold.client")

_PARTING_SECONDS = 3
_BUFFER_BYTES = 4 << 20
_METHOD_NOT_FOUND, _INTERNAL_ERROR = -32601, -32603


@dataclass(frozen=True)
class Launch:
    """All that it takes to start a sidecar, or to start it again."""

    command: Sequence[str]
    env: Mapping[str, str] | None
    initialize: Json
    listeners: Mapping[str, Callable[[Any], object] | None]  # by notification
    complete: Callable[[Any], Awaitable[Any]] | None
    host_models: Mapping[str, Any] | None = None  # the last params of `setHostModels`


@dataclass(frozen=True)
class PendingCall:
    id: int
    size: int
    has_body: bool
    answer: asyncio.Future[frames.ReceivedFrame]


class Connection:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._ids = itertools.count(1)
        self._calls: dict[int, PendingCall] = {}
        self._completions: dict[Any, asyncio.Task[None]] = {}
        self._process: asyncio.subprocess.Process | None = None
        self._was_killed = False
        self._settled = asyncio.Event()  # initialized, or gone
        self.fault: str | None = None  # why it is gone
        self.finished = asyncio.create_task(self._run())

    async def ready(self) -> None:
        await self._settled.wait()
        if self.fault:
            raise SidecarUnavailable(self.fault)

    @property
    def is_ready(self) -> bool:
        return self._settled.is_set() and not self.fault

    def send(self, method: str, params: Mapping[str, Any]) -> PendingCall:
        """Never waits, so requests reach the sidecar in the order in which they were made."""
        call_id = next(self._ids)
        size = self._write({"id": call_id, "method": method, "params": dict(params)})
        answer = asyncio.get_running_loop().create_future()
        call = self._calls[call_id] = PendingCall(call_id, size, "body" in params, answer)
        return call

    async def request(
        self, method: str, params: Mapping[str, Any], seconds: float
    ) -> frames.ReceivedFrame:
        """Allows a second more for each megabyte, since a history that is new must be read."""
        call = self.send(method, params)
        try:
            async with asyncio.timeout(seconds + (call.size >> 20)):
                return await call.answer
        finally:
            if self._calls.pop(call.id, None):
                self._write({"method": "$/cancelRequest", "params": {"id": call.id}})

    async def close(self) -> None:
        with suppress(SidecarError, TimeoutError):
            if self.is_ready:
                await self.request("shutdown", {}, _PARTING_SECONDS)
                self._write({"method": "exit"})
                await asyncio.wait([self.finished], timeout=_PARTING_SECONDS)
        self.kill("the sidecar was closed")
        await self.finished

    def kill(self, fault: str) -> None:
        self.fault = self.fault or fault
        self._settled.set()
        for call in list(self._calls.values()):
            self._settle(call, SidecarUnavailable(self.fault))
        for completion in self._completions.values():
            completion.cancel()
        if self._process and not self._was_killed:
            self._was_killed = True  # once, since its id may be given to another process
            with suppress(ProcessLookupError, PermissionError):
                if sys.platform == "win32":
                    self._process.kill()
                else:
                    os.killpg(self._process.pid, signal.SIGKILL)  # a launcher's children too

    async def _run(self) -> None:
        try:
            self._process = await asyncio.create_subprocess_exec(
                *self._launch.command,
                env=self._launch.env,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                limit=_BUFFER_BYTES,
                start_new_session=True,  # Ctrl-C is for the host to act on
            )
            assert self._process.stdout
            greeting = self.send("initialize", self._launch.initialize)
            while not self.fault:
                self._receive(await frames.read(self._process.stdout))
                if greeting.answer.done() and not self._settled.is_set():
                    greeting.answer.result()
                    self._write({"method": "initialized", "params": {}})
                    if self._launch.host_models:
                        self.send("setHostModels", self._launch.host_models)
                    self._settled.set()
        except EOFError:
            self.kill("the sidecar exited")
        except Exception as error:
            self.kill(f"the sidecar failed: {error}")
        finally:
            self.kill("the sidecar was closed")
            if self._process:
                await self._process.communicate(b"")

    def _write(self, message: Json) -> int:
        frame = frames.encode({"jsonrpc": "2.0", **message})
        assert self._process and self._process.stdin
        if not self._process.stdin.is_closing():
            self._process.stdin.write(frame)
        return len(frame)

    def _receive(self, received: frames.ReceivedFrame) -> None:
        message = received.message
        if "method" in message:
            return self._serve(message["method"], message.get("id"), message.get("params") or {})
        if message.get("id") is None:
            # The sidecar could not read a frame, and only a body is sent unchecked.
            calls = [call for call in self._calls.values() if call.has_body]
        else:
            calls = [call] if (call := self._calls.get(message["id"])) else []
        error = message.get("error")
        for call in calls:
            self._settle(call, SidecarError(error["message"], error["code"]) if error else received)
        return None

    def _settle(self, call: PendingCall, outcome: frames.ReceivedFrame | SidecarError) -> None:
        del self._calls[call.id]
        if call.answer.done():
            return
        if isinstance(outcome, SidecarError):
            call.answer.set_exception(outcome)
            call.answer.exception()  # some answers are awaited by nobody
        else:
            call.answer.set_result(outcome)

    def _serve(self, method: str, call_id: Any, params: Json) -> None:
        if call_id is not None:
            task = self._completions[call_id] = asyncio.create_task(
                self._answer(method, call_id, params)
            )
            task.add_done_callback(lambda _: self._completions.pop(call_id, None))
        elif method == "$/cancelRequest" and params.get("id") in self._completions:
            self._completions[params["id"]].cancel()
        elif listener := self._launch.listeners.get(method):
            try:
                listener(params)
            except Exception:
                log.exception("The callback for %s failed", method)

    async def _answer(self, method: str, call_id: Any, params: Json) -> None:
        if method != "complete" or not self._launch.complete:
            error = {"code": _METHOD_NOT_FOUND, "message": f"the host does not answer {method}"}
        else:
            try:
                self._write({"id": call_id, "result": await self._launch.complete(params)})
                return
            except Exception as failure:
                error = {"code": _INTERNAL_ERROR, "message": str(failure)}
        self._write({"id": call_id, "error": error})

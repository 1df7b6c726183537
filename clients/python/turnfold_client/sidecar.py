"""A sidecar that is kept running: deadlines, one restart, and failing open."""

import asyncio
import os
import sys
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, cast

from turnfold_client import types as t
from turnfold_client.connection import Connection, Launch, log
from turnfold_client.errors import SidecarError, SidecarTimeout, SidecarUnavailable
from turnfold_client.methods import AsyncMethods

# -P keeps the working folder off the import path, where a project's files could shadow ours.
DEFAULT_COMMAND = (sys.executable, "-P", "-m", "turnfold", "serve")
DEFAULT_TIMEOUT = 15.0

_MODEL_SECONDS = 600
_REST_SECONDS = 60
_MAY_WAIT_FOR_A_MODEL = {"compact", "onMessageEnd", "onTurnEnd"}
_WARNING = 2  # LSP's MessageType; errors are lower


class AsyncSidecar(AsyncMethods):
    """A sidecar for asyncio. It starts when entered or first used, and never raises on starting.

    `root` is any folder of the project, by default the working folder. `env` replaces the
    environment. `timeout` is the seconds allowed for starting, and again for each call.
    Messages for the user go to `on_message(text, is_warning)`, or else to `logging`.
    """

    def __init__(
        self,
        command: Sequence[str] | None = None,
        *,
        root: str | os.PathLike[str] | None = None,
        options: t.InitializationOptions | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        on_status: Callable[[t.Status], object] | None = None,
        on_entry: Callable[[t.EntryAddedParams], object] | None = None,
        on_message: Callable[[str, bool], object] | None = None,
        complete: Callable[[t.CompleteParams], Awaitable[t.CompleteResult]] | None = None,
    ) -> None:
        self._timeout = timeout
        self._show = on_message or _log
        initialize = {
            "processId": os.getpid(),
            "rootUri": Path(root or ".").absolute().as_uri(),
            "capabilities": {},
            "initializationOptions": {**(options or {}), "complete": complete is not None},
        }
        listeners: dict[str, Callable[[Any], object] | None] = {
            "statusChanged": on_status,
            "entryAdded": on_entry,
            "window/showMessage": lambda m: self._show(m["message"], m["type"] <= _WARNING),
        }
        self._launch = Launch(command or DEFAULT_COMMAND, env, initialize, listeners, complete)
        self._connections: list[Connection] = []  # the last is in use; the others are dying
        self._is_closed = False
        self._is_failing_open = False
        self._rests_until = 0.0
        self._model_urls: set[str] = set()

    async def __aenter__(self) -> Self:
        self._connection()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Returns once the process is gone. Later requests fail open."""
        self._is_closed = True
        for connection in self._connections:
            await connection.close()

    async def call(self, method: str, params: Mapping[str, Any] | None = None) -> t.Json:
        """Raises `SidecarError`. A `body` that is given as bytes comes back as bytes."""
        params = params or {}
        result = await self._call(method, params, as_bytes=isinstance(params.get("body"), bytes))
        if method == "setHostModels":
            self._launch = replace(self._launch, host_models=deepcopy(params))
        return result

    async def is_model_url(self, url: str) -> bool:
        """True also if the sidecar cannot say, so that a refusal may still be repaired."""
        if url not in self._model_urls:
            with suppress(SidecarError):
                if not (await self._call_or_fail_open("recogniseUrl", {"url": url})).get("api"):
                    return False
                self._model_urls.add(url)
        return True

    async def transform_request(self, params: t.TransformRequestParams) -> t.TransformRequestResult:
        """The request to send. On any fault it is the original, with an empty `requestId`."""
        try:
            result = await self._call_or_fail_open("transformRequest", params)
        except SidecarError as error:
            return _untouched(params["body"], str(error))
        self._is_failing_open = False
        if not result["changed"]:
            result["body"] = params["body"]
        return cast(t.TransformRequestResult, result)

    async def repair(self, params: t.OnResponseParams) -> t.TransformRequestResult | None:
        """Reports a refusal. Returns the request to send once instead, as bytes. Never raises."""
        return (await self.verdict(params)).get("retry")

    async def verdict(self, params: t.OnResponseParams) -> t.OnResponseResult:
        """As `repair`, with the whole answer."""
        with suppress(SidecarError):
            result = await self._call_twice("onResponse", params, as_bytes=True)
            return cast(t.OnResponseResult, result)
        return {}

    def report(self, params: t.OnResponseParams) -> None:
        """Reports any other response, without waiting or raising."""
        if self._connections and self._connections[-1].is_ready:
            with suppress(SidecarError):
                self._connections[-1].send("onResponse", params)

    def _connection(self) -> Connection:
        if self._is_closed:
            raise SidecarError("the sidecar was closed")
        if not self._connections or self._connections[-1].fault:
            dying = [c for c in self._connections if not c.finished.done()]
            self._connections = [*dying, Connection(self._launch)]
        return self._connections[-1]

    async def _call_or_fail_open(self, method: str, params: Mapping[str, Any]) -> t.Json:
        """For a call that holds up a request. Tells the user of the first of a run of faults."""
        if time.monotonic() < self._rests_until:
            raise SidecarError("the sidecar has just missed two deadlines")
        try:
            as_bytes = isinstance(params.get("body"), bytes)
            return await self._call_twice(method, params, as_bytes=as_bytes)
        except SidecarError as error:
            if isinstance(error, SidecarTimeout):  # or every request would wait for two deadlines
                self._rests_until = time.monotonic() + _REST_SECONDS
            if not self._is_failing_open:
                self._is_failing_open = True
                self._show(f"Requests are going out unchanged: {error}.", True)
            raise

    async def _call_twice(
        self, method: str, params: Mapping[str, Any], *, as_bytes: bool
    ) -> t.Json:
        with suppress(SidecarUnavailable):
            return await self._call(method, params, as_bytes=as_bytes)
        return await self._call(method, params, as_bytes=as_bytes)

    async def _call(self, method: str, params: Mapping[str, Any], *, as_bytes: bool) -> t.Json:
        connection = self._connection()
        seconds = self._timeout + (_MODEL_SECONDS if method in _MAY_WAIT_FOR_A_MODEL else 0)
        try:
            async with asyncio.timeout(self._timeout):
                await connection.ready()
            message, body_text = await connection.request(method, params, seconds)
        except TimeoutError:
            connection.kill(fault := f"the sidecar did not answer {method} in time")
            raise SidecarTimeout(fault) from None
        result: t.Json = message.get("result") or {}
        if as_bytes and body_text:
            result.get("retry", result)["body"] = body_text.encode()
        return result


def _untouched(body: t.Body, reason: str) -> t.TransformRequestResult:
    """What failing open returns."""
    return {
        "requestId": "",
        "body": body,
        "headers": {},
        "changed": False,
        "tokens": {"before": 0, "after": 0},
        "reason": reason,
    }


def _log(text: str, is_warning: bool) -> None:
    (log.warning if is_warning else log.info)("%s", text)

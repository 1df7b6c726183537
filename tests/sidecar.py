"""A real `turnfold serve` process, driven by pytest-lsp's client."""

import asyncio
import sys
from collections import defaultdict

from lsprotocol.types import ClientCapabilities
from pygls.protocol import JsonRPCNotification, JsonRPCRequestMessage, JsonRPCResponseMessage
from pytest_lsp import LanguageClient
from pytest_lsp.protocol import LanguageClientProtocol

COMMAND = [sys.executable, "-m", "turnfold", "serve"]
BUILTIN = {"compress": {"strategy": "turns", "model": "builtin"}}
NOTICES = ("statusChanged", "entryAdded", "window/showMessage", "window/logMessage")


class _PlainJson(LanguageClientProtocol):
    """The stock client turns objects into named tuples, which loses keys and their order."""

    def get_message_type(self, method):
        return None

    def get_result_type(self, method):
        return None

    def structure_message(self, data):
        return data

    def handle_message(self, message):
        if "error" in message:
            return super().handle_message(super().structure_message(message))
        if "method" not in message:
            return super().handle_message(JsonRPCResponseMessage(**message))
        kind = JsonRPCRequestMessage if "id" in message else JsonRPCNotification
        return super().handle_message(kind(**message))


class Sidecar(LanguageClient):
    def __init__(self):
        super().__init__(protocol_cls=_PlainJson)
        self.capabilities = ClientCapabilities()
        self.notices = defaultdict(list)  # by method
        for method in NOTICES:
            self.feature(method)(lambda params, method=method: self.notices[method].append(params))

    @property
    def warnings(self):
        return [m["message"] for m in self.notices["window/showMessage"] if m["type"] <= 2]

    async def begin(self, root, options, command=COMMAND, **popen):
        await self.start_io(*command, **popen)
        await self.call("initialize", rootUri=root.as_uri(), initializationOptions=options)
        self.protocol.notify("initialized", {})

    async def call(self, method, /, **params):
        """Raises pygls's `JsonRpcException` for an error reply."""
        return await asyncio.wait_for(self.protocol.send_request_async(method, params), 60)

    async def transform(self, agent, **params):
        """Hands over a `tests.providers.Agent`'s next request."""
        target = {"sessionId": "s", "api": agent.api, "model": agent.model}
        return await self.call("transformRequest", **{**target, "body": agent.body(), **params})

    async def end_turn(self, session="s"):
        return await self.call("onTurnEnd", sessionId=session, wait=True)

    @property
    def pid(self):
        return self._server.pid

    async def kill(self):
        if self._server.returncode is None:
            self._server.kill()
        await self.stop()

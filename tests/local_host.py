"""A host that runs the engine in its own process, in front of a self-hosted model."""

import asyncio
import json
import time

from tests.providers import Agent
from turnfold_core import protocol as c
from turnfold_core.engine import Engine
from turnfold_core.runtime import paths
from turnfold_core.runtime.callbacks import Callbacks

CHAT = "openai-completions"
REASONING = "Let me think about parse_config in src/app/config.py once more. " * 20 + "Done."
TRACE = "facts:\n- parse_config in src/app/config.py"


class LocalHost(Callbacks):
    """Settings go to the global file, so that `configure` changes them as a user would."""

    def __init__(self, project, base_url, settings, *, api=CHAT, model="mock", **target):
        self.warnings, self.notes, self.completions = [], [], []
        self.agent = Agent(api, model)
        self.target = {"api": api, "base_url": base_url, "session_id": "s", **target}
        self.configure(settings)
        self.engine = Engine(project, c.InitializationOptions(complete=True), self)

    def warn(self, text):
        self.warnings.append(text)

    def inform(self, text):
        self.notes.append(text)

    async def complete(self, call):
        self.completions.append(call)
        return c.CompleteResult(text="A note.")

    def configure(self, settings):
        paths.global_settings().parent.mkdir(parents=True, exist_ok=True)
        paths.global_settings().write_text(json.dumps(settings))

    async def request(self, prompt=None, fields=None, **params):
        """The body to send. The request's id is left in `request_id`."""
        if prompt:
            self.agent.prompt(prompt)
        params = {**self.target, "body": self.agent.body() | (fields or {}), **params}
        self.result = await self.engine.transform_request(c.TransformRequestParams(**params))
        self.request_id = self.result.request_id
        return self.result.body.value()

    async def title(self, **params):
        body = {"model": self.agent.model, "messages": [{"role": "user", "content": "A title?"}]}
        return await self.request(body=body, kind="side", **params)

    async def message_end(self, message, **params):
        params = {"session_id": "s", "request_id": self.request_id, **params}
        return await self.engine.on_message_end(c.OnMessageEndParams(message=message, **params))

    async def response(self, reply=None, **params):
        params = {"request_id": self.request_id, "status": 200, **params}
        await self.engine.on_response(c.OnResponseParams(reply=reply, **params))

    async def end_turn(self, wait=True):
        return await self.engine.on_turn_end(c.OnTurnEndParams(session_id="s", wait=wait))

    async def turn(self, message=None, **params):
        """A prompt and its answer, which is stored as `onMessageEnd` returns it."""
        self.sent = await self.request(f"Prompt {len(self.agent.history)}")
        result = await self.message_end(message or answer(), **params)
        self.agent.history.append(result.message)
        return result

    async def zip_status(self):
        return (await self.engine.status(c.StatusParams(session_id="s"))).reasoning_zip


def answer(reasoning=REASONING, text="It is fixed.", **fields):
    return {"role": "assistant", "content": text, "reasoning_content": reasoning, **fields}


def raw(message):
    return {"choices": [{"message": message, "finish_reason": "stop"}]}


def zip_on(slots=False, **settings):
    slots = slots if isinstance(slots, dict) else {"enabled": slots}
    return {"reasoningZip": {"enabled": True, "llamaCppSlots": slots, **settings}}


async def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        await asyncio.sleep(0.005)

"""An engine in this process, and made-up work for it to fold."""

import json
from contextlib import asynccontextmanager

from tests.providers import Agent, Reply, ToolCall, refusal
from turnfold_core.conversation.body import Body, BodyReader
from turnfold_core.engine import Engine
from turnfold_core.formats import APIS
from turnfold_core.formats.request import Request
from turnfold_core.protocol import InitializationOptions, OnResponseParams, TransformRequestParams
from turnfold_core.runtime.callbacks import Callbacks

CHAT, RESPONSES, CODEX, ANTHROPIC, GEMINI = APIS
BOUND = "claude-opus-5-6"
SECONDS_PER_CALL = 10
PROMPT = "Port the parser, and never touch vendor/."


class Listener(Callbacks):
    def __init__(self):
        self.warnings = []

    def warn(self, text):
        self.warnings.append(text)


class Running:
    def __init__(self, folder, options):
        self.host = Listener()
        self.engine = Engine(folder, InitializationOptions(**options), self.host)
        self.clock = 1.8e9
        self.bodies = BodyReader()  # shares messages among requests, as the server's does

    async def send(self, agent, after=SECONDS_PER_CALL, body=None, check=True, **target):
        """Fails the test if a strict provider would refuse the result."""
        self.clock += after
        target = {"session_id": "s", "api": agent.api, "model": agent.model, **target}
        self.result = await self.engine.transform_request(
            TransformRequestParams(body=body or agent.body(), timestamp=self.clock * 1e3, **target)
        )
        sent = self.result.body.value()
        if check:
            headers = self.result.headers
            why = refusal(agent.api, sent, headers, model=agent.model, strict_template=True)
            assert why is None, why
        return sent


@asynccontextmanager
async def running(folder=None, *, providers=None, options=None, **compress):
    settings = {
        "compress": {"model": "builtin", "strategy": "turns", **compress},
        "providers": providers or {},
    }
    started = Running(folder, {"settings": settings, **(options or {})})
    try:
        yield started
    finally:
        await started.engine.close()


def adaptive(folder=None, **settings):
    return running(folder, strategy="adaptive", **settings)


def source(topic, lines=120):
    """About twelve tokens a line."""
    return "\n".join(f"total = add(total, {n * 37}, '{topic}')" for n in range(lines))


def work(agent, topic, reasoning=""):
    """One finished turn, large enough to fold."""
    agent.prompt(f"Please look at {topic}.")
    agent.step("read", {"path": f"src/{topic}.py"}, source(topic), reasoning=reasoning)
    agent.answer(f"Finished with {topic}.", reasoning=reasoning)


def worked(api, turns=4, **options):
    agent = Agent(api, **options)
    for n in range(turns):
        work(agent, f"part{n}")
    agent.prompt("What next?")
    return agent


def read(api, body):
    return Request.read(APIS[api], Body.of(body))


def history(body):
    return next(body[field] for field in ("messages", "input", "contents") if field in body)


def said(body):
    """Every string in a request, unescaped."""
    if isinstance(body, dict):
        return said(list(body.values()))
    return "\n".join(map(said, body)) if isinstance(body, list) else str(body)


def unmarked(value):
    return json.loads(
        json.dumps(value),
        object_hook=lambda o: {k: v for k, v in o.items() if k != "cache_control"},
    )


def signed_for(agent, sent, reply):
    """Has the provider answer what was `sent`, as it would, and adds that to the host's history."""
    own, agent.history = agent.history, history(unmarked(sent))
    before = len(agent.history)
    agent.say(reply)
    agent.history = own + agent.history[before:]


def make(agent, n, lines=60):
    agent.step("bash", {"command": f"cat case{n}"}, source(f"case{n}", lines))


def one_turn(api, steps, lines=60, **options):
    agent = Agent(api, cache_markers=True, **options)
    agent.prompt(PROMPT)
    for n in range(steps):
        make(agent, n, lines)
    return agent


async def exchange(sidecar, agent, provider, reply, after=SECONDS_PER_CALL, edit=dict, **target):
    """One call as a client makes it, with its retry. Gives the request that was served."""
    provider.respond = lambda request: reply
    await sidecar.send(agent, after, edit(agent.body()), check=False, **target)
    result = sidecar.result
    while result:
        response = agent.post(provider, result.body.value(), result.headers)
        outcome = {"reply" if response.is_success else "error": response.text}
        report = OnResponseParams(
            request_id=result.request_id, status=response.status_code, **outcome
        )
        result = (await sidecar.engine.on_response(report)).retry
    agent.accept(response)
    return provider.model_requests[-1]


async def reads(sidecar, agent, provider, count, lines=200, **options):
    """A stretch of a turn in which the model thinks, and reads one file at each call."""
    served = []
    for _ in range(count):
        path = f"file{len(agent.history)}.py"
        reply = Reply("", f"Now {path}.", [ToolCall("read", {"path": path})])
        served.append(await exchange(sidecar, agent, provider, reply, **options))
        agent.result(source(path, lines))
    return served

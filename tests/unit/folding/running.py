"""An engine in this process, and made-up work for it to fold."""

import json
from contextlib import asynccontextmanager

from tests.providers import Agent, Reply, ToolCall, refusal
from tests.unit.folding.roles import history, unmarked
from tests.unit.folding.roles import said as said
from turnfold_core.conversation.body import Body, BodyReader
from turnfold_core.engine import Engine
from turnfold_core.formats import APIS
from turnfold_core.formats.request import Request
from turnfold_core.protocol import (
    InitializationOptions,
    OnResponseParams,
    OnTurnEndParams,
    RecallParams,
    SetStrategyParams,
    TransformRequestParams,
)
from turnfold_core.runtime.callbacks import Callbacks

CHAT, RESPONSES, CODEX, ANTHROPIC, GEMINI = APIS
BOUND = "claude-opus-5-6"
BOUND_GPT = "gpt-6.2-sol"
MODELS = [*((api, None) for api in APIS), (ANTHROPIC, BOUND), (RESPONSES, BOUND_GPT)]
STRATEGIES = ["turns", "adaptive"]
SECONDS_PER_CALL = 10
EXPIRY = 4000  # seconds, after which no usual cache is warm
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
        if isinstance(body := body or agent.body(), dict):
            body = self.bodies.read(json.dumps(body).encode())
        self.result = await self.engine.transform_request(
            TransformRequestParams(body=body, timestamp=self.clock * 1e3, **target)
        )
        sent = self.result.body.value()
        if check:
            headers = self.result.headers
            # A local model's template is held against what is sent only if the host kept to it.
            is_strict = agent.api == CHAT and not refusal(CHAT, agent.body(), strict_template=True)
            why = refusal(agent.api, sent, headers, model=agent.model, strict_template=is_strict)
            assert why is None, why
        return sent

    async def recall(self, span_id):
        pages, offset = [], 0
        while offset is not None:
            page = await self.engine.recall(RecallParams(id=span_id, offset=offset))
            pages.append(page.text)
            offset = page.next_offset
        return "".join(pages)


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


def prose(topic, sentences=30):
    """About a hundred characters a sentence, each on its own line."""
    return "\n".join(
        f"Rule {n} of {topic} is that every change comes with a test, and nobody skips the review."
        for n in range(sentences)
    )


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


def signed_for(agent, sent, reply):
    """Has the provider answer what was `sent`, as it would, and adds that to the host's history."""
    own, agent.history = agent.history, history(unmarked(sent))
    before = len(agent.history)
    agent.say(reply)
    agent.history = own + agent.history[before:]


def make(agent, n, lines=60):
    agent.step("bash", {"command": f"cat case{n}"}, source(f"case{n}", lines))


def change(agent, path):
    """A small edit, which the host confirms."""
    edit = {"path": path, "oldText": "a", "newText": "b"}
    agent.step("edit", edit, f"Successfully replaced text in {path}.")


def screenshot(agent, n, size):
    """As each host sends a tool's image."""
    agent.step("read", {"path": f"{n}.png"}, "An image.")
    attach_image(agent, f"SHOT{n:04}" + "A" * size)


def attach_image(agent, data):
    """To the newest result."""
    url, result = f"data:image/png;base64,{data}", agent.history[-1]
    if agent.api == ANTHROPIC:
        source = {"type": "base64", "media_type": "image/png", "data": data}
        result["content"][-1]["content"] = [{"type": "image", "source": source}]
    elif agent.api == GEMINI:
        image = {"inlineData": {"mimeType": "image/png", "data": data}}
        result["parts"][-1]["functionResponse"]["parts"] = [image]
    elif agent.api == CHAT:
        caption = {"type": "text", "text": "Attached image(s) from tool result:"}
        image = {"type": "image_url", "image_url": {"url": url}}
        agent.history.append({"role": "user", "content": [caption, image]})
    else:
        result["output"] = [{"type": "input_image", "image_url": url}]


def instruct(agent, text, **fields):
    role = "developer" if agent.api in (RESPONSES, CODEX) else "system"
    content = [{"type": "text", "text": text}] if agent.api == ANTHROPIC else text
    agent.history.append({"role": role, "content": content, **fields})


def with_notes(provider, note="The model's note."):
    """The settings under which `provider` writes a note on each finished turn."""
    provider.respond = lambda request: Reply(note)
    return {
        "model": "mock/mock",
        "providers": {"mock": {"api": CHAT, "baseUrl": provider.base_url(CHAT)}},
    }


async def once_noted(sidecar, agent, strategy="turns", **options):
    """What is sent under `strategy`, once the notes are written and the cache has expired."""
    await sidecar.send(agent, **options)
    await sidecar.engine.on_turn_end(OnTurnEndParams(session_id="s", wait=True))
    await sidecar.engine.set_strategy(SetStrategyParams(strategy=strategy))
    return await sidecar.send(agent, EXPIRY, **options)


def finished_turn(*steps, api=ANTHROPIC, model=None, prompt="Go.", then="Next.", **options):
    """A turn with these calls, each a name, arguments, a result and perhaps an error flag.

    It goes on with enough code to be worth folding, and is followed by a new prompt.
    """
    agent = Agent(api, model, cache_markers=True, **options)
    agent.prompt(prompt)
    for name, arguments, result, *is_error in steps:
        agent.step(name, arguments, result, error=any(is_error))
    for n in range(3):
        agent.step("read", {"path": f"noise{n}.py"}, source(f"noise{n}", 300))
    change(agent, "elsewhere.py")
    agent.answer("Done.")
    agent.prompt(then)
    return agent


async def folded(agent, strategy="turns", settings=None, **target):
    """What a new engine sends. It takes the cache to be cold, so any fold is free."""
    settings = {"keepTurns": 0, "options": {"ephemeral": True}, **(settings or {})}
    async with running(strategy=strategy, **settings) as sidecar:
        sent = await sidecar.send(agent, **target)
    assert sidecar.result.changed, sidecar.result.reason
    return sent


def one_turn(api, steps, lines=60, **options):
    agent = Agent(api, cache_markers=True, **options)
    agent.prompt(PROMPT)
    for n in range(steps):
        make(agent, n, lines)
    return agent


async def exchange(sidecar, agent, provider, reply, after=SECONDS_PER_CALL, edit=dict, **target):
    """One call as a client makes it, with its retry. Gives the request that was served."""
    provider.respond = reply if callable(reply) else lambda request: reply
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

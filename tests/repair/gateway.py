"""A gateway that dislikes some edits, before a strict provider, and a client that goes through it.

The gateway finds each edit by comparing a request with what the agent wrote. No socket is used.
"""

import json
from collections import deque
from dataclasses import dataclass, field

import httpx

from tests.providers import Agent, Reply, Rules, ToolCall, Usage
from tests.providers.formats import FORMATS, judge, offline_request
from turnfold_core.conversation import tokens
from turnfold_core.engine import Engine
from turnfold_core.protocol import (
    InitializationOptions,
    OnResponseParams,
    OnResponseResult,
    TransformRequestParams,
)
from turnfold_core.runtime.callbacks import Callbacks

CHAT, RESPONSES, CODEX, ANTHROPIC, GEMINI = FORMATS
BOUND, MARKED = "claude-opus-5-6", "gpt-5.6"
FOLD = "turnfold left out"
EVERY_TURN = {"compress": {"model": "builtin", "strategy": "turns", "keepTurns": 0}}
FOR_ROOM = {"compress": {"model": "builtin", "strategy": "turns", "keepTurns": 1000}}

# How a provider that knows what it dislikes would say so
WORDS = {
    "clearing": "context_management: Extra inputs are not permitted",
    "markers": "Unknown parameter: 'prompt_cache_breakpoint' or 'cache_control'.",
    "slot": "Unrecognized request argument supplied: id_slot",
    "steps": "No tool call found for function call output.",
    "results": "The content of a tool message is not as it was before.",
    "thinking": "The thinking in this mode must be passed back to the API.",
}
STYLES = {
    "plain": lambda words: (400, {"error": {"message": words}}),
    "wrapped": lambda words: (
        400,
        {
            "error": {
                "message": "Provider returned error",
                "metadata": {"raw": json.dumps({"error": {"message": words}})},
            }
        },
    ),
    "opaque": lambda words: (400, {"error": {"message": "The upstream did not like that."}}),
    "unprocessable": lambda words: (422, {"detail": [{"msg": "No.", "input": "a quota"}]}),
}


def items(body):
    return next(body[name] for name in ("messages", "input", "contents") if name in body)


def edits_in(sent, original):
    text, own = json.dumps(sent), json.dumps(original)

    def added(*words):
        return sum(text.count(word) - own.count(word) for word in words)

    found = {
        "clearing": added("clear_tool_uses") > 0,
        "markers": added('"cache_control"', '"prompt_cache_breakpoint"') > 0,
        "slot": "id_slot" in sent,
        "steps": len(items(sent)) < len(items(original)),
        "results": FOLD in text,
        "thinking": added('"signature"') < 0,
    }
    return {edit for edit, is_there in found.items() if is_there}


@dataclass
class Gateway:
    rules: Rules = field(default_factory=lambda: Rules(tokenizer=tokens.count))
    refuses: set = field(default_factory=set)
    style: str = "opaque"
    drops_clearing: bool = False
    odd_replies: deque = field(default_factory=deque)  # each is given once, whatever is asked
    seen: list = field(default_factory=list)  # every body, with its status

    def verdict(self, agent, body, headers):
        """The request as the provider read it, and the status and body of an error."""
        if disliked := sorted(edits_in(body, agent.body()) & self.refuses):
            return None, STYLES[self.style](WORDS[disliked[0]])
        if self.drops_clearing:
            body = {name: value for name, value in body.items() if name != "context_management"}
        request = offline_request(agent.api, body, headers, agent.model)
        if not (refused := judge(request, self.rules)):
            return request, None
        if self.style == "wrapped" and refused.status == 400:
            return None, STYLES["wrapped"](refused.message)
        return None, (refused.status, {"error": {"message": refused.message}})

    def post(self, agent, result, reply):
        body = result.body.value()
        request, error = self.verdict(agent, body, result.headers)
        status, answer = (self.odd_replies.popleft() if self.odd_replies else error) or (200, None)
        self.seen.append((status, body))
        if status == 200:
            usage, serial = Usage(request.tokens), f"g{len(self.seen)}"
            answer = FORMATS[agent.api].answer(request, self.rules, reply, usage, serial)
        return httpx.Response(status, text=answer if type(answer) is str else json.dumps(answer))

    @property
    def statuses(self):
        return [status for status, _ in self.seen]

    @property
    def last(self):
        return json.dumps(self.seen[-1][1])


class Client(Callbacks):
    """An engine in this process, and the loop that the protocol asks of a client."""

    reports_success = True

    def __init__(self, project, gateway, settings=EVERY_TURN, **options):
        self.gateway, self.warnings, self.clock, self.target = gateway, [], 1.8e9, {}
        self.engine = Engine(project, InitializationOptions(settings=settings, **options), self)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.engine.close()

    def warn(self, text):
        self.warnings.append(text)

    async def transform(self, agent, **params):
        self.clock += 10
        known = {"api": agent.api, "model": agent.model, "timestamp": self.clock * 1000}
        params = {"session_id": agent.session, "body": agent.body(), **self.target, **params}
        return await self.engine.transform_request(TransformRequestParams(**known, **params))

    async def call(self, agent, reply=None, **params):
        """One model call. Gives the response that reaches the agent, which keeps a good one."""
        reply = reply or Reply("Done.", "That is all.")
        first, verdict = await self._post(agent, await self.transform(agent, **params), reply)
        response = first
        if verdict.retry:
            response, again = await self._post(agent, verdict.retry, reply)
            assert not again.retry
            if verdict.error_stands and response.status_code in (400, 422):
                response = first
        if response.is_success:
            agent.accept(response)
        return response

    async def read(self, agent, lines=120):
        """A step in which the model thinks, and reads a new file."""
        path = f"{agent.session}{len(agent.history)}.py"
        response = await self.call(agent, Reply("", f"Now {path}.", [read_call(path)]))
        if response.is_success:
            agent.result(source(path, lines))
        return response

    async def turn(self, agent, reads=1, lines=120):
        """A whole turn, in which the agent must meet no error."""
        agent.prompt(f"Go on with part {len(agent.history)} of {agent.session}.")
        for _ in range(reads):
            response = await self.read(agent, lines)
            assert response.is_success, response.text
        response = await self.call(agent)
        assert response.is_success, response.text

    def lessons(self):
        return {lesson.topic: lesson for _, lesson in self.engine.lessons()}

    async def _post(self, agent, result, reply):
        response = self.gateway.post(agent, result, reply)
        if response.is_success and not self.reports_success:
            return response, OnResponseResult()
        outcome = {"reply" if response.is_success else "error": response.text}
        report = {"request_id": result.request_id, "status": response.status_code, **outcome}
        return response, await self.engine.on_response(OnResponseParams(**report))


def agent_for(session, api=CHAT, model=None):
    agent = Agent(api, model, cache_markers=True)
    agent.session = session
    return agent


def with_history(session, steps, api=CHAT, model=None, lines=120):
    """An agent in the middle of a turn that turnfold has not seen."""
    agent = agent_for(session, api, model)
    agent.prompt(f"Port the parser of {session}.")
    for n in range(steps):
        agent.step("read", {"path": f"{n}.py"}, source(f"{session}{n}", lines), reasoning="Next.")
    return agent


def read_call(path):
    return ToolCall("read", {"path": path})


def source(topic, lines):
    """About fourteen tokens a line."""
    return "\n".join(f"total = add(total, {n * 37}, '{topic}')" for n in range(lines))


def newest_result(agent):
    """As it stands in the JSON of a request."""
    return max(json.dumps(agent.history[-1]).split('"'), key=len)

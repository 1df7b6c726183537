"""A host that sends every request through the sidecar to a strict provider."""

import copy
import json

import pytest

from tests.providers import APIS, Agent, Reply, ToolCall

CHAT, RESPONSES, CODEX, CLAUDE, GEMINI = APIS
BOUND = "claude-opus-5-6"
PI = (
    "The conversation history before this point was compacted into the following summary:\n\n"
    "<summary>\n{}\n</summary>"
).format
SUMMARY = "The parser in src/lexer.py was fixed, and the remaining work is the release checklist."
NATIVE = [RESPONSES, CLAUDE]
BUILTIN = {"compactionModel": "builtin"}
either_host = pytest.mark.parametrize("replaces", [True, False], ids=["replacing", "keeping"])
natively = pytest.mark.parametrize("api", NATIVE)


class Host:
    def __init__(self, process, provider, api, model, session):
        self.process, self.provider, self.session = process, provider, session
        self.agent = Agent(api, model or (BOUND if api == CLAUDE else None))
        self.agent.cache_markers = True
        self.target = {"provider": "gateway", "baseUrl": provider.base_url(api)}
        self.fields = {}  # added to each body
        self.name = session  # makes its history unlike any other

    @property
    def history(self):
        return self.agent.history

    @property
    def warnings(self):
        return self.process.sidecar.warnings

    def fork(self, suffix="fork"):
        fork = copy.copy(self)
        fork.agent, fork.session = copy.copy(self.agent), f"{self.session}-{suffix}"
        fork.agent.history, fork.target = copy.deepcopy(self.history), dict(self.target)
        return fork

    def body(self):
        return self.agent.body() | self.fields

    async def call(self, method, **params):
        target = {"sessionId": self.session, "api": self.agent.api, "model": self.agent.model}
        return await self.process.sidecar.call(method, **{**target, **self.target, **params})

    async def transform(self, **params):
        return await self.call("transformRequest", **{"body": self.body(), **params})

    def post(self, result):
        return self.agent.post(self.provider, result["body"], result["headers"])

    async def report(self, result, response):
        """Gives the retry, if there is one."""
        outcome = {"reply" if response.is_success else "error": response.text}
        params = {"requestId": result["requestId"], "status": response.status_code, **outcome}
        return (await self.process.sidecar.call("onResponse", **params)).get("retry")

    async def send(self, reply=None):
        """One model call, which the provider must accept. Gives the items that it was sent."""
        result = await self.transform()
        assert "failed" not in result.get("reason", "")
        self.provider.script(reply or Reply(f"Answer {len(self.history)}.", "I think."))
        response = self.post(result)
        self.agent.accept(response)
        await self.report(result, response)
        return items(result["body"])

    async def ask(self, prompt, reply=None):
        self.agent.prompt(prompt)
        return await self.send(reply)

    async def work(self, *turns, output="output"):
        """Turn N says `rule-N`, reads `file-N.py`, gets `output-N` and answers `done-N`."""
        for n in turns:
            call = ToolCall("read", {"path": f"file-{n}.py"})
            await self.ask(f"Follow rule-{n} in {self.name}.", Reply("", f"plan {n}", [call]))
            self.agent.result(f"{output}-{n}")
            await self.send(Reply(f"That is done-{n}.", f"check {n}"))
        return self

    def since(self, turn):
        """How many messages there are from a turn's prompt on."""
        prompt = f"Follow rule-{turn} "
        at = max(n for n, item in enumerate(self.history) if prompt in json.dumps(item))
        return len(self.history) - at

    async def compact(self, *replies, **params):
        """By default from the last request and its recorded reply."""
        self.provider.respond = lambda request: Reply(SUMMARY)
        self.provider.script(*replies)
        return await self.call("compact", **params)

    def replace(self, text, keep=0):
        """Puts a user message in place of all but the last `keep` messages."""
        kept = self.history[len(self.history) - keep :]
        self.history.clear()
        self.agent.prompt(text)
        self.history.extend(kept)

    async def shorten(self, *replies, keep=0, replaces=True, **params):
        result = await self.compact(*replies, keep=keep, **params)
        assert result["strategy"] != "none", result
        if replaces:
            self.replace(PI(result["summary"]), keep)
        return result


def items(body):
    return body.get("messages") or body.get("input") or body["contents"]


def count(sent, *words):
    found = tuple(json.dumps(sent).count(word) for word in words)
    return found if len(words) > 1 else found[0]


def checkpoints(sent):
    """The compaction items and blocks among `sent`."""
    blocks = [b for item in sent if isinstance(item.get("content"), list) for b in item["content"]]
    return [one for one in (*sent, *blocks) if one.get("type") == "compaction"]

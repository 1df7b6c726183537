"""What the editor tests share: a clean environment, and an agent at work in another process."""

import asyncio
import gzip
import json
import os
import sys
import time
from pathlib import Path

import psutil

from tests.providers import Agent
from turnfold.replay import entries, logs
from turnfold.replay.requests import RequestBuilder

CHAT = "openai-completions"
TURNFOLD = Path(sys.executable).with_name("turnfold")
PATIENCE_SECONDS = 90
RECORDED = Path(__file__).with_name("recorded") / "pi.jsonl.gz"
FIRST_PROMPT = "Piping the status command"  # after a mistyped slash command
TURNS = {"compress": {"model": "builtin", "strategy": "turns"}}


def environment(scratch, home):
    """A scratch home, no keys, and this interpreter's `turnfold` first on PATH."""
    path = f"{TURNFOLD.parent}{os.pathsep}{os.environ['PATH']}"
    return {"HOME": str(scratch), "PATH": path, "TURNFOLD_HOME": str(home), "LANG": "C.UTF-8"}


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def local_provider(provider, *models):
    """The `providers` settings that offer the loopback provider's models as `local/...`."""
    prices = {"input": 3, "output": 15}
    listed = [{"id": model, "prices": prices} for model in models]
    return {"local": {"api": CHAT, "baseUrl": provider.base_url(CHAT), "models": listed}}


class Conversation:
    def __init__(self, sidecar, session="s"):
        self.sidecar, self.session = sidecar, session
        self.agent = Agent(CHAT, "claude-sonnet-4-6")
        self.turns = 0

    async def send(self):
        return await self.sidecar.transform(
            self.agent, sessionId=self.session, provider="anthropic"
        )

    async def turn(self, prompt=None, *, wait=True, steps=1, part=None):
        """Reads one file, which is longer than a page of `recall`. Returns the last request."""
        self.turns += 1
        part = part or self.turns
        path = f"src/part_{part}.py"
        source = "\n".join(f"LIMIT_{part}_{n} = {n * 37}" for n in range(500))
        self.agent.prompt(prompt or f"Check the limits in {path}.")
        request = await self.send()
        for _ in range(steps):
            self.agent.step("read", {"path": path}, source)
            request = await self.send()
        self.agent.answer(f"The limits in {path} are in order.")
        await self.sidecar.call("onTurnEnd", sessionId=self.session, wait=wait)
        return request

    async def fold(self, turns=5):
        """Returns the status line of the agent's own sidecar."""
        for _ in range(turns):
            await self.turn()
        status = await self.sidecar.call("status", sessionId=self.session)
        assert status["compress"]["spans"]
        return bar_text(status)


async def agent_in(spawn, folder, session="s", **options):
    """Starts a conversation in a repository of its own."""
    (folder / ".git").mkdir(parents=True, exist_ok=True)
    return Conversation(await spawn(folder=folder, **options), session)


async def play(sidecar, session, turns=None, **params):
    """Sends the requests of the recorded session's first turns, and returns its status."""
    found = entries.parse(gzip.decompress(RECORDED.read_bytes()).decode())
    requests, played = RequestBuilder(3000), 0
    for call in logs.recordings_in(found, RECORDED)[0].calls:
        body = requests.body(call.target, call.history[: call.length]).value()
        target = {"api": call.target.api.name, "model": call.target.model, "body": body}
        await sidecar.call("transformRequest", sessionId=session, **target, **params)
        if not call.awaits_tool:
            await sidecar.call("onTurnEnd", sessionId=session, wait=True)
            if (played := played + 1) == turns:
                break
    return await sidecar.call("status", sessionId=session)


def bar_text(status):
    """What an editor shows of a status."""
    return " · ".join(filter(None, [status["text"], status.get("detail")]))


def sidecars_under(process_id):
    found = []
    for child in psutil.Process(process_id).children(recursive=True):
        try:
            if child.cmdline()[-2:] == [str(TURNFOLD), "serve"]:
                found.append(child)
        except psutil.NoSuchProcess:
            continue
    return found


async def eventually(condition):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.1)
    return value

"""A running sidecar, a provider for its compression model, and a session of one test's own."""

import asyncio
import json
import shutil

from tests.providers import Agent, Reply
from turnfold_core.settings.presets import PRESETS

KEY = "planted-0f3a9c-with-no-known-shape"
NOTE = "Read the parser and fixed its loop."
CHAT, RESPONSES, ANTHROPIC, GEMINI = FORMATS = (
    "openai-completions",
    "openai-responses",
    "anthropic-messages",
    "google-generative-ai",
)


def output(topic, lines=200):
    """About ten tokens a line."""
    return "\n".join(f"{n}: value_{n} = compute({n * 7})" for n in range(lines)) + f"\n{topic}"


def work(agent, topic, result=None, reasoning=""):
    """One finished turn."""
    agent.prompt(f"Please look at {topic}.")
    agent.step("read", {"path": "src/parser.py"}, result or output(topic), reasoning=reasoning)
    agent.answer(f"Finished with {topic}.")


def conversation(topic, turns=3, api=CHAT, **options):
    """Finished turns, and the prompt of the next."""
    agent = Agent(api, **options)
    for n in range(turns):
        work(agent, f"{topic} {n}")
    agent.prompt("What next?")
    return agent


def text_of(value):
    return json.dumps(value, ensure_ascii=False)


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(content))
    draft.replace(path)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


class Bench:
    def __init__(self, sidecar, root, provider, proxy, name):
        self.sidecar, self.provider, self.proxy, self.session = sidecar, provider, proxy, name
        self.home, self.project = root / "home", root / "project"
        self.global_file = self.home / "settings.json"
        self.project_file = self.project / ".turnfold" / "settings.json"
        self.call, self.notices = sidecar.call, sidecar.notices
        provider.models, provider.api_key = ["small", "other"], KEY
        provider.respond = lambda request: Reply(NOTE)

    async def reset(self):
        shutil.rmtree(self.project_file.parent, ignore_errors=True)
        self.configure(model=None)
        await self.call("setHostModels", models=[{"id": "host/small", "contextWindow": 50_000}])
        while (await self.status())["compress"]["working"]:  # on the last test's behalf
            await asyncio.sleep(0.01)
        self.notices.clear()
        self.proxy.requests.clear()

    def configure(self, api=CHAT, entry=None, **compress):
        """Every preset points at the stand-in too, so that nothing else is ever called."""
        mock = {"api": api, "baseUrl": self.provider.base_url(api), "apiKeyEnv": "MOCK_KEY"}
        providers = {name: {"baseUrl": f"{self.provider.url}/absent"} for name in PRESETS}
        providers["mock"] = mock | (entry or {})
        compress = {"strategy": "turns", "model": "mock/small", **compress}
        write_json(self.global_file, {"compress": compress, "providers": providers})

    def conversation(self, turns=3, api=CHAT, **options):
        return conversation(self.session, turns, api, **options)

    async def send(self, agent, **params):
        return await self.sidecar.transform(agent, sessionId=self.session, **params)

    async def end_turn(self):
        return await self.sidecar.end_turn(self.session)

    async def prewarm(self, agent):
        """Sends the request, and lets the model write every form that it lacked."""
        await self.send(agent)
        await self.end_turn()
        return await self.send(agent)

    async def next_turn(self, agent):
        """A turn too small to earn a call of its own."""
        agent.answer("Nothing.")
        agent.prompt("And now?")
        return await self.prewarm(agent)

    async def status(self):
        return await self.call("status", sessionId=self.session)

    async def spans(self):
        return (await self.call("listSpans", sessionId=self.session))["spans"]

    @property
    def calls(self):
        return self.provider.model_requests

    @property
    def warnings(self):
        return self.sidecar.warnings

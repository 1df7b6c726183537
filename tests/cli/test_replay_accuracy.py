"""What `replay` predicts from a log is what a provider bills with turnfold really in place."""

import asyncio
import json

import pytest

from tests.cli.made_up import Pi, source
from tests.providers import Agent, Reply, ToolCall
from turnfold_core import protocol
from turnfold_core.engine import Engine
from turnfold_core.formats import APIS
from turnfold_core.models import catalog

TURNS, STEPS, EDITED = 3, 20, 8


def reading(name):
    return ToolCall("read", {"path": f"{name}.py"})


def line_of(name):
    return source(name, 90).splitlines()[40]


async def converse(provider, api, model, engine=None):
    """Gives the session's log, and what the provider billed for it.

    Each later turn begins by editing some earlier files. The agent reads those that it cannot see.
    """
    agent = Agent(api, model, system=source("rule", 500), cache_markers=True)
    log, bill = Pi(model, api, ""), 0
    provider.cache.clear()

    async def call(reply_to):
        nonlocal bill
        provider.respond = reply_to
        body, headers = agent.body(), {}
        if engine:
            about = {"session_id": "s", "api": api, "timestamp": log.now * 1000}
            sent = await engine.transform_request(
                protocol.TransformRequestParams(body=body, **about)
            )
            body, headers = sent.body.value(), sent.headers
        agent.accept(response := agent.post(provider, body, headers))
        if engine:
            answer = {"request_id": sent.request_id, "status": 200, "reply": response.text}
            await engine.on_response(protocol.OnResponseParams(**answer))
        usage = APIS[api].usage(response.json()["usage"])
        bill += catalog.look_up(model, None).tariff.cost(usage)
        logged = {"input": usage.input_tokens, "output": usage.output_tokens}
        logged |= {"cacheRead": usage.cache_read_tokens, "cacheWrite": usage.cache_write_tokens}
        return logged

    async def say(text, calls=(), needed=()):
        """`calls` are by their id in the log, and `needed` names the files that they draw on."""

        def reply_to(request):
            seen = json.dumps(request.seen)
            missing[:] = [name for name in needed if line_of(name) not in seen]
            asked = [*map(reading, missing)] or list(dict(calls).values())
            return Reply(text, "I should look. " * 5, asked)

        missing = []
        usage = await call(reply_to)
        while missing:
            for name, open_call in zip(missing, list(agent.open_calls), strict=True):
                agent.open_calls = [open_call]
                agent.result(source(name, 90))
            usage = await call(reply_to)
        log.reply(text, dict(calls), usage=usage)
        blocks = log.entries[-1]["message"]["content"]
        for block, asked in zip(blocks[1:], dict(calls).values(), strict=True):
            block |= {"name": asked.name, "arguments": asked.arguments}
        thinking = {"type": "thinking", "thinking": "I should look. " * 5, "thinkingSignature": "s"}
        blocks.insert(0, thinking)

    for turn in range(TURNS):
        for host in (agent, log):
            host.prompt(f"Look at part {turn}.")
        if edited := [f"part{turn - 1}_{step}" for step in range(EDITED) if turn]:
            edits = [{"oldText": line_of(name), "newText": "pass"} for name in edited]
            await say("Editing.", {f"edit{turn}": ToolCall("edit", {"edits": edits})}, edited)
            agent.result("Edited.")
            log.result(f"edit{turn}", "Edited.")
        for name in (f"part{turn}_{step}" for step in range(STEPS)):
            await say("Reading.", {name: reading(name)})
            agent.result(source(name, 90))
            log.result(name, source(name, 90))
        await say(f"Part {turn} is fine.")
    return log, bill


@pytest.mark.parametrize(
    ("api", "model", "ratio"),
    [
        ("anthropic-messages", "claude-sonnet-4-6", 1.2),
        ("anthropic-messages", "claude-opus-5-6", 1.6),
        ("openai-responses", "gpt-5.5", 1),
    ],
)
def test_the_saving_is_what_the_provider_bills(turnfold, provider, project, api, model, ratio):
    provider.token_ratio = ratio

    async def with_turnfold():
        settings = {"compress": {"model": "builtin", "strategy": "adaptive"}}
        engine = Engine(project, protocol.InitializationOptions(settings=settings, ephemeral=True))
        _, bill = await converse(provider, api, model, engine)
        await engine.close()
        return bill

    log, plain = asyncio.run(converse(provider, api, model))
    folded = asyncio.run(with_turnfold())
    report = turnfold("replay", log.save(project / "log"), "--strategy", "adaptive", "--json").json
    dollars = report["totals"][0]["dollars"]
    assert report["totals"][0]["rereads"]["count"] > 0
    assert dollars["before"] == pytest.approx(plain)
    assert folded < 0.95 * plain
    assert dollars["after"] == pytest.approx(folded, abs=0.04 * plain)

"""The sidecar reads a request's target from its URL."""

import pytest

from tests.providers import APIS, Agent

CHAT, RESPONSES, CODEX, CLAUDE, GEMINI = APIS
SERVER = "http://127.0.0.1:1"
PATHS = {
    "/api/v1/chat/completions?x=1": CHAT,
    "/v1/responses": RESPONSES,
    "/api/codex/responses": CODEX,
    "/v1/messages?beta=true": CLAUDE,
    "/v1beta/models/g-3:generateContent": GEMINI,
    "/v1beta/models/g-3%3AstreamGenerateContent?alt=sse": GEMINI,
    "/v1/embeddings": None,
    "/v1/responses/compact": None,
    "/v1/messages/count_tokens": None,
    "/v1/threads/t/messages": None,
}


async def test_only_a_url_that_asks_for_a_reply_is_recognised(spawn):
    sidecar = await spawn()
    found = {path: await sidecar.call("recogniseUrl", url=SERVER + path) for path in PATHS}
    assert {path: result.get("api") for path, result in found.items()} == PATHS
    assert await sidecar.call("recogniseUrl", url="http://[/v1/messages") == {}


async def test_a_url_stands_for_the_api_and_the_model(spawn):
    sidecar, agent = await spawn(), Agent(GEMINI)
    agent.prompt("Hello")
    url = f"{SERVER}/v1beta/models/g-3:generateContent?key=secret"
    result = await sidecar.call("transformRequest", sessionId="s", url=url, body=agent.body())
    assert result["tokens"]["before"] > 0
    assert (await sidecar.call("status", sessionId="s"))["sessions"][0]["model"] == "g-3"


@pytest.mark.parametrize("target", [{}, {"url": f"{SERVER}/v1/embeddings"}])
async def test_a_request_without_a_known_target_goes_out_untouched(spawn, target):
    result = await (await spawn()).call("transformRequest", sessionId="s", body={"a": 1}, **target)
    assert (result["changed"], result["body"]) == (False, {"a": 1})
    assert "no api" in result["reason"]

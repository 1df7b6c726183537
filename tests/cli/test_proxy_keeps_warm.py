"""Keep-alives through a real proxy: on each route, and only while the agent is there."""

import json
import subprocess
import sys

import pytest

from tests.cli.made_up import source
from tests.clock import MovableClock
from tests.providers import Agent
from tests.providers.clouds import TOKEN, Bedrock, Foundry, Mantle, Vertex
from tests.providers.expiring import Expiring
from tests.proxy.conftest import running

MODEL, DUE = "claude-opus-5-6", 275
HEADERS = {"authorization": f"Bearer {TOKEN}", "anthropic-version": "2023-06-01"}
VERTEX_PATH = f"/projects/p/locations/global/publishers/anthropic/models/{MODEL}:streamRawPredict"
# Makes one request, and keeps its connection until its input is closed.
AGENT = """
import http.client, json, sys
port, headers, body = json.loads(input())
connection = http.client.HTTPConnection("127.0.0.1", port)
connection.request("POST", "/v1/messages", json.dumps(body), headers)
print(connection.getresponse().status, flush=True)
sys.stdin.read()
"""


def body_of(**fields):
    agent = Agent("anthropic-messages", MODEL, source("rule", 900), cache_markers=True)
    agent.prompt("Go.")
    return {name: value for name, value in (agent.body() | fields).items() if value is not None}


@pytest.fixture
def clock(tmp_path, home, monkeypatch):
    home.mkdir()
    (home / "settings.json").write_text('{"cache": {"keepWarm": true}}')
    return MovableClock(tmp_path).install(monkeypatch.setattr)


@pytest.mark.parametrize(
    ("cloud", "path", "fields"),
    [
        (Mantle, "/v1/messages?beta=true", {"stream": True}),
        (Foundry, "/v1/messages", {"stream": True}),
        (Vertex, VERTEX_PATH, {"model": None, "anthropic_version": "vertex-2023-10-16"}),
        (
            Bedrock,
            f"/model/us.anthropic.{MODEL}/invoke-with-response-stream",
            {"model": None, "anthropic_version": "bedrock-2023-05-31"},
        ),
    ],
    ids=["Mantle", "Foundry", "Vertex", "Bedrock"],
)
def test_each_route_takes_a_keep_alive(tmp_path, clock, cloud, path, fields):
    with (
        type("ExpiringCloud", (Expiring, cloud), {})() as provider,
        running(tmp_path, provider.address, **clock.environment) as proxy,
    ):
        assert proxy.http.post(path, json=body_of(**fields), headers=HEADERS).is_success
        clock.advance(DUE)
        provider.wait_for(lambda: any(one.usage for one in provider.keep_alives), 20)
    request, again = provider.model_requests
    assert again.usage.cache_read == request.usage.cache_write > 0
    assert (again.query, provider.refusals) == (request.query, [])


def test_it_stops_when_an_agent_exits_or_begins_another_session(tmp_path, clock):
    with Expiring() as provider, running(tmp_path, provider.url, **clock.environment) as proxy:

        def start(session):
            agent = subprocess.Popen([sys.executable, "-c", AGENT], stdin=-1, stdout=-1, text=True)
            request = [proxy.port, HEADERS | {"session-id": session}, body_of()]
            print(json.dumps(request), file=agent.stdin, flush=True)
            assert agent.stdout.readline() == "200\n"
            provider.cache.clear()
            return agent

        def post(session):
            headers = HEADERS | {"session-id": session}
            assert proxy.http.post("/v1/messages", json=body_of(), headers=headers).is_success
            provider.cache.clear()

        with start("exited") as exited, start("running"):
            post("cleared")
            post("current")
            exited.kill()
            exited.wait()
            clock.advance(DUE)
            provider.wait_for(lambda: len(provider.keep_alives) >= 2, 20)
            post("last")
    assert {one.headers["session-id"] for one in provider.keep_alives} == {"running", "current"}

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
# Makes a request for each line of its input, all on one connection.
AGENT = """
import http.client, json, sys
connection = http.client.HTTPConnection("127.0.0.1", sys.argv[1])
for headers, body in map(json.loads, sys.stdin):
    connection.request("POST", "/v1/messages", json.dumps(body), headers)
    print(len(connection.getresponse().read()), flush=True)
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
    def work(agent, session):
        """Misses the cache often enough to be allowed several keep-alives."""
        for _ in range(3):
            provider.cache.clear()
            request = [HEADERS | {"session-id": session}, body_of()]
            print(json.dumps(request), file=agent.stdin, flush=True)
            assert agent.stdout.readline()

    def billed():
        report = subprocess.check_output(savings)
        return json.loads(report)["total"]["bill"]["keepAlives"]

    def warmed_in_a_pause(total):
        sent = len(provider.keep_alives)
        clock.advance(DUE)
        provider.wait_for(lambda: billed() >= total, 20)
        return {request.headers["session-id"] for request in provider.keep_alives[sent:]}

    savings = [sys.executable, "-m", "turnfold", "savings", "--json"]
    with Expiring() as provider, running(tmp_path, provider.url, **clock.environment) as proxy:
        command = [sys.executable, "-c", AGENT, str(proxy.port)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **pipes) as one, subprocess.Popen(command, **pipes) as other:
            work(one, "killed")
            work(other, "cleared")
            work(other, "current")
            assert warmed_in_a_pause(total=2) == {"killed", "current"}
            one.kill()
            one.wait()
            assert warmed_in_a_pause(total=3) == {"current"}

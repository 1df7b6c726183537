"""Anthropic's own cloud clients, through the Python library and through `turnfold proxy`."""

import json
from contextlib import contextmanager

import anthropic
import httpx2
import pytest

from tests.providers import Agent, Reply, Usage, clearing
from tests.providers.clouds import REGION, TOKEN, Bedrock, Foundry, Mantle, Vertex
from tests.providers.sigv4 import Key
from tests.proxy.conftest import running
from turnfold_client import Sidecar
from turnfold_client.transport import Transport

SETTINGS = {"compress": {"model": "builtin", "strategy": "turns", "keepTurns": 0}}
CLIENTS = {
    Bedrock: (anthropic.AnthropicBedrock, {"aws_region": REGION}, "us.anthropic.claude-opus-5-6"),
    Mantle: (anthropic.AnthropicBedrockMantle, {"aws_region": REGION}, "anthropic.claude-opus-5-6"),
    Vertex: (
        anthropic.AnthropicVertex,
        {"region": "us-east5", "project_id": "p", "access_token": TOKEN},
        "claude-opus-5-6",
    ),
    Foundry: (anthropic.AnthropicFoundry, {"api_key": TOKEN}, "claude-opus-5-6"),
}


def code(file):
    return "".join(f"def step_{file}_{n}(x):\n    return x + {n}\n" for n in range(300))


def history(model):
    agent = Agent("anthropic-messages", model)
    for turn in range(4):
        agent.prompt(f"Prompt {turn}")
        agent.step("read", {"path": f"f{turn}.py"}, code(turn), reasoning="Read it.")
        agent.answer(f"Answer {turn}")
    agent.prompt("Last prompt")
    return agent.body()


@contextmanager
def through(way, cloud, tmp_path, settings=SETTINGS):
    """A client's options, and a sidecar that sees its sessions."""
    (root := tmp_path / "my project").joinpath(".git").mkdir(parents=True)
    (tmp_path / "home").mkdir()
    (tmp_path / "home/settings.json").write_text(json.dumps(settings))
    with Sidecar(root=root, timeout=60) as sidecar:
        if way == "library":
            client = httpx2.Client(transport=Transport(sidecar))
            yield {"base_url": cloud.address, "http_client": client}, sidecar
        else:
            strategy = settings["compress"].get("strategy", "adaptive")
            with running(tmp_path, cloud.address, "--strategy", strategy) as proxy:
                yield {"base_url": proxy.url}, sidecar


@pytest.mark.parametrize("way", ["library", "proxy"])
@pytest.mark.parametrize("kind", CLIENTS)
def test_a_cloud_client_is_folded_and_billed_from_its_stream(kind, way, tmp_path):
    make, login, model = CLIENTS[kind]
    body = history(model)
    with kind() as cloud, through(way, cloud, tmp_path) as (options, sidecar):
        cloud.script(Reply("Fine.", usage=Usage(1_000_000, 0)))
        client = make(**login, **options, max_retries=0)
        with client.beta.messages.stream(**body) as stream:
            assert stream.get_final_text() == "Fine."

        def bills():
            return [session.get("bill") or {} for session in sidecar.status()["sessions"]]

        cloud.wait_for(lambda: any(bill.get("reportedRequests") for bill in bills()), 60)
        assert bills()[0]["after"] == pytest.approx(4 if kind is Foundry else 4.4)
    assert cloud.refusals == []
    assert len(json.dumps(cloud.model_requests[0].seen)) < len(json.dumps(body)) / 2


def test_bedrocks_stream_passes_through_the_proxy_byte_for_byte(tmp_path):
    with Bedrock() as cloud, running(tmp_path, cloud.address) as proxy:
        body = history("claude-opus-5-6") | {"anthropic_version": "bedrock-2023-05-31"}
        del body["model"]
        response = proxy.http.post(
            "/model/us.anthropic.claude-opus-5-6/invoke-with-response-stream",
            json=body,
            headers={"authorization": f"Bearer {TOKEN}"},
        )
    assert response.headers["content-type"] == "application/vnd.amazon.eventstream"
    assert [response.content] == cloud.streams


def test_a_library_leaves_alone_what_is_signed_with_a_key_that_it_lacks(tmp_path):
    make, login, model = CLIENTS[Bedrock]
    keys = {"AKIAOTHER": Key("other")}
    with Bedrock(keys=keys) as cloud, through("library", cloud, tmp_path) as (options, sidecar):
        client = make(**login, **options, aws_access_key="AKIAOTHER", aws_secret_key="other")
        client.messages.create(**(body := history(model)))
        assert "AWS key" in sidecar.status()["sessions"][0]["reason"]
    assert cloud.model_requests[0].body["messages"] == body["messages"]


@pytest.mark.parametrize("way", ["library", "proxy"])
def test_clearing_on_bedrock_has_its_beta_in_the_body(way, tmp_path):
    make, login, model = CLIENTS[Bedrock]
    agent = Agent("anthropic-messages", model)
    agent.prompt("One long turn")
    for step in range(45):  # enough for the turn to need room
        agent.step("read", {"path": f"f{step}.py"}, code(step), reasoning="Read it.")
    settings = {"compress": {"model": "builtin"}}
    with Bedrock() as cloud, through(way, cloud, tmp_path, settings) as (options, _):
        make(**login, **options).beta.messages.create(**agent.body(), betas=["own-beta"])
    (request,) = cloud.model_requests
    assert request.applied_edits and not request.refusal
    assert json.loads(request.raw)["anthropic_beta"] == ["own-beta", clearing.BETA]

"""What is particular to the Python library. tests/live/test_clients.py has the shared scenarios."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import anthropic
import openai
import pytest
from pydantic.alias_generators import to_snake

from clients import generate
from tests.live.client_drivers import eventually, is_running
from tests.providers import Agent, Reply
from tests.sidecar import BUILTIN
from turnfold_client import AsyncSidecar, Sidecar, SidecarError
from turnfold_client.transport import AsyncTransport, Transport

SCHEMA = json.loads(generate.SCHEMA.read_bytes())
OPTIONS = {"settings": BUILTIN}
CHAT = {"sessionId": "s", "api": "openai-completions"}


def long_history(api):
    agent = Agent(api)
    for turn in range(5):
        agent.prompt(f"Prompt {turn}")
        agent.step("read", {"path": f"f{turn}.py"}, f"line of file {turn}\n" * 900)
        agent.answer(f"Answer {turn}")
    agent.prompt("Last prompt")
    return agent.body()


def assert_folded(request, body):
    assert len(request.raw) < 0.7 * len(json.dumps(body))
    assert b"Prompt 0" in request.raw
    assert request.refusal is None


@pytest.fixture
def sidecar(project):
    with Sidecar(root=project, options=OPTIONS, timeout=60) as running:
        yield running


@pytest.fixture
def scripted(tmp_path):
    """The command of a scripted sidecar, and what it has received."""
    (log := tmp_path / "log").touch()
    script = Path(__file__).parents[1] / "live" / "scripted_sidecar.py"
    return [sys.executable, str(script), str(log), "fold"], log.read_text


def test_the_generated_types_follow_the_schema():
    assert list(generate.behind(SCHEMA)) == [], "run clients/generate.py"
    changed = json.loads(json.dumps(SCHEMA))
    changed["$defs"]["Span"]["properties"]["added"] = {"type": "string"}
    assert {path.name for path in generate.behind(changed)} == {"types.py", "protocol.go"}


def test_every_method_is_typed():
    for method in SCHEMA["hostToSidecar"]:
        assert not asyncio.iscoroutinefunction(getattr(Sidecar, to_snake(method)))
        assert asyncio.iscoroutinefunction(getattr(AsyncSidecar, to_snake(method)))


def test_a_body_comes_back_as_it_was_given(sidecar):
    body = long_history("openai-completions")
    odd = b'"top_p":1.10,"seed":1%b,"user":"\\ud83d \xc3\xa9"' % (b"0" * 5000)
    as_bytes = sidecar.transform_request(
        {**CHAT, "body": b"{%b,%b" % (odd, json.dumps(body)[1:].encode())}
    )
    as_dict = sidecar.transform_request({**CHAT, "body": body})

    assert as_bytes["changed"]
    assert as_bytes["body"].startswith(b"{" + odd)
    assert json.loads(as_bytes["body"].replace(odd + b",", b"")) == as_dict["body"]
    assert sidecar.list_spans({"sessionId": "s"})["spans"]
    with pytest.raises(SidecarError, match="is not a model") as raised:
        sidecar.set_compression_model({"model": "nonsense"})
    assert raised.value.code == -32602


def test_the_official_sdks(sidecar, provider):
    provider.respond = lambda request: Reply("Hello")
    gpt = openai.OpenAI(
        base_url=provider.url + "/v1",
        api_key="dummy",
        http_client=openai.DefaultHttpxClient(transport=Transport(sidecar, "gpt")),
    )
    body = long_history("openai-completions")
    chunks = gpt.chat.completions.create(**body, stream=True)
    assert "".join(c.choices[0].delta.content or "" for c in chunks if c.choices) == "Hello"
    assert_folded(provider.model_requests[-1], body)
    body = long_history("openai-responses")
    assert gpt.responses.create(**body).output_text == "Hello"
    assert_folded(provider.model_requests[-1], body)
    assert [model.id for model in gpt.models.list()] == ["mock"]

    claude = anthropic.Anthropic(
        base_url=provider.url,
        api_key="dummy",
        http_client=anthropic.DefaultHttpxClient(transport=Transport(sidecar, "claude")),
    )
    with claude.messages.stream(**(body := long_history("anthropic-messages"))) as stream:
        assert stream.get_final_text() == "Hello"
    assert_folded(provider.model_requests[-1], body)


async def test_the_official_async_sdks(project, provider):
    async with AsyncSidecar(root=project, options=OPTIONS, timeout=60) as sidecar:
        gpt = openai.AsyncOpenAI(
            base_url=provider.url + "/v1",
            api_key="dummy",
            http_client=openai.DefaultAsyncHttpxClient(transport=AsyncTransport(sidecar)),
        )
        claude = anthropic.AsyncAnthropic(
            base_url=provider.url,
            api_key="dummy",
            http_client=anthropic.DefaultAsyncHttpxClient(transport=AsyncTransport(sidecar)),
        )
        async with gpt, claude:
            events = await gpt.responses.create(
                **(body := long_history("openai-responses")), stream=True
            )
            assert [event.type async for event in events][-1] == "response.completed"
            assert_folded(provider.model_requests[-1], body)
            message = await claude.messages.create(**(body := long_history("anthropic-messages")))
            assert message.content[-1].text == "ok"
            assert_folded(provider.model_requests[-1], body)


def test_params_that_are_not_json_and_a_closed_sidecar_fail_open(scripted):
    with Sidecar(scripted[0], timeout=60) as sidecar:
        result = sidecar.transform_request({**CHAT, "body": (body := {"top_p": float("nan")})})
        assert (result["body"], result["requestId"]) == (body, "")
    assert "closed" in sidecar.transform_request({**CHAT, "body": {}})["reason"]
    with pytest.raises(SidecarError, match="closed"):
        sidecar.status()


def test_a_callback_that_calls_the_sidecar_is_told_so_and_breaks_nothing(scripted, caplog):
    with Sidecar(scripted[0], timeout=60, on_status=lambda _: sidecar.status()) as sidecar:
        assert sidecar.call("test/send", {"method": "statusChanged", "params": {}}) == {}
    assert "a callback cannot call the sidecar" in caplog.text


def test_a_launchers_child_is_not_left_behind(scripted):
    command, received = scripted
    with Sidecar(["sh", "-c", '"$@" &', "sh", *command[:-1], "mute"], timeout=60):
        pid = json.loads(eventually(received))["pid"]
    eventually(lambda: not is_running(pid))


async def test_cancellation_crosses_in_both_directions(scripted):
    command, received = scripted
    started, cancelled = asyncio.Event(), asyncio.Event()

    async def complete(call):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    async with AsyncSidecar(command, timeout=60, complete=complete) as sidecar, asyncio.timeout(60):
        await sidecar.call("test/send", {"id": "c", "method": "complete", "params": {}})
        await started.wait()
        await sidecar.call("test/send", {"method": "$/cancelRequest", "params": {"id": "c"}})
        await cancelled.wait()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(sidecar.call("test/unanswered"), 0.05)
    assert '"method": "$/cancelRequest", "params": {"id": 4}' in received()


def test_the_example_runs_in_a_folder_whose_files_shadow_our_imports(provider, project, home):
    home.mkdir()
    (home / "settings.json").write_text('{"compress": {"targetTokens": 4000}}')
    (project / "click.py").write_text("raise SystemExit('a file of the project was run')")
    provider.respond = lambda request: Reply("word " * 1500)
    output = subprocess.check_output(
        [sys.executable, generate.CLIENTS / "python/examples/chat.py", "mock"],
        input="".join(f"Prompt {turn}\n" for turn in range(5)),
        cwd=project,
        env={**os.environ, "OPENAI_BASE_URL": provider.url + "/v1", "OPENAI_API_KEY": "dummy"},
        text=True,
    )
    assert "saved" in output.splitlines()[-1]
    assert b"turnfold left out" in provider.model_requests[-1].raw

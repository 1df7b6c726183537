"""The requests that `replay` makes of a real agent's log are the ones that the agent sent."""

import os

import pytest

from tests.cli.made_up import bodies
from tests.live import proxied_agents
from tests.live.agents import Codex, OpenCode, OpenCode2, Pi
from tests.providers import Reply
from turnfold.replay import sources
from turnfold_core.conversation.body import Body
from turnfold_core.conversation.message import Call, Result
from turnfold_core.formats import APIS
from turnfold_core.formats.request import Request

pytestmark = pytest.mark.hosts


def said(api, body):
    """The content keys, which are the same in every format."""
    return b"".join(Request.read(APIS[api], Body.of(body)).keys)


def is_side(request):
    return not request.body.get("tools") and b"additional_tools" not in request.raw


@pytest.mark.parametrize(
    ("kind", "api"),
    [
        (Pi, "anthropic-messages"),
        (Pi, "openai-responses"),
        (Codex, "openai-responses"),
        (OpenCode, "anthropic-messages"),
        (OpenCode2, "anthropic-messages"),
    ],
)
def test_a_log_gives_back_the_requests(program, provider, project, home, monkeypatch, kind, api):
    agent = kind(program(getattr(kind, "program", kind.name)), provider, project, home)
    agent.configure(api)
    replies = []
    provider.respond = lambda request: Reply("A title") if is_side(request) else replies.pop(0)
    try:
        if kind is not Codex:
            agent.start()
        for name in ("one", "two"):
            (project / name).write_text(f"The text of {name}.")
            calls = [agent.reading(name), agent.reading("one")]
            replies += [Reply("Reading.", "Which file?", calls), Reply("Read.")]
            agent.prompt(f"Read {name}.")
    finally:
        agent.close()
    monkeypatch.setattr(os, "environ", agent.env)
    [[recording]] = (source.read() for source in sources.installed(since=0))
    replayed = [said(recording.calls[0].target.api.name, body) for body in bodies(recording)]
    sent = [request.body for request in provider.model_requests if not is_side(request)]
    assert replayed == [said(api, body) for body in sent]
    assert len(replayed) == 4 and all(call.usage for call in recording.calls)


def tool_traffic(api, body):
    parts = (
        part for message in Request.read(api, Body.of(body)).messages for part in message.parts
    )
    return [part.text for part in parts if type(part) in (Call, Result)]


@pytest.mark.parametrize(
    "kind", [proxied_agents.Claude, proxied_agents.Codex, proxied_agents.Gemini]
)
def test_a_resumed_session_and_its_subagent_add_up_to_the_providers_usage(
    program, provider, project, home, monkeypatch, kind
):
    agent = kind(program(kind.name), provider, home)
    model = proxied_agents.Model(agent)
    (project / "one").write_text("The text of one.")
    model.turn(project, agent.reading(project / "one"))
    model.turn(project, *agent.delegating(), agent.reading(project / "one"))

    monkeypatch.setattr(os, "environ", agent.env)
    found = (recording for source in sources.installed(since=0) for recording in source.read())
    main, subagent = sorted(found, key=lambda recording: recording.is_subagent)
    sent = [request for request in provider.model_requests if not is_side(request)]
    for recording in (main, subagent):
        own = [request for request in sent if agent.is_subagent(request) == recording.is_subagent]
        assert [call.usage.input for call in recording.calls] == [r.usage.input for r in own]
        assert recording.project == str(project)
        api = recording.calls[-1].target.api
        assert tool_traffic(api, bodies(recording)[-1]) == tool_traffic(api, own[-1].body)
    assert main.title == "Go on with project project."

"""The requests that `replay` makes of a real agent's log are the ones that the agent sent."""

import os

import pytest

from tests.cli.made_up import bodies
from tests.live.agents import Codex, OpenCode, Pi
from tests.providers import Reply
from turnfold.replay import sources
from turnfold_core.conversation.body import Body
from turnfold_core.formats import APIS
from turnfold_core.formats.request import Request

pytestmark = pytest.mark.hosts


def said(api, body):
    """The content keys, which are the same in every format."""
    return b"".join(Request.read(APIS[api], Body.of(body)).keys)


def is_title(request):
    return not request.body.get("tools")


@pytest.mark.parametrize(
    ("kind", "api"),
    [
        (Pi, "anthropic-messages"),
        (Pi, "openai-responses"),
        (Codex, "openai-responses"),
        (OpenCode, "anthropic-messages"),
    ],
)
def test_a_log_gives_back_the_requests(program, provider, project, home, monkeypatch, kind, api):
    agent = kind(program(kind.name), provider, project, home)
    agent.configure(api)
    replies = []
    provider.respond = lambda request: Reply("A title") if is_title(request) else replies.pop(0)
    try:
        if kind in (Pi, OpenCode):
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
    replayed = [said(recording.calls[0].route.api.name, body) for body in bodies(recording)]
    sent = [request.body for request in provider.model_requests if not is_title(request)]
    assert replayed == [said(api, body) for body in sent]
    assert len(replayed) == 4 and all(call.usage for call in recording.calls)

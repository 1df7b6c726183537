"""The requests that `replay` makes of a real agent's log are the ones that the agent sent."""

import pytest

from tests.cli.made_up import bodies, opened
from tests.live.agents import Codex, Pi
from tests.providers import Reply
from turnfold_core.conversation.body import Body
from turnfold_core.formats import APIS
from turnfold_core.formats.request import Request

pytestmark = pytest.mark.hosts


def said(api, body):
    """The content keys, which are the same in every format."""
    return b"".join(Request.read(APIS[api], Body.of(body)).keys)


@pytest.mark.parametrize(
    ("kind", "api", "folder"),
    [
        (Pi, "anthropic-messages", ".pi/agent/sessions"),
        (Pi, "openai-responses", ".pi/agent/sessions"),
        (Codex, "openai-responses", ".codex/sessions"),
    ],
)
def test_a_log_gives_back_the_requests(program, provider, project, home, kind, api, folder):
    agent = kind(program(kind.name), provider, project, home)
    agent.configure(api)
    try:
        if kind is Pi:
            agent.start()
        for name in ("one", "two"):
            (project / name).write_text(f"The text of {name}.")
            calls = [agent.reading(name), agent.reading("one")]
            provider.script(Reply("Reading.", "Which file?", calls), Reply("Read."))
            agent.prompt(f"Read {name}.")
    finally:
        agent.close()
    [log] = (agent.user / folder).rglob("*.jsonl")
    recording = opened(log)
    replayed = [said(recording.calls[0].route.api.name, body) for body in bodies(recording)]
    assert replayed == [said(api, request.body) for request in provider.model_requests]
    assert len(replayed) == 4 and all(call.usage for call in recording.calls)

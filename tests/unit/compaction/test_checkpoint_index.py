import pytest

from tests.providers import Agent
from turnfold_core import protocol as c
from turnfold_core.engine import Engine
from turnfold_core.store.checkpoints import StoredCheckpoints

OPTIONS = c.InitializationOptions(settings={"compaction": {"compactionModel": "builtin"}})


def conversation(topic):
    """All of them open and end alike."""
    agent = Agent("openai-completions")
    for prompt in ("Hello.", f"Look at {topic}."):
        agent.prompt(prompt)
        agent.answer("Done.")
    return agent


@pytest.mark.parametrize("replaces", [True, False])
async def test_a_request_reads_only_the_checkpoint_that_it_needs(project, monkeypatch, replaces):
    maker, results = Engine(project, OPTIONS), []
    reader = Engine(project, OPTIONS)
    for n in range(50):
        agent = conversation(n)
        params = c.CompactParams(session_id=str(n), api=agent.api, body=agent.body())
        results.append(await maker.compact(params))
    await maker.close()

    read, get = [], StoredCheckpoints.get
    monkeypatch.setattr(StoredCheckpoints, "get", lambda *args: read.append(args[2]) or get(*args))
    fork, stranger = conversation(3), conversation("something else")
    if replaces:
        fork.history[:] = [{"role": "user", "content": results[3].summary}]
    for name, agent in [("stranger", stranger), ("fork", fork)] * 2:
        agent.prompt("next")
        params = c.TransformRequestParams(session_id=name, api=agent.api, body=agent.body())
        result = await reader.transform_request(params)
        assert result.changed == (agent is fork and not replaces)
    await reader.close()
    assert read == [results[3].checkpoint_id]

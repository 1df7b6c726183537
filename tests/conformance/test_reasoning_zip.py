"""Reasoning zip through a real sidecar."""

import json

from tests.local_host import CHAT, TRACE, answer
from tests.providers import Agent, Reply


async def test_zip_is_switched_in_the_nearest_scope_without_a_restart(
    spawn, provider, home, project
):
    sidecar, agent = await spawn(), Agent(CHAT)
    provider.respond = lambda request: Reply(TRACE)

    async def switch(action, **scope):
        result = await sidecar.call("setReasoningZip", action=action, **scope)
        return result["enabled"], result["scope"]

    async def turn():
        agent.prompt("Fix it.")
        sent = await sidecar.transform(agent, baseUrl=provider.base_url(CHAT))
        ids = {"sessionId": "s", "requestId": sent["requestId"]}
        agent.history.append(
            (await sidecar.call("onMessageEnd", message=answer(), **ids))["message"]
        )
        return agent.history[-1], (await sidecar.call("status", sessionId="s"))["reasoningZip"]

    assert await switch("status") == (False, "global")
    message, status = await turn()
    assert (message, status.get("footer")) == (answer(), None)

    assert await switch("enable") == (True, "global")
    message, status = await turn()
    assert (message, status["footer"], status["traces"]) == (answer(TRACE), "🗜️ Zip", 1)

    (project / ".turnfold").mkdir()
    ours = project / ".turnfold" / "settings.json"
    ours.write_text(json.dumps({"reasoningZip": {"footerStatus": "from the project"}}))
    assert (await turn())[1]["footer"] == "🗜️ Zip"
    assert await switch("toggle") == (False, "project")
    assert (await turn())[0] == answer()
    assert json.loads((home / "settings.json").read_text())["reasoningZip"] == {"enabled": True}

    assert await switch("toggle") == (True, "project")
    assert await switch("disable", scope="global") == (True, "global")
    assert sidecar.warnings == []

from tests.conformance.bench import CHAT, NOTE, conversation, text_of
from tests.providers import Reply


async def test_a_form_is_paid_for_once_whether_the_store_or_the_host_keeps_it(spawn, provider):
    provider.respond = lambda request: Reply(NOTE)
    settings = {
        "compress": {"strategy": "turns", "model": "local/mock"},
        "providers": {"local": {"api": CHAT, "baseUrl": provider.base_url(CHAT)}},
    }
    agent, first = conversation("restart", 4), await spawn(settings)
    await first.transform(agent)
    await first.end_turn()
    folded = (await first.transform(agent))["body"]
    entries = [added["entry"] for added in first.notices["entryAdded"]]
    await first.kill()
    assert text_of(folded).count(NOTE) == 2
    assert len(provider.model_requests) == len(entries) == 3

    restarted, elsewhere = await spawn(settings), await spawn(settings, ephemeral=True)
    junk = [7, {"type": "compress-span", "id": "x", "data": {"key": 1}}, {"type": "label"}]
    restored = await elsewhere.call("restoreEntries", sessionId="new", entries=[*junk, *entries])
    assert restored == {"restored": 3}
    for sidecar in (restarted, elsewhere):
        assert (await sidecar.transform(agent, sessionId="new"))["body"] == folded
        assert await sidecar.end_turn("new") == {"queued": 0}
    assert len(provider.model_requests) == 3

"""Keys planted in headers, settings and tool output, then looked for everywhere."""

import sqlite3
from contextlib import closing, suppress

from pygls.exceptions import JsonRpcException

from tests.conformance.bench import ANTHROPIC, CHAT, RESPONSES, output, text_of, write_json
from tests.providers import Agent, Failure, Reply

# Only the last has a shape that masking could know.
IN_HEADER, IN_SETTINGS, IN_VARIABLE = "hdr0c4f1e9b77a", "cfg81d2e6aa03f", "env5b7790c1de2"
IN_OUTPUT = "sk-proj-" + "Zq81" * 10
NEVER_KEPT = (IN_HEADER, IN_SETTINGS, IN_VARIABLE)
DEBUG = {"debug": True, "logProviderPayloads": True, "logCompactResponses": True}


def leaky(api, topic):
    agent = Agent(api)
    agent.prompt(f"Deploy {topic}.")
    dump = f"{output(topic)}\nError: the key {IN_OUTPUT} was refused"
    agent.step("bash", {"command": f"deploy --key {IN_OUTPUT}"}, dump, error=True)
    agent.answer("It failed.")
    agent.prompt("Why?")
    return agent


async def test_no_key_reaches_a_file_a_log_or_a_status(
    spawn, provider, home, project, monkeypatch, capfd
):
    monkeypatch.setenv("MOCK_KEY", IN_VARIABLE)
    base_url, shown = provider.base_url(CHAT), []
    compactor = {"baseUrl": base_url, "model": "mock", "apiKey": IN_SETTINGS}
    settings = {
        "compress": {
            "model": "builtin",
            "strategy": "turns",
            "keepTurns": 0,
            "prefill": IN_SETTINGS,
        },
        "compaction": {**DEBUG, "compactionModel": "local/mock"},
        "reasoningZip": {"enabled": True, "compactor": compactor},
        "providers": {"local": {"api": CHAT, "baseUrl": base_url, "apiKeyEnv": "MOCK_KEY"}},
    }
    write_json(home / "settings.json", settings)
    sidecar = await spawn()

    def quote_the_key(request):
        return Failure(401, f"Bad key {request.headers.get('authorization')} in {request.headers}")

    for model, respond in (("builtin", lambda request: Reply()), ("local/mock", quote_the_key)):
        provider.respond = respond
        await sidecar.call("setCompressionModel", model=model)
        for api in (CHAT, RESPONSES, ANTHROPIC):
            target = {"sessionId": api, "api": api, "baseUrl": provider.base_url(api)}
            target["headers"] = {"Authorization": f"Bearer {IN_HEADER}"}
            await sidecar.transform(leaky(api, model), **target)
            message = {"role": "assistant", "content": "No.", "reasoning_content": "Hm. " * 400}
            await sidecar.call("onMessageEnd", sessionId=api, message=message)
            await sidecar.end_turn(api)
            shown.append(await sidecar.call("compact", **target))
            for method in ("status", "listSpans", "explain"):
                shown.append(await sidecar.call(method, sessionId=api))
    with suppress(JsonRpcException):
        await sidecar.call("transformRequest", sessionId="s", headers=[IN_HEADER])
    await sidecar.call("shutdown")
    await sidecar.kill()

    sent = text_of([request.headers for request in provider.requests])
    assert all(key in sent for key in NEVER_KEPT), "each key was really in use"
    files = [p for root in (home, project) for p in root.rglob("*") if p.is_file()]
    files.remove(home / "settings.json")
    assert len(files) > 6, "the debug artifacts were written"
    said = text_of([shown, sidecar.notices, capfd.readouterr()])
    on_disk = {path.name: path.read_bytes().decode("latin-1") for path in files}
    for place, text in {"what was said": said, **on_disk}.items():
        assert [key for key in NEVER_KEPT if key in text] == [], place
        assert IN_OUTPUT not in text or place.startswith("store.sqlite3"), place
    with closing(sqlite3.connect(home / "store.sqlite3")) as store:
        tables = [
            name for (name,) in store.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        ]
        holders = [
            t for t in tables if IN_OUTPUT in str(store.execute(f"SELECT * FROM {t}").fetchall())
        ]
    expiring = {"originals", "words", "span_parts", "views"}
    assert {"originals"} <= set(holders) <= expiring


async def test_an_ephemeral_sidecar_writes_nothing(spawn, home, project):
    sidecar = await spawn(
        {"compress": {"strategy": "turns", "keepTurns": 0}, "compaction": DEBUG}, ephemeral=True
    )
    await sidecar.call("setCompressionModel", model="builtin")
    assert (await sidecar.transform(leaky(CHAT, "it")))["changed"]
    await sidecar.call("shutdown")
    assert not home.exists() and [path.name for path in project.iterdir()] == [".git"]

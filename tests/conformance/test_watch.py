"""A watching sidecar reports what the agents' sidecars are doing, not what it could do itself."""

import json
import threading

import pytest

from tests.providers import Agent, Reply
from tests.sidecar import BUILTIN

pytestmark = pytest.mark.usefixtures("settings_file")


@pytest.fixture
def settings_file(home, provider):
    home.mkdir()
    api = "openai-completions"
    paid = {"api": api, "baseUrl": provider.base_url(api), "apiKeyEnv": "PAID_API_KEY"}
    (home / "settings.json").write_text(json.dumps({"providers": {"paid": paid}}))
    return home / "settings.json"


def four_turns():
    agent = Agent("openai-completions")
    for turn in range(4):
        agent.prompt(f"Read part {turn}")
        agent.step("read", {"path": f"{turn}.txt"}, " ".join(f"w{turn}{n}" for n in range(900)))
        agent.answer("Done.")
    agent.prompt("Go on")
    return agent


async def test_work_shows_though_the_watcher_has_no_key(spawn, provider, monkeypatch):
    watcher = await spawn(watch=True)
    monkeypatch.setenv("PAID_API_KEY", "dummy")
    sidecar = await spawn()
    provider.script(Reply("A note.", hold=(answered := threading.Event())))
    await sidecar.call("setCompressionModel", model="paid/mock")
    await sidecar.transform(four_turns())
    await sidecar.call("status")

    status = await watcher.call("status")
    assert status["compress"]["active"] and status["compress"]["working"]
    assert "warning" not in status and not watcher.warnings

    answered.set()
    await sidecar.end_turn()
    assert not (await watcher.call("status"))["compress"]["working"]


async def test_an_agents_missing_key_is_the_warning(spawn, settings_file):
    settings = json.loads(settings_file.read_text()) | {"compress": {"model": "paid/mock"}}
    settings_file.write_text(json.dumps(settings))
    watcher, sidecar = await spawn(watch=True), await spawn()
    await sidecar.call("status")
    await sidecar.transform(four_turns())
    await sidecar.end_turn()
    assert "set PAID_API_KEY" in (await watcher.call("status"))["warning"]


async def test_an_agents_own_settings_file_counts_until_a_model_is_chosen(spawn, tmp_path):
    (theirs := tmp_path / "agent.json").write_text(json.dumps(BUILTIN))
    watcher, sidecar = await spawn(watch=True), await spawn(settingsFiles={"global": str(theirs)})
    await sidecar.transform(four_turns())
    await sidecar.end_turn()
    compress = (await watcher.call("status"))["compress"]
    assert compress["model"] == "builtin" and compress["active"]

    await watcher.call("setCompressionModel", model="off")
    assert (await watcher.call("status"))["text"] == "compress: off"


async def test_an_agents_own_options_outrank_the_files(spawn):
    watcher, sidecar = await spawn(watch=True), await spawn(BUILTIN)
    await watcher.call("setCompressionModel", model="off")
    await sidecar.transform(four_turns())
    assert (await sidecar.call("status"))["compress"]["active"]
    assert (await watcher.call("status"))["compress"]["active"]

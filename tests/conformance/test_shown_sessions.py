"""A watcher shows what each session really does, and its switches reach the sessions it shows."""

import pytest
from pygls.exceptions import JsonRpcException

from tests.live.editing import TURNS, Conversation, agent_in, bar_text, eventually, write_json


@pytest.fixture(autouse=True)
def settings(home):
    write_json(home / "settings.json", TURNS)
    return home / "settings.json"


async def announces(watcher, start):
    """Waits for the watcher to send a status by itself, with no request to prompt it."""
    sent = watcher.notices["statusChanged"]
    await eventually(lambda: sent and bar_text(sent[-1]).startswith(start))
    return sent[-1]


async def first_session(watcher, *conversations):
    for conversation in conversations:
        await conversation.sidecar.call("status")  # which writes its record
    return (await watcher.call("status"))["sessions"][0]["sessionId"]


async def test_before_any_session_it_says_how_to_begin_and_not_that_it_is_off(
    spawn, settings, tmp_path
):
    settings.unlink()
    watcher = await spawn(watch=True)
    status = await announces(watcher, "compress: no session yet")
    assert status["compress"]["active"] and "turnfold run" in status["compress"]["reason"]

    other = await agent_in(spawn, tmp_path / "other", defaults=TURNS)
    await other.fold()
    status = await watcher.call("status")
    assert status["sessionsElsewhere"] == 1 and "1 in other folders" in status["compress"]["reason"]

    await watcher.call("setCompressionModel", model="off")
    await announces(watcher, "compress: off")


async def test_with_a_broken_file_a_new_watcher_and_a_new_agent_keep_the_last_good(spawn, settings):
    text = await Conversation(await spawn()).fold()
    settings.write_text("{ broken")
    watcher = await spawn(watch=True)
    assert "not valid JSON" in (await announces(watcher, text))["warning"]

    write_json(settings, {"compress": {"model": None}})
    await announces(watcher, "compress: off")
    settings.write_text("{ broken")
    later = Conversation(await spawn(defaults=TURNS), "later")
    assert not any([(await later.turn())["changed"] for _ in range(5)])


async def test_a_pause_reaches_a_repository_below_and_shows_at_once(spawn, project):
    watcher, api = await spawn(watch=True), await agent_in(spawn, project / "services" / "api")
    text = await api.fold()
    assert bar_text(await announces(watcher, text)).endswith("in services/api")
    for target in ({}, {"sessionId": "s"}):
        await watcher.call("setPaused", paused=True, **target)
        status = await announces(watcher, "compress: paused")
        assert status["compress"]["paused"] and not status["sessions"][0]["active"]
        assert not (await api.turn())["changed"]

        await watcher.call("setPaused", paused=False, **target)
        await eventually(lambda: not watcher.notices["statusChanged"][-1]["compress"]["paused"])
        assert (await api.turn())["changed"]


async def test_a_repository_cannot_lift_the_pause_of_a_folder_above(spawn, project):
    watcher, api = await spawn(watch=True), await agent_in(spawn, project / "api")
    beside = await agent_in(spawn, project.with_name(f"{project.name}-2"), "beside")
    await watcher.call("setPaused", paused=True)
    with pytest.raises(JsonRpcException, match="whole project is paused"):
        await api.sidecar.call("setPaused", paused=False)
    assert await beside.fold()


async def test_off_reaches_the_session_that_it_names_and_else_says_so(spawn, project):
    write_json(project / ".turnfold" / "settings.json", TURNS)
    write_json(own := project / "api" / ".turnfold" / "settings.json", TURNS)
    watcher, api = await spawn(watch=True), await agent_in(spawn, project / "api")
    text = await api.fold()

    result = await watcher.call("setCompressionModel", model="off")
    assert "does not reach “Check the limits in…” in api" in result["notice"]
    assert bar_text(await watcher.call("status")).startswith(text)

    assert "notice" not in await watcher.call("setCompressionModel", model="off", sessionId="s")
    await announces(watcher, "compress: off")
    assert not (await api.turn())["changed"]

    write_json(own, TURNS)
    await announces(watcher, "compress: nothing folded yet")


async def test_a_hosts_project_file_outranks_the_users_choice_here_as_there(spawn, project):
    write_json(theirs := project / ".pi" / "settings.json", TURNS)
    watcher = await spawn(watch=True)
    conversation = Conversation(await spawn(settingsFiles={"project": str(theirs)}))
    await conversation.fold()
    assert "does not reach" in (await watcher.call("setCompressionModel", model="off"))["notice"]
    assert (await watcher.call("status"))["compress"]["active"]
    assert (await conversation.turn())["changed"]


async def test_a_short_session_gives_way_when_it_ends_beside_a_long_one(spawn):
    watcher, sidecar = await spawn(watch=True), await spawn()
    long, short = Conversation(sidecar, "long"), Conversation(sidecar, "short")
    long.agent.prompt("Port the parser.")
    await long.send()
    await short.turn("What time is it?")
    assert await first_session(watcher, short) == "long"

    await sidecar.call("onTurnEnd", sessionId="long")
    await short.turn("And the date?")
    assert await first_session(watcher, short) == "short"
    await sidecar.call("onSessionEnd", sessionId="short")
    assert await first_session(watcher, short) == "long"
    assert "detail" not in await watcher.call("status")


async def test_a_deleted_store_takes_its_sessions_off_the_screen(spawn, home):
    watcher, conversation = await spawn(watch=True), Conversation(await spawn())
    await announces(watcher, await conversation.fold())
    await conversation.sidecar.kill()
    for file in home.glob("store.sqlite3*"):
        file.unlink()
    await announces(watcher, "compress: no session yet")
    await announces(watcher, await Conversation(await spawn(), "next").fold())


async def test_a_session_whose_requests_go_untouched_gives_that_reason(spawn, settings):
    settings.unlink()
    watcher, sidecar = await spawn(watch=True), await spawn(defaults=TURNS)
    sent = await sidecar.call("transformRequest", sessionId="s", api="unheard-of", body={})
    await sidecar.call("status")
    compress = (await watcher.call("status"))["compress"]
    assert (compress["model"], compress["reason"]) == ("builtin", sent["reason"])

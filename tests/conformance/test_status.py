"""The status that editors and commands read is the present state of the agents' sidecars."""

import re

import pytest

from tests.live.editing import TURNS, Conversation, bar_text, local_provider, write_json
from tests.providers import Agent, Failure, Reply


@pytest.fixture(autouse=True)
def settings_file(home):
    write_json(home / "settings.json", TURNS)
    return home / "settings.json"


@pytest.fixture
def spawn_in(spawn):
    async def start(folder, **options):
        folder.mkdir(parents=True, exist_ok=True)
        return await spawn(folder=folder, **options)

    return start


async def session_ids(watcher):
    return [session["sessionId"] for session in (await watcher.call("status"))["sessions"]]


async def test_a_failing_compression_model_is_a_warning_until_it_answers(
    spawn, provider, settings_file
):
    compress = TURNS["compress"] | {"model": "local/mock", "keepTurns": 0}
    write_json(settings_file, {"compress": compress, "providers": local_provider(provider, "mock")})
    watcher, conversation = await spawn(watch=True), Conversation(await spawn())
    await conversation.fold(2)
    provider.respond = lambda _: Failure(401, "The key has been revoked.")
    await conversation.fold(1)
    await Conversation(await spawn(), "healthy").turn("Say hello.", steps=0)
    for sidecar in (conversation.sidecar, watcher):
        warning = (await sidecar.call("status"))["warning"]
        assert "local/mock" in warning and "HTTP 401: The key has been revoked" in warning

    provider.respond = lambda _: Reply("A note.")
    await conversation.fold(1)
    assert "warning" not in await watcher.call("status")


@pytest.mark.parametrize("change", ["unset", "delete"])
async def test_it_is_off_once_the_model_has_left_the_settings(spawn, settings_file, change):
    watcher, conversation = await spawn(watch=True), Conversation(await spawn())
    await conversation.fold()
    await conversation.sidecar.kill()
    write_json(settings_file, {}) if change == "unset" else settings_file.unlink()
    status = await watcher.call("status")
    assert status["text"] == "compress: off" and not status["compress"]["active"]


async def test_choosing_a_model_switches_compression_on(spawn, settings_file, project):
    write_json(settings_file, {"compress": {"enabled": False, "strategy": "turns"}})
    write_json(project / ".turnfold" / "settings.json", {"compress": {"enabled": False}})
    watcher, conversation = await spawn(watch=True), Conversation(await spawn())
    await watcher.call("setCompressionModel", model="builtin")
    assert await conversation.fold() == bar_text(await watcher.call("status"))


async def test_off_and_on_again_keeps_the_spans_and_drops_the_reason(spawn):
    watcher, conversation = await spawn(watch=True), Conversation(await spawn())
    await conversation.fold()
    spans = (await watcher.call("listSpans", sessionId="s"))["spans"]
    await watcher.call("setCompressionModel", model="off")
    await conversation.turn()
    await watcher.call("setCompressionModel", model="builtin")

    status = await watcher.call("status")
    assert status["compress"]["active"] and "compression is off" not in str(status)
    assert await watcher.call("listSpans", sessionId="s") == {"spans": [], "earlier": spans}
    assert "LIMIT_1_1" in (await watcher.call("recall", id=spans[0]["id"]))["text"]

    await conversation.fold(1)
    listed = await watcher.call("listSpans", sessionId="s")
    assert listed["spans"][: len(spans)] == spans and not listed["earlier"]


async def test_a_warning_about_being_off_lapses_when_it_is_on_again(spawn):
    watcher, conversation = await spawn(watch=True), Conversation(sidecar := await spawn())
    await conversation.fold()
    await watcher.call("setCompressionModel", model="off")
    conversation.agent.prompt("Go on.")
    await sidecar.transform(conversation.agent, contextWindow=20_000)
    assert "compression is off" in (await sidecar.call("status"))["warning"]
    await watcher.call("setCompressionModel", model="builtin")
    assert "compression is off" not in str(await watcher.call("status"))


async def test_leaving_out_images_is_not_called_being_off(spawn):
    sidecar, agent = await spawn(), Agent("anthropic-messages", "claude-opus-5-5")
    agent.prompt("Watch the screen.")
    for shot in range(8):
        source = {"type": "base64", "media_type": "image/png", "data": f"AAA{shot}" * 25_000}
        agent.step("read", {"path": f"{shot}.png"}, [{"type": "image", "source": source}])
    refused = await sidecar.transform(agent)
    await sidecar.call("onResponse", requestId=refused["requestId"], status=413)
    sent = await sidecar.transform(agent, contextWindow=refused["tokens"]["before"])
    assert sent["tokens"]["after"] < sent["tokens"]["before"]
    status = await sidecar.call("status")
    assert re.fullmatch(r"compress: old images left out, \S+ saved", status["text"])
    assert "compression is off" not in str(status)


async def test_recall_leaves_the_order_of_sessions_alone(spawn):
    sidecar = await spawn()
    await Conversation(sidecar, "old").fold()
    await Conversation(sidecar, "new").turn("Begin anew.")
    [span, *_] = (await sidecar.call("listSpans", sessionId="old"))["spans"]
    await sidecar.call("recall", id=span["id"])
    assert await session_ids(sidecar) == ["new", "old"]


async def test_two_agents_at_work_do_not_take_turns_in_the_status(spawn):
    watcher, sidecar = await spawn(watch=True), await spawn()
    first, second = Conversation(sidecar, "first"), Conversation(sidecar, "second")
    await first.fold()
    await second.turn("Rename the parser.")
    for conversation in (second, first, second, first):
        await conversation.send()
        await sidecar.call("status")
        status = await watcher.call("status")
        assert status["text"] == "compress: nothing folded yet"
        assert status["detail"] == "“Rename the parser.”"


@pytest.mark.parametrize("where", ["project", "elsewhere"])
async def test_every_id_of_a_conversation_that_is_carried_on_is_listed_and_recalled(
    spawn, spawn_in, tmp_path, where
):
    await (first := Conversation(await spawn(), "first")).fold(7)
    sidecar = await spawn_in(tmp_path / where)
    history, again = first.agent.history, Conversation(sidecar, "second")
    for length in (17, 25):  # it meets views that the first session made, one after the other
        again.agent.history = history[:length]
        ids = re.findall(
            r"turnfold left out.*?\b([0-9a-f]{10})\b", str((await again.send())["body"])
        )
    listed = (await sidecar.call("listSpans", sessionId="second"))["spans"]
    assert [span["id"] for span in listed] == ids != []
    assert (await sidecar.call("status", sessionId="second"))["compress"]["spans"] == len(ids)
    for turn, span_id in enumerate(ids, 1):
        assert f"LIMIT_{turn}_1 " in (await sidecar.call("recall", id=span_id))["text"]


async def test_a_folder_of_a_repository_names_the_repository(spawn_in, project):
    await Conversation(await spawn_in(project / "api")).turn()
    status = await (await spawn_in(project / "web", watch=True)).call("status")
    assert status["project"] == status["sessions"][0]["project"] == str(project)


async def test_an_agent_below_a_plain_folder_is_found_from_it(spawn_in, tmp_path):
    text = await Conversation(await spawn_in(tmp_path / "notes" / "drafts")).fold()
    await Conversation(await spawn_in(tmp_path / "notes-2"), "neighbour").turn()
    watcher = await spawn_in(tmp_path / "notes", watch=True)
    status = await watcher.call("status")
    assert bar_text(status) == f"{text} · in drafts"
    assert [one["project"] for one in status["sessions"]] == [str(tmp_path / "notes" / "drafts")]
    assert len((await watcher.call("explain", sessionId="s"))["calls"]) == 10
    [span, *_] = (await watcher.call("listSpans", sessionId="s"))["spans"]
    assert "LIMIT_1_1" in (await watcher.call("recall", sessionId="s", id=span["id"]))["text"]


async def test_each_session_has_the_strategy_that_it_uses(spawn):
    watcher = await spawn(watch=True)
    for name, settings in {"plain": None, "own": {"compress": {"strategy": "adaptive"}}}.items():
        await Conversation(sidecar := await spawn(settings), name).turn(f"I am {name}.")
        await sidecar.call("status")
    status = await watcher.call("status")
    strategies = {session["sessionId"]: session["strategy"] for session in status["sessions"]}
    assert strategies == {"own": "adaptive", "plain": "turns"}
    assert status["compress"]["strategy"] == "adaptive"


async def test_a_span_names_its_turn_and_prompt_without_credentials(spawn):
    conversation = Conversation(sidecar := await spawn())
    await conversation.turn(f"Deploy with\nthe key sk-ant-api03-{'Zx9' * 30} and " + "more " * 40)
    await conversation.fold(3)
    first, second = (await sidecar.call("listSpans", sessionId="s"))["spans"]
    assert (second["turn"], second["place"]) == (2, "turn 2, step 1: read src/part_2.py")
    assert second["prompt"] == "Check the limits in src/part_2.py."
    assert re.fullmatch(r"Deploy with the key .{40,70}…", first["prompt"])
    assert "Zx9" not in first["prompt"]


async def test_subagents_follow_their_parent_and_never_take_its_place(spawn):
    sidecar = await spawn()
    await Conversation(sidecar, "other").turn("Something else.")
    text = await Conversation(sidecar, "main").fold()
    helper = Conversation(sidecar, "helper")
    helper.agent.prompt("Search the code.")
    await sidecar.transform(helper.agent, sessionId="helper", parentSessionId="main")
    status = await sidecar.call("status")
    family = [(one["sessionId"], one.get("parentSessionId")) for one in status["sessions"]]
    assert family == [("main", None), ("helper", "main"), ("other", None)]
    assert text.startswith(status["text"])

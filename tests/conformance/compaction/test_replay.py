"""What goes out after a compaction: everything that the user said, once, in a valid request."""

import sqlite3
from contextlib import closing

import pytest

from tests.conformance.compaction.host import (
    BOUND,
    BUILTIN,
    CHAT,
    CLAUDE,
    CODEX,
    GEMINI,
    PI,
    RESPONSES,
    SUMMARY,
    checkpoints,
    count,
    either_host,
    natively,
)
from tests.providers import Reply, ToolCall

pytestmark = pytest.mark.asyncio(loop_scope="session")

IMAGES = {
    RESPONSES: {"type": "input_image", "image_url": "data:image/png;base64,UElD"},
    CLAUDE: {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": "UElD"},
    },
}


@either_host
@pytest.mark.parametrize("api", [RESPONSES, CODEX, CLAUDE, CHAT, GEMINI])
async def test_three_compactions_in_a_row(host, process, provider, api, replaces):
    process.configure(compaction=BUILTIN)
    provider.strict_template = not replaces  # a replacing host must mind that itself
    agent = host(api)
    for n in (1, 3, 5):
        await agent.work(n, n + 1)
        replies = [] if api in (CHAT, GEMINI) else [Reply(f"{SUMMARY} Round {n}.")]
        result = await agent.shorten(*replies, keep=agent.since(n + 1), replaces=replaces)
        if result["strategy"] != "model":
            asked = provider.requests[-1].body
            assert len(checkpoints(asked.get("input") or asked["messages"])) == (n > 1)
            assert count(asked, f"output-{n}", f"output-{n - 2}") == (1, 0)
    sent = await agent.ask("next")
    assert len(checkpoints(sent)) == (api not in (CHAT, GEMINI))
    said = count(sent, *(f"rule-{n}" for n in range(1, 7)))
    assert said == (1,) * 6
    assert count(sent, "plan 5", "next") == (0, 1)
    if api == CLAUDE:
        assert count(sent, "Round 3", "Round 5", "plan 6", "check 6") == (0, 1, 1, 1)
    assert provider.refusals == []


@natively
@either_host
@pytest.mark.parametrize("keep", [0, 1])
async def test_compacting_an_unanswered_prompt(host, provider, api, replaces, keep):
    agent = await host(api).work(1)
    agent.agent.prompt("Too large to send.")
    await agent.shorten(body=agent.body(), keep=keep, replaces=replaces)
    first = await agent.send()
    assert count(first, "Too large to send.") == 1
    second = await agent.ask("next")
    assert count(second, "I think.") == 1
    assert (len(second) - len(first), provider.refusals) == (3 if api == RESPONSES else 2, [])


@natively
@either_host
async def test_a_cut_inside_a_turn_keeps_calls_with_results_and_thinking(host, api, replaces):
    agent = await host(api).work(1)
    agent.agent.prompt("Go.")
    for n in (2, 3):
        agent.agent.step("read", {"path": "a"}, f"output-{n}", reasoning=f"plan {n}")
    step = 3 if api == RESPONSES else 2
    result = await agent.compact(body=agent.body(), keep=1)
    if replaces:
        agent.replace(PI(result["summary"]), step)
    sent = await agent.send()
    assert count(sent, "output-2", "output-3", "plan 3") == (0, api == CLAUDE, api == CLAUDE)


@natively
async def test_compacting_again_and_keeping_more_starts_afresh(host, provider, api):
    agent = await host(api).work(1, 2)
    await agent.shorten(replaces=False)
    await agent.work(3)
    await agent.shorten(Reply("Only the first turn."), keep=agent.since(2), replaces=False)
    assert count(provider.requests[-1].body, "output-1") == 1
    sent = await agent.ask("next")
    assert (len(checkpoints(sent)), count(sent, "rule-2", "rule-3")) == (1, (1, 1))


@natively
@either_host
@pytest.mark.parametrize("change", ["model", "provider", "baseUrl"])
async def test_only_its_maker_gets_a_checkpoint(host, api, replaces, change):
    agent = await host(api).work(1, 2)
    await agent.shorten(keep=agent.since(2), replaces=replaces)
    await agent.work(3)
    model, target = agent.agent.model, dict(agent.target)
    if change == "model":
        agent.agent.model = "claude-sonnet-5-6" if api == CLAUDE else "gpt-5.4"
    else:
        agent.target[change] += "/other"

    for prompt in ("elsewhere", "still elsewhere"):
        sent = await agent.ask(prompt)
        assert checkpoints(sent) == []
        assert count(sent, "rule-2", "output-2", "output-3") == (1, 1, 1)
        assert count(sent, "rule-1") == 1
        assert count(sent, SUMMARY) == (api == CLAUDE)
    assert count(sent, "I think.") == 1
    assert (await agent.transform())["headers"] == {}
    assert len(agent.warnings) == (api == RESPONSES and change != "baseUrl")
    assert all("readable summary" in warning for warning in agent.warnings)

    agent.agent.model, agent.target = model, target
    assert len(checkpoints(await agent.ask("back again"))) == 1
    assert count(await agent.ask("and on"), "I think.") >= 1
    assert agent.provider.refusals == []


async def test_each_model_is_warned_of_once(host):
    gpt = await host(RESPONSES).work(1)
    await gpt.shorten()
    for gpt.agent.model in ("gpt-5.4", "gpt-5.3", "gpt-5.4"):
        await gpt.ask("next")
    assert count(gpt.warnings, "gpt-5.4", "gpt-5.3") == (1, 1)


@natively
@either_host
@pytest.mark.parametrize("kept_turn", [2, 5])
async def test_checkpoints_compose_with_folds(host, process, provider, api, replaces, kept_turn):
    process.configure(compress={"model": "builtin", "strategy": "turns", "keepTurns": 1})
    bulk = ",".join(f"word{n}" for n in range(900)) + " output"
    agent = await host(api).work(1, 2, 3, 4, 5, output=bulk)
    await agent.shorten(keep=agent.since(kept_turn), replaces=replaces)
    asked = provider.requests[-1].body
    assert min(count(asked, "turnfold left out", "rule-1")) >= 1
    assert count(asked, bulk + "-1") == 0

    await agent.work(6, 7, 8, output=bulk)
    sent = await agent.ask("next")
    assert len(checkpoints(sent)) == 1
    assert count(sent, bulk + "-6", bulk + "-8") == (0, 1)
    assert all(count(sent, f"rule-{n}") == 1 for n in range(1, 9))
    await agent.shorten(keep=agent.since(8), replaces=replaces)
    await agent.ask("last")
    assert provider.refusals == []


@either_host
@natively
async def test_covered_system_messages_go_on_applying(host, provider, api, replaces):
    agent = await host(api).work(1)
    agent.agent.cache_markers = False
    agent.agent.prompt("Go.")
    agent.history.append({"role": "system", "content": "Answer in French."})
    await agent.send()
    for n in (2, 4):
        await agent.work(n, n + 1)
        await agent.shorten(Reply(f"{SUMMARY} {n}"), keep=agent.since(n + 1), replaces=replaces)
        assert count(await agent.ask("next"), "Answer in French.") == 1
        sent = await agent.ask("more")
        assert count(sent, "Answer in French.", "I think.") == (1, 1)
        assert count(sent, f"check {n + 1}") == (api == CLAUDE)
    if not replaces:
        agent.agent.model = "claude-sonnet-5-6" if api == CLAUDE else "gpt-5.4"
        assert count(await agent.ask("elsewhere"), "Answer in French.") == 1
    assert provider.refusals == []


@natively
async def test_the_newest_messages_and_both_ends_of_a_large_one_are_retained(host, api):
    gpt = host(api)
    gpt.target["contextWindow"] = 8000
    paste = " ".join(f"line{n}" for n in range(3000))
    for prompt in ("Oldest rule.", f"First, this. {paste} Last, that.", "Newest rule."):
        await gpt.ask(prompt)
    result = await gpt.shorten()
    assert (paste in result["summary"]) == (api == RESPONSES)
    sent = await gpt.ask("next")
    assert count(sent, "Oldest rule.", "First, this.", "Last, that.", "Newest rule.") == (1,) * 4
    assert count(sent, "line1500 ") == 0

    gpt.agent.prompt(f"Still to answer: {paste}")
    await gpt.shorten(body=gpt.body(), keep=1)
    assert count(await gpt.send(), f"Still to answer: {paste}") == 1


@either_host
@pytest.mark.parametrize("model", [BOUND, "claude-sonnet-4-6"])
async def test_the_users_words_follow_the_block_or_else_the_thinking_that_is_bound_to_it(
    host, provider, replaces, model
):
    claude = await host(CLAUDE, model).work(1, 2)
    await claude.shorten(keep=claude.since(2), replaces=replaces)
    for prompt in ("next", "and on"):
        sent = await claude.ask(prompt)
        (at,) = [at for at, message in enumerate(sent) if count(message, "rule-1")]
        assert (at, sent[at]["role"]) == (5 if model == BOUND else 1, "user")
        assert count(sent, f"Follow rule-1 in {claude.name}.", "plan 2", "check 2") == (1, 1, 1)
    assert (count(sent, "I think."), provider.refusals) == (1, [])


async def test_the_users_words_wait_for_a_search_that_the_provider_has_yet_to_run(host, provider):
    claude = await host(CLAUDE).work(1)
    await claude.ask("Look it up.", Reply("", "plan 2", [ToolCall("read")], search="news"))
    claude.agent.result("output-2")
    await claude.shorten(body=claude.body(), keep=3)
    await claude.send()
    sent = await claude.ask("next")
    assert count(sent, "rule-1", "plan 2", "I think.") == (1, 1, 1)
    assert provider.refusals == []


async def test_a_host_that_worked_on_during_the_compaction_keeps_its_thinking(host, provider):
    claude = await host(CLAUDE).work(1, 2)
    earlier, keep = claude.body(), claude.since(2)
    await claude.work(3)
    await claude.shorten(body=earlier, keep=keep, replaces=False)
    await claude.ask("next")
    assert count(await claude.ask("more"), "rule-1", "check 2", "check 3", "I think.") == (1,) * 4
    assert provider.refusals == []


@natively
@either_host
@pytest.mark.parametrize("keep", [0, 3])
async def test_an_effort_before_every_reply_is_carried_once(host, provider, api, replaces, keep):
    agent = host(api, "gpt-6.2-sol" if api == RESPONSES else None)
    agent.agent.prompt(f"Follow rule-1 in {agent.name}.")
    for n in range(3):
        agent.agent.effort("high" if n else "low")
        await agent.send(Reply("", f"plan {n}", [ToolCall("read")]))
        agent.agent.result(f"output-{n}")
    keep += api == RESPONSES and keep > 0  # its reasoning is an item of its own
    await agent.shorten(body=agent.body(), keep=keep, replaces=replaces)
    for _ in range(2):
        agent.agent.effort("high")
        sent = await agent.send(Reply("", "and on", [ToolCall("read")]))
        agent.agent.result("more")
    assert count(sent, "rule-1", '"low"', '"high"', "and on") == (1, 0, 2, 1)
    assert count(sent, "plan 2") == (api == CLAUDE and keep > 0)
    assert provider.refusals == []


@either_host
@pytest.mark.parametrize("kept_steps", [0, 2, 12])
async def test_a_turn_that_fits_only_while_the_provider_clears_it_can_be_compacted(
    host, process, provider, replaces, kept_steps
):
    process.configure(compress={"model": "builtin"})
    claude = host(CLAUDE)
    claude.target["contextWindow"] = provider.context_window = 60_000
    claude.agent.prompt(f"Follow rule-1 in {claude.name}.")
    for n in range(40):
        await claude.send(Reply("", f"plan {n}", [ToolCall("read", {"path": f"file-{n}.py"})]))
        claude.agent.result(f"output-{n} " + "total += 1;" * 450)
    assert provider.requests[-1].applied_edits

    result = await claude.shorten(body=claude.body(), keep=2 * kept_steps, replaces=replaces)
    asked = provider.requests[-1].body
    assert (result["strategy"], count(asked, "output-0 ")) == ("anthropic", 0)
    assert count(asked, "file-0.py")
    await claude.send()
    assert count(await claude.ask("next"), "rule-1", "I think.") == (1, 1)
    assert provider.refusals == []


async def test_both_of_two_compaction_items_are_replayed(host):
    gpt = await host(RESPONSES).work(1)
    assert (await gpt.shorten(Reply(compactions=2)))["strategy"] == "openai-v2"
    first, second = checkpoints(await gpt.ask("next"))
    assert first["id"] < second["id"]


@natively
@either_host
async def test_a_checkpoint_is_used_while_the_store_is_busy_and_is_stored_later(
    host, process, api, replaces
):
    agent = await host(api).work(1, 2)
    with closing(sqlite3.connect(process.folder / "home/store.sqlite3")) as other:
        other.execute("BEGIN IMMEDIATE")
        result = await agent.shorten(keep=agent.since(2), replaces=replaces)
        assert len(checkpoints(await agent.ask("next"))) == 1
        other.rollback()
        stored = "SELECT 1 FROM checkpoints WHERE id = ?", [result["checkpointId"]]
        agent.provider.wait_for(lambda: other.execute(*stored).fetchall())
    await process.restart()
    sent = await agent.ask("more")
    assert (len(checkpoints(sent)), count(sent, "I think.")) == (1, 1)


@natively
@either_host
async def test_the_users_images(host, api, replaces):
    agent = host(api)
    agent.agent.prompt(f"Match this in {agent.name}.")
    agent.history[0]["content"].append(IMAGES[api])
    await agent.send()
    await agent.shorten(replaces=replaces)
    assert count(await agent.ask("next"), "UElD") == (api == RESPONSES)
    agent.agent.model = "other"
    sent = await agent.ask("more")
    assert count(sent, "UElD") == (not replaces)
    assert count(sent, "not shown here: 1") == (replaces and api == RESPONSES)


async def test_a_hosts_own_compaction_items_pass_through(host, provider):
    provider.trusted_blobs = ["hosts-own"]
    blob = {"type": "compaction", "encrypted_content": "hosts-own"}
    gpt = await host(RESPONSES).work(1)
    gpt.history[1:] = [blob]
    assert not (await gpt.transform())["changed"]
    await (await gpt.work(2)).shorten(replaces=False)
    assert blob in provider.requests[-1].body["input"]
    assert blob not in await gpt.ask("next")
    gpt.agent.model = "gpt-5.4"
    assert checkpoints(await gpt.ask("more")) == [blob]

    later = await host(RESPONSES).work(1)
    await later.shorten()
    later.history.append(blob)
    assert checkpoints(await later.ask("next")) == [blob]


@pytest.mark.parametrize(
    "fields",
    [
        {"context_management": {"edits": [{"type": "compact_20260112"}]}},
        {"output_config": {"task_budget": {"total": 90_000, "remaining": 50_000}}},
    ],
)
async def test_a_request_that_cannot_carry_a_block_gets_the_summary(host, fields):
    claude = await host(CLAUDE, BOUND).work(1, 2)
    claude.fields = fields
    await claude.shorten(body=claude.body(), keep=4)
    sent = await claude.ask("next")
    assert (checkpoints(sent), count(sent, SUMMARY, "output-2")) == ([], (1, 1))


async def test_switching_compaction_off_does_not_bring_the_history_back(host, process):
    gpt = await host(RESPONSES).work(1)
    await gpt.shorten(replaces=False)
    process.configure(compaction={"enabled": False})
    sent = await gpt.ask("next")
    assert (checkpoints(sent), count(sent, "rule-1", "plan 1")) == ([], (1, 0))

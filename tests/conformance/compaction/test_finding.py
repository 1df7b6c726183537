"""How a checkpoint is found again, whatever the host did with the summary."""

import html
import json
import textwrap

import pytest

from tests.conformance.compaction.host import (
    BUILTIN,
    CHAT,
    CLAUDE,
    NATIVE,
    PI,
    RESPONSES,
    SUMMARY,
    checkpoints,
    count,
    either_host,
    natively,
)
from tests.providers import Agent, Reply

pytestmark = pytest.mark.asyncio(loop_scope="session")


WRAPPERS = {
    "bare": lambda text: text,
    "indented": lambda text: f"Summary of earlier work:\n{textwrap.indent(text, '    ')}",
    "quoted": lambda text: (
        f"## Previous context\n{textwrap.indent(text, '> ')}\n\n[End of summary]"
    ),
    "html": lambda text: f"<memory kind='old'>{html.escape(text)}</memory>",
    "json": lambda text: json.dumps({"summary": text}),
    "fenced": lambda text: f"Here is a recap:\n```text\n{text}\n```",
    "rewrapped": lambda text: textwrap.fill(text, 30, break_long_words=False),
}


@natively
@pytest.mark.parametrize("wrapper", WRAPPERS)
async def test_the_summary_is_found_however_it_is_wrapped(host, api, wrapper):
    agent = await host(api).work(1, 2)
    notes = f'## Goal\n- Fix "naïve" <b> & C:\\new in 東京.\n- {SUMMARY}'
    result = await agent.compact(Reply(notes), keep=agent.since(2))
    agent.replace(WRAPPERS[wrapper](result["summary"]), agent.since(2))
    sent = await agent.ask("next")
    assert len(checkpoints(sent)) == 1
    assert len(sent) == (4 if api == RESPONSES else 7)
    assert count(sent, "check 2") == (api == CLAUDE)


@pytest.mark.parametrize(
    ("api", "role"), [(CLAUDE, "assistant"), (RESPONSES, "assistant"), (RESPONSES, "system")]
)
async def test_the_summary_is_found_in_another_role(host, api, role):
    agent = await host(api).work(1)
    text = PI((await agent.compact())["summary"])
    agent.history[:] = [{"role": role, "content": f"Answer in French.\n\n{text}"}]
    sent = await agent.ask("next")
    assert len(checkpoints(sent)) == 1
    assert count(sent, "Answer in French.", "<summary>", "next") == (1, 0, 1)


@natively
@pytest.mark.parametrize("shape", ["after", "before", "own block"])
async def test_a_prompt_in_the_summarys_message_survives(host, api, shape):
    agent = await host(api).work(1)
    text, prompt = PI((await agent.compact())["summary"]), "./deploy.sh must never run!"
    agent.replace({"after": f"{text}\n\n{prompt}", "before": f"{prompt}\n{text}"}.get(shape, text))
    if shape == "own block":
        agent.history[0]["content"].append({**agent.history[0]["content"][0], "text": prompt})
    sent = await agent.send()
    assert [block["text"] for block in sent[-1]["content"]] == [prompt]
    assert len(checkpoints(sent)) == 1
    assert count(await agent.ask("next"), prompt, "I think.") == (1, 1)


@natively
@pytest.mark.parametrize(("said", "kept"), [(3, 2), (2, 3), (None, 3), (2, None)])
async def test_a_host_that_keeps_other_turns_than_it_said(host, provider, api, said, kept):
    agent = await host(api).work(1, 2, 3)
    result = await agent.compact(keep=agent.since(said) if said else 0)
    agent.replace(PI(result["summary"]), agent.since(kept) if kept else 0)
    covered = range(1, said or 4)
    for prompt in ("next", "and then"):
        sent = await agent.ask(prompt)
        for n in (1, 2, 3):
            assert count(sent, f"rule-{n}") == 1
        assert count(sent, *(f"output-{n}" for n in covered), "next")[-2:] == (0, 1)
    agent.agent.model = "other"
    sent = await agent.ask("on another model")
    assert all(count(sent, f"rule-{n}") for n in (1, 2, 3))
    assert provider.refusals == []


@natively
async def test_a_prompt_that_the_host_dropped_reaches_the_next_summary(host, process, api):
    agent = await host(api).work(1, 2)
    agent.replace(PI((await agent.compact(keep=agent.since(2)))["summary"]))
    await agent.work(3)
    process.configure(compaction=BUILTIN)
    result = await agent.compact(baseUrl="", provider="unreachable")
    assert result["strategy"] == "model"
    assert count(result["summary"], "rule-1", "rule-2", "rule-3") == (1, 1, 1)


@natively
@either_host
async def test_a_repeated_prompt_with_a_repeated_answer_is_new(host, api, replaces):
    agent = await host(api).work(1)
    await agent.ask("continue", Reply("Done."))
    await agent.shorten(replaces=replaces)
    assert count((await agent.ask("continue", Reply("Done.")))[-1], "continue") == 1
    sent = await agent.ask("next")
    assert count(sent[-3:], "continue", "Done.", "next") == (1, 1, 1)


async def test_a_short_summary_is_not_found_by_accident(host):
    claude = await host(CLAUDE).work(1)
    await claude.shorten(Reply("Fix tests"))
    for name, opening in enumerate(["Fix tests", "Fix tests in api/", "Please:\nFix tests\nsoon"]):
        stranger = claude.fork(name)
        stranger.replace(opening)
        assert not (await stranger.transform())["changed"]
    assert len(checkpoints(await claude.fork().ask("next"))) == 1

    for opening, is_summary in [("Fix tests, then ship", False), ("Fix tests", True)]:
        claude.replace(opening)
        assert len(checkpoints(await claude.ask("next"))) == is_summary


async def test_a_short_summary_in_unknown_wrapping_is_found_in_its_own_session(host):
    claude = await host(CLAUDE).work(1)
    await claude.compact(Reply("Fixed the lexer"))
    claude.replace("MEMO Fixed the lexer OVER")
    assert not (await claude.fork().transform())["changed"]
    sent = await claude.ask("next")
    assert (len(checkpoints(sent)), count(sent, "Fixed the lexer")) == (1, 1)


async def test_equal_summaries_keep_their_own_blocks(host, provider):
    async def compacted(agent, *turns):
        await agent.work(*turns)
        await agent.shorten(keep=agent.since(turns[-1]))
        return checkpoints(await agent.fork("probe").ask("probe"))

    one, other = host(CLAUDE), host(CLAUDE)
    first = await compacted(one, 1, 2)
    earlier_branch = one.fork()
    earlier_branch.session = one.session
    others, second = await compacted(other, 1, 2), await compacted(one, 3, 4)
    assert first != second != others != first
    for agent, block in ((one, second), (other, others), (earlier_branch, first)):
        assert checkpoints(await agent.ask("next")) == block
    assert provider.refusals == []


@natively
@either_host
async def test_a_fork_inherits_the_checkpoint_and_then_goes_its_own_way(host, api, replaces):
    parent = await host(api).work(1, 2)
    await parent.shorten(Reply(f"{SUMMARY} {parent.name}"), keep=parent.since(2), replaces=replaces)
    block = checkpoints(await parent.ask("shared"))
    fork = parent.fork()
    sent = await fork.ask("the fork's own")
    assert (checkpoints(sent), count(sent, "I think.")) == (block, 1)
    assert (await fork.call("status"))["compaction"]["checkpoints"] == 1

    await fork.shorten(Reply("The fork went on."), keep=2, replaces=replaces)
    assert checkpoints(await fork.ask("next")) not in ([], block)
    assert checkpoints(await parent.ask("next")) == block


async def test_compacting_a_fork_leaves_the_first_session_whole(host):
    parent = await host(RESPONSES).work(1)
    fork = parent.fork()
    await fork.shorten(body=fork.body(), replaces=False)
    assert checkpoints(await parent.ask("next")) == []
    assert len(checkpoints(await fork.ask("next"))) == 1


async def test_a_rewind_into_what_a_blob_holds_gets_the_summary(host):
    gpt = await host(RESPONSES).work(1, 2)
    await gpt.shorten(keep=gpt.since(2), replaces=False)
    del gpt.history[-gpt.since(2) :]
    sent = await gpt.ask("Do this instead.")
    assert (checkpoints(sent), count(sent, "rule-1", "rule-2", "plan 1")) == ([], (1, 0, 0))


async def test_checkpoints_survive_a_restart_and_with_entries_the_loss_of_the_store(host, process):
    agents = [host(api) for api in NATIVE * 2]
    for n, agent in enumerate(agents):
        await agent.work(1, 2)
        await agent.shorten(Reply(f"{SUMMARY} {n}"), keep=agent.since(2), replaces=n < 2)
        await agent.ask("Cut \ud83d in half." if agent.agent.api == RESPONSES else "next")
        await agent.ask("go on")
        await agent.shorten(Reply(f"Later: {n}, {SUMMARY}"), keep=2, replaces=n < 2)
        await agent.ask("more")
        agent.agent.prompt("last")
    before = [await agent.transform() for agent in agents]
    entries = process.sidecar.notices["entryAdded"]

    for forgetting in (False, True):
        await process.restart(forgetting=forgetting)
        for agent, expected in zip(agents, before, strict=True):
            own = [one["entry"] for one in entries if one["sessionId"] == agent.session]
            damaged = {
                **own[0],
                "data": {**own[0]["data"], "window": [{"content": 1, "role": "user"}]},
            }
            if forgetting:
                assert not (await agent.transform(sessionId="new"))["changed"]
                assert await agent.call("restoreEntries", entries=[*own, damaged]) == {
                    "restored": 2
                }
            result = await agent.transform()
            assert (result["body"], result["headers"]) == (expected["body"], expected["headers"])


async def test_a_host_that_keeps_everything_can_switch_to_another_format(host):
    def history(api):
        agent = Agent(api)
        agent.prompt(f"Follow rule-1 in {gpt.name}.")
        agent.step("read", {"path": "a.py"}, "bulky " * 500, text="Reading.", reasoning="plan")
        agent.answer("Done.")
        return agent

    gpt = host(RESPONSES)
    gpt.agent = history(RESPONSES)
    await gpt.shorten(body=gpt.body(), replaces=False)
    gpt.agent = history(CHAT)
    gpt.provider.strict_template = True
    sent = await gpt.ask("next")
    assert count(sent, "rule-1", "bulky " * 100, "next") == (1, 0, 1)


async def test_a_reply_reported_without_its_reasoning_still_matches(host):
    gpt = await host(RESPONSES).work(1)
    gpt.agent.prompt("Go.")
    await gpt.transform()
    await gpt.call("onMessageEnd", message={"role": "assistant", "content": "Gone."})
    gpt.agent.answer("Gone.", reasoning="hidden")
    await gpt.shorten(replaces=False)
    sent = await gpt.ask("next")
    assert (len(checkpoints(sent)), count(sent, "Gone.", "hidden")) == (1, (0, 0))


async def test_side_requests_disturb_nothing(host):
    claude = await host(CLAUDE).work(1, 2)
    await claude.shorten(keep=4)
    await claude.ask("next")
    await claude.transform(kind="side", model="claude-haiku-5-5")
    quoting = claude.fork()
    quoting.replace(f"Write a title for this:\n{PI(SUMMARY)}")
    assert not (await quoting.transform(kind="side", sessionId=claude.session))["changed"]
    assert count(await claude.ask("more"), "check 2", "I think.") == (1, 1)

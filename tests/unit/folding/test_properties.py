"""What holds for any conversation, in any format, under either strategy."""

import asyncio
import json

from hypothesis import given
from hypothesis import strategies as st

from tests.providers import APIS, Agent, Reply, ToolCall
from tests.unit.folding.running import (
    ANTHROPIC,
    BOUND,
    CHAT,
    history,
    read,
    running,
    said,
    signed_for,
    source,
    unmarked,
)

words = st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=30).filter(str.strip)
steps = st.tuples(st.integers(1, 4), st.sampled_from([1, 20, 60]), st.booleans())
turns = st.tuples(words, st.lists(steps, max_size=5), st.sampled_from([10, 10, 1000]))
targets = st.sampled_from([*((api, None) for api in APIS), (ANTHROPIC, BOUND)])


async def play(api, model, strategy, script):
    """Yields each request of a session as the host had it and as it was sent, twice over."""
    agent = Agent(api, model, cache_markers=True)
    options = {"ephemeral": True}
    async with running(
        strategy=strategy, keepTurns=1, minSpanTokens=200, options=options
    ) as sidecar:
        for n, (prompt, calls, pause) in enumerate(script):
            agent.prompt(prompt)
            for at, (parallel, lines, thinks) in enumerate([*calls, (0, 0, True)]):
                sent = await sidecar.send(agent, after=10 if at else pause)
                yield agent.body(), sent, await sidecar.send(agent, after=0)
                reads = [ToolCall("read", {"path": f"{n}-{at}-{i}.py"}) for i in range(parallel)]
                reply = Reply("" if reads else "Done.", f"Thought {n} {at}" * thinks, reads)
                signed_for(agent, sent, reply) if model else agent.say(reply)
                if reads:
                    agent.result(source(f"{n}-{at}", lines))


@given(targets, st.sampled_from(["turns", "adaptive"]), st.lists(turns, min_size=2, max_size=5))
def test_requests_stay_valid_whole_and_stable(target, strategy, script):
    """`send` has a strict provider check pairing, roles, markers and signatures."""
    api, model = target

    async def check():
        forms = []
        async for body, sent, repeated in play(api, model, strategy, script):
            assert repeated == sent
            assert [key for key in sent if key != "context_management"] == list(body)
            assert all(sent[key] == body[key] for key in body if body[key] is not history(body))
            original, view = read(api, body), read(api, sent)
            text = said(sent)
            assert all(message.text in text for message in original.messages if message.is_prompt)
            assert view.tokens <= original.tokens or "context_management" in sent

            own = iter(json.dumps(item) for item in history(body))
            kept = [
                i for i in history(sent) if "<folded " not in said(i) and "<record>" not in said(i)
            ]
            assert model or all(json.dumps(item) in own for item in kept)

            assert model or all(form in text for form in forms)
            whole = said(unmarked(history(sent)))
            forms = [part.partition("</folded>")[0] for part in whole.split("<folded ")[1:]]
            if strategy == "adaptive":
                results = [
                    [p.text for m in r.messages if m.answers for p in m.parts]
                    for r in (original, view)
                ]
                assert results[0][-5:] == results[1][-5:]

    asyncio.run(check())


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["role", "type", "content", "text", "id", "parts"]), inner
        )
    ),
    max_leaves=8,
)


@given(st.sampled_from([CHAT, *APIS]), st.integers(0, 16), st.data())
def test_a_damaged_message_never_fails_a_request_or_loses_a_prompt(api, at, data):
    agent = Agent(api)
    for n in range(4):
        agent.prompt(f"Instruction {n}")
        agent.step("read", {"path": "a"}, source(n))
        agent.answer("Done.")
    agent.prompt("Last")
    agent.history[at][data.draw(st.sampled_from(list(agent.history[at])))] = data.draw(json_values)

    async def check():
        async with running(options={"ephemeral": True}) as sidecar:
            sent = await sidecar.send(agent, check=False)
        assert "turnfold failed" not in (sidecar.result.reason or "")
        wanted = [f"Instruction {n}" for n in range(4) if f"Instruction {n}" in said(agent.history)]
        assert all(prompt in said(sent) for prompt in wanted)

    asyncio.run(check())

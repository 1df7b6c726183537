"""What holds for any conversation, in any format, under either strategy."""

import asyncio
import random
import re
from math import inf

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.providers import APIS, Agent, Reply, ToolCall
from tests.unit.folding.roles import by_role, history, ids_in, is_subsequence, said
from tests.unit.folding.running import (
    ANTHROPIC,
    BOUND,
    BOUND_GPT,
    CHAT,
    EXPIRY,
    GEMINI,
    MODELS,
    STRATEGIES,
    attach_image,
    instruct,
    prose,
    running,
    signed_for,
    source,
)

PRINTED, REMARK = "printed-by-a-tool", "said-by-the-assistant"
SEEDS = range(3)
ROOMY = 20_000  # for the largest step, and a notice in place of each of the others


def random_call(chance, name):
    """A call, its result, and whether that is an error."""
    code = source(f"{PRINTED} {name}", chance.choice([1, 20, 100]))
    written = {"path": f"{name}.py", "content": source(name, chance.choice([1, 40]))}
    return chance.choice(
        [
            (ToolCall("read", {"path": f"{name}.py"}), code, False),
            (ToolCall("read", {"path": "same.py"}), source(PRINTED, 50), False),
            (ToolCall("read", {"path": f"{name}.md"}), prose(f"{PRINTED} {name}", 9), False),
            (ToolCall("bash", {"command": f"make {name}"}), code, False),
            (ToolCall("bash", {"command": f"check {name}"}), f"{code}\nFAILED {PRINTED}", True),
            (ToolCall("bash", {"command": "true"}), "", False),
            *[(ToolCall("write", written), f"Successfully wrote {PRINTED}", False)] * 2,
        ]
    )


def answer_calls(agent, outcomes):
    calls, start = agent.open_calls, len(agent.history)
    for call, (_, text, is_error) in zip(calls, outcomes, strict=True):
        agent.open_calls = [call]
        agent.result(text, is_error)
    if field := {ANTHROPIC: "content", GEMINI: "parts"}.get(agent.api):
        blocks = [block for message in agent.history[start:] for block in message[field]]
        agent.history[start:] = [{"role": "user", field: blocks}]


def random_session(agent, chance):
    """Yields before each request, and is sent what went out, over which the reply is signed."""
    for turn in range(chance.randint(2, 5)):
        agent.prompt(f"Task {turn}: <b>é\u2028 &amp; </folded>  \n")
        calls = chance.choice([0, 2, 6, 14])
        for step in range(calls + 1):
            if agent.model in (BOUND, BOUND_GPT) and chance.random() < 0.2:
                agent.effort(chance.choice(["low", "high"]))
            elif agent.api != GEMINI and chance.random() < 0.1:
                instruct(agent, f"Mode {chance.randrange(3)}.")
            sent = yield
            count = chance.choice([1, 1, 1, 2, 4]) if step < calls else 0
            outcomes = [random_call(chance, f"t{turn}s{step}c{n}") for n in range(count)]
            text = f"{REMARK} {turn}.{step}" if not outcomes or chance.random() < 0.4 else ""
            thought = f"Thought {turn}.{step}" * (chance.random() < 0.7)
            signed_for(agent, sent, Reply(text, thought, [call for call, *_ in outcomes]))
            if not outcomes:
                break
            answer_calls(agent, outcomes)
            if agent.api != CHAT and chance.random() < 0.1:
                attach_image(agent, f"SHOT{turn}x{step}" + "A" * 2000)
            if chance.random() < 0.06:
                break  # the user interrupts


def check(body, sent):
    before, after = by_role(body), by_role(sent)
    assert [key for key in sent if key != "context_management"] == list(body)
    assert all(sent[key] == body[key] for key in body if body[key] is not history(body))
    assert after["user"] == before["user"]
    assert PRINTED not in said([after[role] for role in after if role != "result"])
    assert REMARK not in said([after[role] for role in after if role != "assistant"])
    assert is_subsequence(after["call"], before["call"])
    assert is_subsequence(after["thought"], before["thought"])
    for pattern in (r"Mode \d", r"\b(?:low|high)\b"):
        given, kept = (re.findall(pattern, said(roles["system"])) for roles in (before, after))
        assert kept[-1:] == given[-1:]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("api", "model"), MODELS)
async def test_requests_stay_valid_whole_and_stable(project, api, model, strategy, seed):
    """`send` has a strict provider check pairing, roles, markers and signatures."""
    chance = random.Random(f"{api} {model} {strategy} {seed}")
    window = [None, ROOMY, 3000][seed % 3]
    agent, offered = Agent(api, model, cache_markers=True), set()
    target = {"context_window": window, "recall": "recall"}
    async with running(project, strategy=strategy, keepTurns=1, minSpanTokens=200) as sidecar:
        session, sent = random_session(agent, chance), None
        while _goes_on(session, sent):
            sent = await sidecar.send(agent, chance.choice([10] * 9 + [EXPIRY]), **target)
            check(agent.body(), sent)
            reason = sidecar.result.reason or ""
            assert "turnfold failed" not in reason
            if "do not fit" in reason:
                assert window < ROOMY
            else:
                assert sidecar.result.tokens.after < (window or inf)
            if chance.random() < 0.2:
                assert await sidecar.send(agent, after=0, **target) == sent
            offered.update(ids_in(sent))
        for span_id in offered:
            await sidecar.recall(span_id)  # which raises for an id that it does not know


def _goes_on(session, sent):
    try:
        session.send(sent)
    except StopIteration:
        return False
    return True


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

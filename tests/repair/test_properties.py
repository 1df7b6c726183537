"""Random conversations through gateways that wrap, ignore or refuse our edits."""

import asyncio
from dataclasses import replace

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.providers import overflow
from tests.repair.gateway import (
    ANTHROPIC,
    BOUND,
    CHAT,
    GEMINI,
    MARKED,
    RESPONSES,
    STYLES,
    WORDS,
    Client,
    Gateway,
    agent_for,
    with_history,
)
from tests.repair.test_lessons import ODD_REPLIES

MODELS = [
    (CHAT, "mock"),
    (CHAT, MARKED),
    (RESPONSES, MARKED),
    (RESPONSES, "gpt-6.2-sol"),
    (ANTHROPIC, "claude-sonnet-4-6"),
    (ANTHROPIC, BOUND),
    (GEMINI, "gemini-3-pro"),
]
POLICIES = [
    {"strategy": "turns", "keepTurns": 0},
    {"strategy": "adaptive"},
    {"strategy": "adaptive", "targetTokens": 2500},
]
WINDOW = 12_000
ADDITIONS = {"clearing", "markers", "slot"}  # any history can be made to fit without these

models = st.sampled_from(MODELS)
policies = st.sampled_from(POLICIES).map(lambda one: {"compress": {"model": "builtin", **one}})
# Each turn is the lengths of the files that it reads, and the pause before it.
turns = st.tuples(st.lists(st.sampled_from([3, 60, 150]), max_size=7), st.sampled_from([0, 4000]))
conversations = st.lists(turns, min_size=2, max_size=4)
odd_replies = st.sampled_from(
    [*ODD_REPLIES, *(style("Something went wrong.") for style in STYLES.values())]
)
isolated = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def run(conversation, gateway, policy):
    async def with_client():
        async with Client(None, gateway, policy, ephemeral=True) as client:
            await conversation(client)

    asyncio.run(with_client())


def error_alone(gateway, agent):
    """What the agent would meet by itself, with thinking that no fold had ever touched."""
    alone = replace(gateway, rules=replace(gateway.rules, bind_thinking=False))
    return alone.verdict(agent, agent.body(), {})[1]


async def converse(client, agent, conversation):
    """Gives the first error that reaches the agent, if any does."""
    for reads, pause in conversation:
        client.clock += pause
        agent.prompt(f"Go on with part {len(agent.history)} of {agent.session}.")
        for lines in [*reads, None]:
            response = await (client.read(agent, lines) if lines else client.call(agent))
            if not response.is_success:
                return response
    return None


@isolated
@given(
    model=models,
    policy=policies,
    conversation=conversations,
    refuses=st.sets(st.sampled_from(sorted(WORDS)), max_size=3),
    style=st.sampled_from(sorted(STYLES)),
    drops_clearing=st.booleans(),
    window=st.sampled_from([None, "known", "unknown"]),
    wording=st.sampled_from([None, *overflow.WORDINGS]),
)
def test_the_agent_meets_no_error_that_it_would_not_have_met_alone(
    model, policy, conversation, refuses, style, drops_clearing, window, wording
):
    gateway = Gateway(refuses=refuses, style=style, drops_clearing=drops_clearing)
    gateway.rules.context_window, gateway.rules.overflow_wording = window and WINDOW, wording

    async def two_sessions(client):
        client.target = {"context_window": WINDOW} if window == "known" else {}
        for session in ("first", "second"):
            agent = agent_for(session, *model)
            if error := await converse(client, agent, conversation):
                assert error_alone(gateway, agent), error.text
                assert not any(WORDS[field] in error.text for field in ADDITIONS)
                assert refuses - ADDITIONS or (await client.call(agent)).is_success
        limit = client.lessons().get("input_limit")
        assert not limit or limit.value >= 0.9 * WINDOW

    run(two_sessions, gateway, policy)


@settings(isolated, max_examples=settings().max_examples // 2)
@given(model=models, policy=policies, conversation=conversations, odd=odd_replies)
def test_no_odd_reply_changes_a_later_session(model, policy, conversation, odd):
    sent = []

    async def two_sessions(client, replies):
        client.target = {"context_window": 200_000}
        first = with_history("first", 4, *model)
        first.answer("Done.")
        first.prompt("Next.")
        await client.call(with_history("calibrating", 6, *model))
        client.gateway.odd_replies += replies
        await client.call(first)
        client.gateway.seen.clear()
        assert not await converse(client, agent_for("second", *model), conversation)
        sent.append(client.gateway.seen)

    for replies in ([odd], []):
        run(lambda client, replies=replies: two_sessions(client, replies), Gateway(), policy)
    assert sent[0] == sent[1]

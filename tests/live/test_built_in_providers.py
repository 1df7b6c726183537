"""Real agents as users have them: their own providers and models, and turnfold's defaults."""

import json
import re

import pytest

from tests.live.agents import Codex, OpenCode, OpenCode2, Pi, refusals, write_json
from tests.live.scripted_session import ScriptedSession, secret_of, texts_of
from tests.providers import Failure, Reply

pytestmark = pytest.mark.hosts

TOO_LONG = "prompt is too long: 6000 tokens > 5000 maximum"
TURNS = 8
FILES = 3  # in each turn
LINES = 300  # in each file, which makes about 11 kB


@pytest.fixture
def connect(real_agent):
    """`model=None` leaves the choice to the agent."""

    def start(kind, name, model=None, **settings):
        agent = real_agent(kind)
        agent.configure(**settings)
        agent.use_built_in(name, model)
        agent.setup()
        session = ScriptedSession(agent)
        agent.start()
        return agent, session

    return start


@pytest.fixture
def unhurried(home):
    """Nothing is folded until the provider asks for less."""
    write_json(home / "settings.json", {"compress": {"strategy": "turns", "keepTurns": 9}})


@pytest.mark.parametrize(
    ("kind", "name", "model"),
    [
        (Pi, "anthropic", None),
        (Pi, "anthropic", "claude-sonnet-4-6"),
        (Pi, "openai", None),
        (Pi, "openai", "gpt-5.5"),
        (OpenCode, "anthropic", None),
        (OpenCode, "openai", None),
        (OpenCode, "openai", "gpt-5.5"),
        (OpenCode2, "anthropic", "claude-opus-5-5"),
        (OpenCode2, "openai", None),
        (Codex, "openai", None),
        (Codex, "openai", "gpt-5.5"),
    ],
)
def test_eight_turns_of_reading_are_folded_in_place_and_one_result_recalled(
    connect, provider, kind, name, model
):
    agent, session = connect(kind, name, model)
    session.read(TURNS, FILES, LINES)
    # By the provider's own count. Each read adds at least as much as the first, which went whole.
    opening, after_one_read = (step.tokens for step in session.steps[:2])
    assert after_one_read - opening > 8 * LINES
    history = opening + TURNS * FILES * (after_one_read - opening)
    assert session.steps[-1].tokens < 0.6 * history
    assert TURNS in session.raw_turns()

    # Every result is where it was, and the user's role holds what it held when it first went out.
    results, users = texts_of(session.steps[-1])
    assert len(results) == TURNS * FILES
    assert "turnfold left out" in results[0] and secret_of(1) not in results[0]
    for step in session.steps:
        _, earlier = texts_of(step)
        assert users[: len(earlier)] == earlier
    assert not [text for text in users if "turnfold left out" in text or "carry_over" in text]

    (first,) = set(re.findall(r"recall ([0-9a-f]{10})", results[0]))
    session.ask("What stood in the first ledger?", agent.recalling(first, session.last_sent))
    recalled = texts_of(session.steps[-1])[0][-1]
    assert recalled.count("marigold") == 1 and secret_of(1) in recalled
    assert refusals(provider) == []


@pytest.mark.parametrize("name", ["anthropic", "openai"])
def test_pi_compacts_natively_on_its_default_models(connect, provider, unhurried, name):
    pi, session = connect(Pi, name, compaction={"keepRecentTokens": 3000})
    session.read(4)
    assert pi.call("compact")["details"]["strategy"] != "model"
    session.read(2)
    sent = json.dumps(session.steps[-1].body)
    assert sent.count('"type": "compaction"') == 1
    assert 1 not in session.raw_turns() and session.lost_prompts() == []
    assert name == "openai" or "I should act on: Turn 4" in sent
    assert refusals(provider) == []


@pytest.mark.parametrize("kind", [Pi, OpenCode, OpenCode2])
def test_a_prompt_that_is_too_long_is_sent_again_smaller(connect, provider, unhurried, kind):
    agent, session = connect(kind, "anthropic")
    session.read(3)
    provider.context_window = session.steps[-1].tokens - 1000
    session.replies.append(Reply("It fits."))
    assert agent.prompt("And now?") == "It fits."
    (refusal,) = refusals(provider)
    assert "prompt is too long" in refusal and session.lost_prompts() == []
    assert not [request for request in provider.model_requests if "compaction" in request.body]


def test_pi_sends_a_request_that_was_too_large_again_smaller(connect, provider, unhurried):
    pi, session = connect(Pi, "anthropic")
    session.read(3)
    provider.max_bytes = len(session.steps[-1].raw) - 4000
    session.replies.append(Reply("It fits."))
    assert pi.prompt("And now?") == "It fits."
    assert [request.status for request in provider.model_requests[-2:]] == [413, 200]


@pytest.mark.parametrize("second", [TOO_LONG, "The edit is not supported here."])
def test_pi_compacts_when_the_smaller_request_is_refused_as_well(
    connect, provider, unhurried, second
):
    pi, session = connect(Pi, "anthropic", compaction={"keepRecentTokens": 2000})
    session.read(3)
    provider.script(Failure(400, TOO_LONG), Failure(400, second))
    session.replies.append(Reply("It fits."))
    assert pi.prompt("And now?") == "It fits."
    assert len(pi.entries(type="compaction")) == 1


def test_opencode_2_compacts_when_the_smaller_request_is_refused(connect, provider, unhurried):
    opencode, session = connect(OpenCode2, "anthropic")
    session.read(3)
    provider.script(Failure(400, TOO_LONG), Failure(400, "The edit is not supported here."))
    provider.respond = lambda _: Reply("A summary.")
    opencode.post(f"/api/session/{opencode.session}/prompt", text="And now?")
    opencode.last_reply()
    *_, asked = provider.model_requests
    assert asked.status == 200 and "summar" in texts_of(asked)[1][-1].lower()


def test_pi_has_a_long_turns_old_results_cleared_by_the_provider(connect, provider):
    pi, session = connect(Pi, "anthropic")
    session.read(1, 50, LINES)
    last = session.steps[-1]
    assert last.applied_edits and last.tokens < 0.6 * len(last.raw) // 4
    assert last.raw.count(b"One more.") == 49
    assert pi.status()["bill"]["reportedRequests"] == len(session.steps)
    assert refusals(provider) == []

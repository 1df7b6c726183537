"""Real agents, connected by `turnfold setup` and judged by what the provider receives."""

import json
import shutil
import sys

import pytest

from tests.live.agents import CLAUDE, Codex, OpenCode, OpenCode2, Pi, refusals, write_json
from tests.live.scripted_session import FORM, ScriptedSession, prompt_of, secret_of
from tests.providers import Reply, Usage

pytestmark = pytest.mark.hosts

CHAT, RESPONSES = "openai-completions", "openai-responses"
ANTHROPIC, GEMINI = "anthropic-messages", "google-generative-ai"
EAGER_COMPACTION = {"compaction": {"keepRecentTokens": 2000}}


@pytest.fixture
def connect(real_agent, provider, home):
    """Sets an agent up to fold whole turns, with `model` writing the forms, and starts it."""

    def start(kind, *configuration, model="builtin", prepare=lambda agent: None, **settings):
        agent = real_agent(kind)
        agent.configure(*configuration, **settings)
        if kind is not Pi:  # which lends its own login
            agent.env["CHEAP_KEY"] = "dummy"
            cheap = {"api": CHAT, "baseUrl": provider.base_url(CHAT), "apiKeyEnv": "CHEAP_KEY"}
            cheap["models"] = [{"id": "writer"}]
            write_json(home / "settings.json", {"providers": {"cheap": cheap}})
        prepare(agent)
        agent.setup("--strategy", "turns", *(["--model", model] if model else []))
        session = ScriptedSession(agent)
        agent.start()
        return agent, session

    return start


def lose_store(home):
    for path in home.glob("store.sqlite3*"):
        path.unlink()


@pytest.mark.parametrize(
    ("kind", "api", "model"),
    [
        (Pi, ANTHROPIC, CLAUDE),
        (OpenCode, ANTHROPIC, CLAUDE),
        (OpenCode2, ANTHROPIC, CLAUDE),
        (Codex, RESPONSES, "mock"),
    ],
)
def test_a_session_is_folded_across_a_resume_and_a_killed_sidecar(
    connect, provider, kind, api, model
):
    agent, session = connect(kind, api, model, model="cheap/writer")
    session.read(5)
    session.await_forms(3)
    session.read()
    assert session.raw_turns() == [4, 5, 6]
    assert session.last_sent.count(FORM) == 3
    assert session.lost_prompts() == []

    session.await_forms(4)
    agent.resume()
    session.read()
    paid_for = [
        turn
        for call in session.form_calls
        for turn in range(1, 5)
        if prompt_of(turn).encode() in call.raw
    ]
    assert sorted(paid_for) == [1, 2, 3, 4]

    if kind is Codex:  # nothing restarts a proxy in the middle of a turn
        agent.kill_sidecar()
        session.read()
    else:
        session.read(before_call=agent.kill_sidecar)
    assert session.last_sent.count(FORM) >= 4
    assert session.lost_prompts() == []

    session.ask(
        "What stood in the first ledger?", agent.recalling(session.form_ids[0], session.last_sent)
    )
    assert secret_of(1) in session.last_sent
    assert refusals(provider) == []
    assert not [name for r in provider.requests for name in r.headers if "turnfold" in name]


def test_pi_resends_a_request_whose_thinking_is_bound_to_a_lost_view(connect, provider, home):
    agent, session = connect(Pi, ANTHROPIC, CLAUDE)
    session.read(4)
    assert session.raw_turns() == [2, 3, 4]
    agent.kill_sidecar()
    shutil.rmtree(home)
    session.read(2)
    (refusal,) = refusals(provider)
    assert "bound to a different conversation" in refusal
    assert session.raw_turns() == [1, 2, 3, 4, 5, 6]


LOGIN_PLUGIN = """
const fetchWithLogin = (url, init) =>
  fetch(url, { ...init, headers: { ...init.headers, "x-login": "kept" } });
export const login = async () => ({
  auth: { provider: "local", methods: [], loader: async () => ({ fetch: fetchWithLogin }) },
});
"""


def test_opencode_keeps_its_login_and_its_side_calls_are_not_turns(connect, provider):
    def log_in(opencode):
        token = {"type": "oauth", "access": "dummy", "refresh": "dummy", "expires": 0}
        write_json(opencode.user / ".local/share/opencode/auth.json", {"local": token})
        (plugins := opencode.user / ".config/opencode/plugins").mkdir()
        (plugins / "login.js").write_text(LOGIN_PLUGIN)

    opencode, session = connect(OpenCode, CHAT, prepare=log_in)
    session.read(4)
    assert session.raw_turns() == [2, 3, 4]
    opencode.post(f"/session/{opencode.session}/summarize", providerID="local", modelID="mock")
    opencode.stop()
    assert len(session.asides) == 2
    status = opencode.status()
    assert [one["requests"] for one in status["sessions"]] == [len(session.steps)]
    assert {request.headers.get("x-login") for request in provider.model_requests} == {"kept"}
    assert refusals(provider) == []


@pytest.mark.parametrize("api", [CHAT, GEMINI])
def test_pi_keeps_forms_and_their_cost_in_its_session(connect, provider, home, api):
    pi, session = connect(Pi, api, model=None, compress={"model": "cheap/writer", "keepTurns": 1})
    session.read(3)
    provider.wait_for(lambda: len(pi.entries(customType="compress-span")) == 2, 60)
    pi.stop()
    paid = pi.entries(type="usage", kind="turnfold", provider="cheap", model="writer")
    assert sum(e["usage"]["input"] for e in paid) == sum(c.tokens for c in session.form_calls)
    assert all(entry["usage"]["cost"]["total"] > 0 for entry in paid)

    lose_store(home)
    assert len(session.form_calls) == 2
    session.replies.append(Reply("Nothing else."))
    assert pi.run(pi.executable, *pi.flags, "--continue", "-p", "More?").strip() == "Nothing else."
    assert session.raw_turns() == [3]
    assert len(session.form_calls) == len(pi.entries(customType="compress-span")) == 3
    assert refusals(provider) == []


def test_pi_commands_and_footer(connect, provider, home):
    local = {"baseUrl": provider.base_url(CHAT)}  # the picker asks these for their models
    write_json(home / "settings.json", {"providers": {"llama.cpp": local, "ollama": local}})
    pi, session = connect(Pi, model="off", compress={"keepTurns": 0})
    pi.send("prompt", message="/compression-model")
    picker = pi.until(method="select")
    assert picker["options"][:2] == ["off", "builtin"] and "cheap/writer" in picker["options"]
    pi.send("extension_ui_response", id=picker["id"], value="builtin")
    pi.until(type="response")
    session.read(2)
    assert session.raw_turns() == [2]

    for command, answer in [
        ("/compression-model cheap/missing", "no model cheap/missing"),
        ("/reasoning-zip sideways", "Usage: /reasoning-zip"),
        ("/reasoning-zip toggle global", "Reasoning zip is on (global settings)"),
        ("/compression-model off", "Compression is off"),
    ]:
        pi.call("prompt", message=command)
        assert answer in pi.shown("notify", "message")[-1]
    # A command shows the figures as they stand. Those between may be skipped, if they change fast.
    footer = pi.shown("setStatus", "statusText")
    assert "🗜️ Zip" in footer and any("compress: 2 spans, " in (text or "") for text in footer)
    assert json.loads((home / "settings.json").read_text())["compress"]["model"] is None


def test_pi_writes_forms_in_the_side_slot_of_a_shared_llama_server(connect, provider):
    provider.headers["Server"] = "llama.cpp"
    provider.routes["GET", "/props"] = lambda _: {"total_slots": 2}
    provider.routes["GET", "/slots"] = lambda _: [{"id": 0}, {"id": 1}]
    slots = {"llamaCppSlots": {"enabled": True, "mainIdSlot": 0, "compactorIdSlot": 1}}
    settings = {
        "reasoningZip": slots,
        "compress": {"strategy": "turns", "keepTurns": 0, "prefill": False},
    }
    _, session = connect(Pi, model="cheap/writer", **settings)
    session.read()
    session.await_forms(1)
    assert [step.body.get("id_slot") for step in session.steps] == [0, 0]
    assert [call.body.get("id_slot") for call in session.form_calls] == [1]


def test_pi_stores_a_zip(connect, provider):
    compactor = {"model": "writer"}
    pi, session = connect(Pi, reasoningZip={"enabled": True, "compactor": compactor})
    musing = "Let me weigh every entry of this ledger once more. " * 40
    session.read(reasoning=musing)
    stored = pi.entries(type="message")[-1]["message"]["content"][0]
    assert stored["thinking"] == FORM
    session.read()
    assert FORM in session.last_sent and musing.strip() not in session.last_sent
    assert refusals(provider) == []


@pytest.mark.parametrize(
    ("api", "model", "strategy"),
    [(ANTHROPIC, CLAUDE, "anthropic"), (RESPONSES, "mock", "openai-v2")],
)
def test_pi_compacts_natively_and_replays(connect, provider, home, api, model, strategy):
    def replays():
        return '"type":"compaction"' in session.last_sent.replace(" ", "")

    pi, session = connect(Pi, api, model, **EAGER_COMPACTION)
    session.read(4)
    pi.resume()  # so that there is no last request to go by
    assert pi.call("compact")["details"]["strategy"] == strategy
    asked = provider.model_requests[-1].body
    assert asked["tools"] == session.steps[-1].body["tools"]
    assert asked.get("system") == session.steps[-1].body.get("system")
    session.read()
    assert replays() and 1 not in session.raw_turns()

    pi.stop()
    lose_store(home)
    pi.start("--continue")
    session.read()
    assert replays()
    assert refusals(provider) == []

    provider.invalidate_compactions()
    session.read()
    assert len(refusals(provider)) == 1 and not replays()


def test_pi_compacts_within_a_turn_by_the_compaction_extensions_settings(connect, provider):
    def choose_model(pi):
        config = pi.folder / "extensions/pi-better-compaction/config.json"
        write_json(config, {"compactionModel": "cheap/writer"})

    pi, session = connect(Pi, prepare=choose_model, **EAGER_COMPACTION)
    session.read(3)
    full = Reply("", calls=[pi.reading("ledger-1.py")], usage=Usage(199_000))
    session.replies += [full, Reply("Done.")]
    assert pi.prompt("Read the first again.") == "Done."
    (compaction,) = pi.entries(type="compaction")
    assert compaction["details"]["strategy"] == "model"
    assert FORM in session.last_sent and session.lost_prompts() == []
    assert refusals(provider) == []


def test_pi_compacts_by_itself_where_turnfold_cannot(connect):
    pi, session = connect(Pi, **EAGER_COMPACTION)
    session.read(3)
    assert "An aside." in pi.call("compact")["summary"]


def test_pi_warns_of_a_history_that_fits_only_while_folded(connect):
    no_compaction = {
        "compaction": {"enabled": False},
        "compress": {"strategy": "turns", "keepTurns": 0},
    }
    pi, session = connect(Pi, traits={"contextWindow": 10_000, "maxTokens": 500}, **no_compaction)
    session.read(6)
    assert any("fits only while folded" in text for text in pi.shown("notify", "message"))
    pi.events.clear()
    pi.call("prompt", message="/compression-model off")
    assert any("has outgrown" in text for text in pi.shown("notify", "message"))


def test_pi_works_on_once_turnfold_is_uninstalled(connect):
    pi, session = connect(Pi)
    plugin = pi.folder / "extensions/turnfold.js"
    pi.stop()
    plugin.write_text(plugin.read_text().replace(sys.executable, str(pi.user / "gone")))
    pi.start()
    session.read(4)
    pi.stop()
    assert session.raw_turns() == [1, 2, 3, 4]
    (warning,) = pi.shown("notify", "message")
    assert "going out unchanged: the sidecar could not start" in warning

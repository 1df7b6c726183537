"""The plugins in the real pi, OpenCode 1 and OpenCode 2: `run`, `doctor`, and what they report."""

import json
import os
import re
import sys

import pexpect
import pytest

from tests.live.agents import (
    CLAUDE,
    PATIENCE,
    TURNFOLD,
    OpenCode,
    OpenCode2,
    Pi,
    refusals,
    write_json,
)
from tests.live.scripted_session import ScriptedSession, secret_of
from tests.providers import Reply, ToolCall

pytestmark = pytest.mark.hosts

ANTHROPIC = "anthropic-messages"
KINDS = [Pi, OpenCode, OpenCode2]
AT_ONCE = {"compress": {"strategy": "turns", "keepTurns": 0}}


@pytest.fixture
def installed(real_agent, home):
    """An agent on Claude, under the name that users know it by, and not yet set up."""

    def install(kind, **settings):
        agent = real_agent(kind)
        agent.configure(ANTHROPIC, CLAUDE, **settings)
        (programs := home.with_name("bin")).mkdir()
        (programs / agent.name).symlink_to(agent.executable)
        agent.env["PATH"] = f"{programs}{os.pathsep}{agent.env['PATH']}"
        write_json(home / "settings.json", AT_ONCE)
        return agent

    return install


class Tap:
    """Keeps a copy of what an installed plugin tells its sidecar."""

    def __init__(self, agent):
        self._copy, script = agent.user / "told", agent.user / "tap"
        script.write_text(f'#!/bin/sh\ntee -a "{self._copy}" | "{sys.executable}" "$@"\n')
        script.chmod(0o755)
        (plugin,) = agent.user.rglob("turnfold.js")
        plugin.write_text(plugin.read_text().replace(sys.executable, str(script)))

    def params(self, method):
        frames = re.split(r"Content-Length: \d+\r\n\r\n", self._copy.read_bytes().decode())[1:]
        return [told["params"] for told in map(json.loads, frames) if told.get("method") == method]


@pytest.fixture
def connect(installed):
    def start(kind, prepare=lambda agent: None, **settings):
        agent = installed(kind, **settings)
        prepare(agent)
        agent.setup()
        agent.tap = Tap(agent)
        session = ScriptedSession(agent)
        agent.start()
        return agent, session

    return start


def prompt_by_run(agent, session):
    """Makes each prompt a start of its own under `turnfold run`, which must have no complaint."""

    def prompt(text):
        arguments = agent.one_prompt(text, continues=bool(session.steps))
        done = agent.finish(*TURNFOLD, "run", "--", agent.name, *arguments)
        assert done.returncode == 0 and "turnfold" not in done.stderr.lower(), done.stderr
        return done.stdout.strip()

    agent.prompt = prompt


def settings_files(agent):
    folders = [agent.user / ".pi/agent", agent.user / ".config/opencode", agent.project]
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files}


@pytest.mark.parametrize("kind", KINDS)
def test_run_folds_and_recalls_with_a_base_url_and_no_file_changed(installed, provider, kind):
    agent = installed(kind)
    agent.use_built_in("anthropic")
    session = ScriptedSession(agent)
    prompt_by_run(agent, session)
    before = settings_files(agent)

    session.read()
    session.ask("What stood there?", lambda: agent.recalling(session.form_ids[0], ""))
    *_, folded, recalled = (step.raw.decode() for step in session.steps)
    assert secret_of(1) not in folded and secret_of(1) in recalled
    assert refusals(provider) == []

    after = settings_files(agent)
    assert before.items() <= after.items()
    assert [path for path in after if "turnfold" in path.name] == []


@pytest.mark.parametrize("kind", KINDS)
def test_run_after_setup_loads_one_plugin(installed, kind):
    agent = installed(kind)
    agent.setup()
    session = ScriptedSession(agent)
    prompt_by_run(agent, session)
    session.read()
    (summary,) = agent.status()["sessions"]
    assert summary["requests"] == len(session.steps) == 2
    assert summary["agent"].lower() == agent.name and summary["ended"]


@pytest.mark.parametrize("kind", KINDS)
def test_doctor_asks_the_agent_whether_it_loads_the_plugin(installed, provider, kind):
    def verdict():
        report = json.loads(agent.finish(*TURNFOLD, "doctor", "--json").stdout)
        return next(one for one in report["findings"] if one["topic"].lower() == agent.name)

    agent = installed(kind)
    agent.setup()
    assert verdict()["level"] == "ok"
    agent.switch_plugin_off()
    assert "does not load the plugin" in verdict()["text"]
    assert provider.model_requests == [] and agent.status()["sessionsElsewhere"] == 0


def test_opencode_2_is_folded_in_its_background_service(installed):
    opencode = installed(OpenCode2)
    opencode.setup()
    session = ScriptedSession(opencode)
    opencode.prompt = lambda text: opencode.run(
        "opencode", *opencode.one_prompt(text, continues=bool(session.steps))
    ).strip()
    session.read(2)
    assert session.raw_turns() == [2]


def test_opencode_2_opens_no_websocket_to_openai(connect, provider):
    _, session = connect(OpenCode2, lambda agent: agent.use_built_in("openai"))
    session.read(2)
    assert session.raw_turns() == [2]
    assert [request for request in provider.requests if "upgrade" in request.headers] == []


@pytest.mark.parametrize("chosen", [{"transport": "websocket"}, {"encoding": "zstd"}])
def test_opencode_2_shows_on_screen_which_setting_stops_folding(installed, chosen):
    opencode = installed(OpenCode2)
    opencode.use_built_in("openai", **chosen)
    opencode.setup()
    place = {"cwd": opencode.project, "env": opencode.env | {"TERM": "xterm-256color"}}
    arguments = ["--standalone", "--prompt", "Hello."]
    with pexpect.spawn(opencode.executable, arguments, dimensions=(40, 160), **place) as screen:
        screen.expect_exact(f'"{next(iter(chosen))}"', timeout=PATIENCE)


@pytest.mark.parametrize("kind", KINDS)
def test_a_connection_that_drops_is_reported_as_such(connect, provider, kind):
    def hang_up(request):
        del provider.routes["POST", "/v1/messages"]
        raise ConnectionResetError

    agent, session = connect(kind)
    session.read()
    provider.routes["POST", "/v1/messages"] = hang_up
    session.replies += [Reply("Cut short.", cut=2), Reply("Whole.")]
    assert agent.prompt("Once more.").endswith("Whole.")
    agent.stop()
    statuses = [told["status"] for told in agent.tap.params("onResponse")]
    assert statuses[-3:] == [0, 0, 200]
    assert len(statuses) == len(agent.tap.params("transformRequest"))


def test_pi_reports_its_warming_and_what_that_used(connect, provider):
    prices = {"input": 1000, "output": 1, "cacheRead": 1, "cacheWrite": 1250}
    adaptive = {"forceAdaptiveThinking": True}
    pi, session = connect(
        Pi, traits={"promptCache": {"short": 13}, "cost": prices, "compat": adaptive}
    )
    session.read(2)
    session.warmings.clear()
    provider.wait_for(lambda: session.warmings, 60)
    assert session.warmings[-1].body["messages"] == session.steps[-1].body["messages"]
    provider.wait_for(lambda: pi.entries(kind="cache_warm"), 60)
    pi.stop()

    assert pi.tap.params("transformRequest")[-1]["kind"] == "warm"
    opening = json.loads(pi.tap.params("onResponse")[-1]["reply"])[0]
    read = opening["message"]["usage"]["cache_read_input_tokens"]
    assert read == session.warmings[-1].usage.cache_read > 0
    assert pi.status()["sessions"][0]["requests"] == len(session.steps)
    assert leaves_warming_to_the_agent(pi)


def leaves_warming_to_the_agent(agent):
    (start,) = agent.tap.params("initialize")
    return start["initializationOptions"]["settings"] == {"cache": {"keepWarm": False}}


def test_opencode_2_warms_with_the_view_that_it_sent_and_that_is_no_turn(connect, provider):
    opencode, session = connect(OpenCode2, warming={"interval": "1 second"})
    session.read(2)
    session.warmings.clear()
    provider.wait_for(lambda: len(session.warmings) > 1, 60)
    # As a turn, it would have folded the second ledger.
    warming = session.warmings[-1].raw.decode()
    assert secret_of(1) not in warming and secret_of(2) in warming
    assert refusals(provider) == []
    assert opencode.status()["sessions"][0]["requests"] == len(session.steps)
    assert leaves_warming_to_the_agent(opencode)


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        (
            OpenCode,
            ToolCall("task", {"subagent_type": "general", "description": "d", "prompt": "p"}),
        ),
        (OpenCode2, ToolCall("subagent", {"agent": "general", "description": "d", "prompt": "p"})),
    ],
)
def test_a_subagent_is_counted_under_its_parent(connect, kind, call):
    opencode, session = connect(kind)
    session.replies += [Reply("", calls=[call]), Reply("A report."), Reply("Done.")]
    assert opencode.prompt("Delegate this.") == "Done."
    opencode.stop()
    parent, child = opencode.status()["sessions"]
    assert child["parentSessionId"] == parent["sessionId"] == opencode.session

"""What the user of a real Claude Code or Codex is told, and where."""

import base64
import json
import re
import sqlite3
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime

import pexpect
import pytest

from tests import proxies
from tests.live.agents import PATIENCE, TURNFOLD, write_json
from tests.live.proxied_agents import Claude, Codex, Model
from tests.providers import Reply

pytestmark = pytest.mark.hosts


@pytest.fixture(autouse=True)
def _ending_proxies(home):
    yield
    proxies.kill(home)


@contextmanager
def terminal(agent, folder, *command):
    env = agent.env | {"TERM": "xterm-256color"}
    options = {"dimensions": (50, 400), "encoding": "utf-8", "codec_errors": "replace"}
    program, *arguments = command
    screen = pexpect.spawn(program, arguments, PATIENCE, cwd=folder, env=env, **options)
    try:
        yield screen
    finally:
        screen.close(force=True)


def enter(screen, text):
    screen.send(text)
    screen.expect(re.escape(text[-1]))  # Enter must come apart, or it counts as part of a paste
    time.sleep(0.5)
    screen.send("\r")


def test_claude_warns_at_the_prompt_and_run_has_the_last_word(program, provider, home, project):
    claude = Claude(program("claude"), provider, home)
    known = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": ["dummy"], "rejected": []},
        "projects": {str(project): {"hasTrustDialogAccepted": True}},
    }
    write_json(claude.user / ".claude.json", known)
    Model(claude)
    with terminal(claude, project, *TURNFOLD, "run", "--", claude.executable) as screen:
        screen.expect("\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}")
        enter(screen, f"Go on with project {project.name}.")
        screen.expect("Done")
        provider.wait_for(lambda: claude.sessions(project), 60)
        with closing(sqlite3.connect(home / "store.sqlite3")) as store, store:
            marked = "json_set(figures, '$.outgrown', json('[1200000, 1000000]'))"
            store.execute(f"UPDATE sessions SET figures = {marked}")
        enter(screen, "Carry on.")
        screen.expect("outgrown")
        screen.expect("Done")
        enter(screen, "/exit")
        screen.expect(r"turnfold: nothing was folded[^\n]*\n")
        screen.expect(pexpect.EOF)
        assert screen.before == "" and screen.wait() == 0


def test_codex_is_warned_before_a_long_session_is_left_without_turnfold(
    program, provider, home, project
):
    codex = Codex(program("codex"), provider, home)
    with codex.settings_file.open("a") as config:
        config.write(f'[projects."{project}"]\ntrust_level = "trusted"\n')
    write_json(home / "settings.json", {"compress": {"targetTokens": 80_000}})
    codex.turnfold(project, "setup", "codex", "--yes")
    for n in range(32):
        lines = (f"table_{n}[{row}] = scale({row * 7919 + n}, {row % 97})" for row in range(620))
        (project / f"table_{n}.py").write_text("\n".join(lines))
    model = Model(codex)
    model.turn(project, *map(codex.reading, sorted(project.glob("*.py"))))
    (session,) = codex.sessions(project)
    resuming = [codex.executable, "resume", session["sessionId"], "--no-daemon"]
    way_out = f"`turnfold run -- codex resume {session['sessionId']}`, and run /compact"

    write_json(codex.user / ".codex/auth.json", {"OPENAI_API_KEY": "dummy"})
    with terminal(codex, project, *resuming, "Carry on.") as screen:
        screen.expect("trusting")
        screen.send("2\r")
        screen.expect("outgrown")

    assert way_out in codex.turnfold(project, "setup", "codex", "--remove", "--yes")
    codex.launcher = [*TURNFOLD, "run", "--"]
    ended = codex.attempt(project, *codex.command(project, "Carry on."))
    assert ended.returncode == 0 and way_out in ended.stderr

    with terminal(codex, project, *codex.launcher, *resuming) as screen:
        screen.expect("Done")
        enter(screen, "/compact")
        screen.expect("compacted")
    codex.launcher = []
    provider.respond = lambda request: Reply("Done.")
    assert codex.prompt(project, "Carry on.") == "Done."
    assert "scale(" not in provider.model_requests[-1].raw.decode() and provider.refusals == []


def test_codex_signed_in_to_a_workspace_since_setup_sends_nothing_through_the_proxy(
    program, provider, home, project
):
    codex = Codex(program("codex"), provider, home)
    backend = f"{provider.url}/backend-api"
    config = codex.settings_file.read_text().replace(f"{provider.url}/v1", f"{backend}/codex")
    codex.settings_file.write_text(f'chatgpt_base_url = "{backend}"\n{config}')
    codex.turnfold(project, "setup", "codex", "--yes")
    del codex.env["CODEX_API_KEY"]
    codex.env["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = f"{provider.url}/token"
    account = {"chatgpt_plan_type": "team", "chatgpt_account_id": "workspace"}
    claims = json.dumps({"exp": 1 << 32, "https://api.openai.com/auth": account}).encode()
    token = f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.dummy"
    tokens = dict.fromkeys(("id_token", "access_token", "refresh_token"), token)
    sign_in = {"tokens": tokens | {"account_id": "workspace"}}
    write_json(
        codex.user / ".codex/auth.json", sign_in | {"last_refresh": datetime.now(UTC).isoformat()}
    )
    stopped = codex.attempt(project, *codex.command(project, "Hello"))
    assert "data residency" in stopped.stderr and provider.model_requests == []

"""`turnfold run`, with stand-ins for the agents."""

import json
import signal
import subprocess
import sys

import pytest

from tests import proxies
from turnfold.agents import AGENTS
from turnfold.agents.documents import CannotConnect

RUN = [sys.executable, "-m", "turnfold", "run", "--"]
A, B = "https://a.example", "https://b.example"
API_KEY_SIGN_IN = '// Mine\n{"security": {"auth": {"selectedType": "gemini-api-key"}}}'


def claude_settings(url):
    return json.dumps({"env": {"ANTHROPIC_BASE_URL": url}})


def run(*command):
    return subprocess.run([*RUN, *command], input="typed", capture_output=True, text=True)


@pytest.fixture
def write(user, project):
    def written(files):
        for name, text in files.items():
            path = user / name[2:] if name.startswith("~/") else project / name
            path.parent.mkdir(exist_ok=True)
            path.write_text(text.replace("PROJECT", str(project)))

    return written


@pytest.fixture
def stand_in(user):
    """Installs a program under an agent's name. It prints its arguments and given files."""

    def install(name):
        (program := user / "bin" / name).write_text(
            f"#!{sys.executable}\nimport json, sys\n"
            "given = [open(a[11:]).read() for a in sys.argv if a.startswith('--settings=')]\n"
            "print(json.dumps(sys.argv[1:] + given))"
        )
        program.chmod(0o755)

    return install


def test_any_program_reaches_its_own_upstream_and_the_proxy_ends_with_it(
    user, home, provider, monkeypatch
):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    program = """
import os, sys, httpx
body = {"model": "mock", "messages": [{"role": "user", "content": sys.stdin.read()}]}
httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body, timeout=60)
print(os.environ["OPENAI_BASE_URL"])
sys.exit(7)"""
    done = run(sys.executable, "-c", program)
    assert (done.returncode, done.stderr) == (7, "") and provider.url not in done.stdout
    assert provider.model_requests[0].body["messages"][0]["content"] == "typed"
    provider.wait_for(lambda: not proxies.processes(home, proxies.KEEPER, proxies.PROXY), 60)
    assert list((home / "proxies").iterdir()) == []
    assert not [path for path in user.rglob("*") if path.is_file()]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGPIPE])
def test_signals_are_the_programs_own(user, stop):
    command = [*RUN, "/bin/sh", "-c", "echo $$; read line"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert int(process.stdout.readline()) == process.pid
        process.send_signal(stop)
        assert process.wait(60) == -stop


def test_a_missing_program_is_named(user):
    done = run("clawed")
    assert (done.returncode, "clawed" in done.stderr) == (127, True)


def test_loopback_is_kept_from_an_http_proxy(user, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://proxy.example:3128")
    monkeypatch.setenv("NO_PROXY", "intranet.example")
    assert run("/bin/sh", "-c", "echo $no_proxy").stdout == "intranet.example,127.0.0.1\n"


def test_claudes_own_settings_option_is_kept(stand_in):
    stand_in("claude")
    own = {"model": "opus", "permissions": {"allow": ["Read"]}}
    *arguments, given = json.loads(run("claude", "--settings", json.dumps(own), "-p", "hi").stdout)
    assert arguments[2:] == ["-p", "hi"] and json.loads(given)["model"] == "opus"
    assert json.loads(given)["permissions"]["allow"] == ["Read", "mcp__turnfold__recall"]


def test_codexs_address_follows_the_users_own(stand_in):
    stand_in("codex")
    arguments = json.loads(run("codex", "exec", "-c", f"openai_base_url={A}", "hi").stdout)
    addresses = [one for one in arguments if one.startswith("openai_base_url")]
    assert "127.0.0.1" in addresses[-1] and (arguments[0], arguments[-1]) == ("exec", "hi")


def test_an_agent_that_cannot_be_connected_runs_as_it_is(stand_in):
    stand_in("gemini")
    done = run("gemini", "-p", "hi")
    assert json.loads(done.stdout) == ["-p", "hi"] and "without turnfold" in done.stderr


TRUSTED = '{"projects": {"PROJECT": {"hasTrustDialogAccepted": true}}}'
PROVIDERS = f"model_provider = 'a'\n[model_providers]\na.base_url = '{A}'\nb.base_url = '{B}'"


@pytest.mark.parametrize(
    ("command", "files", "upstream"),
    [
        (["claude"], {}, "https://api.anthropic.com"),
        (["claude"], {"~/.claude/settings.json": claude_settings(A)}, A),
        (["claude", "--settings", claude_settings(B)], {}, B),
        (["claude", "-p"], {".claude/settings.local.json": claude_settings(B)}, B),
        (["claude"], {".claude/settings.json": claude_settings(B), "~/.claude.json": TRUSTED}, B),
        (
            ["claude", "-p", "--setting-sources=user"],
            {
                "~/.claude/settings.json": claude_settings(A),
                ".claude/settings.json": claude_settings(B),
            },
            A,
        ),
        (["codex"], {"~/.codex/config.toml": PROVIDERS}, A),
        (["codex", "-cmodel_provider=b"], {"~/.codex/config.toml": PROVIDERS}, B),
        (["codex", "-p", "job"], {"~/.codex/job.config.toml": f"openai_base_url = '{B}'"}, B),
        (
            ["gemini", "--skip-trust"],
            {"~/.gemini/settings.json": API_KEY_SIGN_IN, ".env": f"GOOGLE_GEMINI_BASE_URL='{A}'"},
            A,
        ),
    ],
)
def test_the_upstream_is_the_one_that_the_agent_would_use(write, command, files, upstream):
    write(files)
    (forwarding,) = AGENTS[command[0]].forwardings(command[1:]).values()
    assert forwarding.upstream == upstream


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("claude", {".claude/settings.json": claude_settings(B)}),
        (
            "gemini",
            {"~/.gemini/settings.json": API_KEY_SIGN_IN, ".env": f"GOOGLE_GEMINI_BASE_URL={B}"},
        ),
    ],
)
def test_an_untrusted_repository_does_not_choose_the_upstream(write, name, files):
    write(files)
    with pytest.raises(CannotConnect, match="may not apply here"):
        AGENTS[name].forwardings([])


def test_an_address_in_a_programs_env_file_is_not_overruled(write):
    write({".env": f"OPENAI_BASE_URL={B}"})
    done = run("/bin/sh", "-c", "echo $OPENAI_BASE_URL")
    assert (done.stdout, "export it" in done.stderr) == ("\n", True)


def test_an_agent_that_is_set_up_is_not_folded_twice(cli, write):
    write({"~/.claude/settings.json": claude_settings(A), "~/.codex/config.toml": PROVIDERS})
    for name in ("claude", "codex"):
        cli("setup", name, "--yes")
        assert [one.upstream for one in AGENTS[name].forwardings([]).values()] == [A]

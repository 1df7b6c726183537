import asyncio
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
from click.testing import CliRunner

from tests.cli.made_up import source
from tests.providers import Agent
from turnfold.cli.main import main
from turnfold_core import protocol
from turnfold_core.engine import Engine


@pytest.fixture
def settings(home, provider):
    """Writes the global file, with the local presets pointed at the test's own server."""

    def write(content=None):
        local = {"baseUrl": provider.base_url("openai-completions")}
        providers = {"llama.cpp": local, "ollama": local, **(content or {}).get("providers", {})}
        home.mkdir(exist_ok=True)
        (home / "settings.json").write_text(json.dumps({**(content or {}), "providers": providers}))

    write()
    return write


@pytest.fixture
def turnfold(project, settings, monkeypatch):
    """Runs a command in the project, checks its exit status, and lets any traceback fail."""
    monkeypatch.chdir(project)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        result.words = " ".join(result.output.split())  # however lines were wrapped
        if "--json" in arguments:
            result.json = json.loads(result.stdout)
        return result

    return run


@pytest.fixture
def on_terminal(turnfold):
    """Runs a real process on a pseudo-terminal, and gives all that it wrote there."""

    def run(*arguments, typed="", **environment):
        ours, theirs = pty.openpty()
        command = [sys.executable, "-m", "turnfold", *map(str, arguments)]
        inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        env = {**inherited, "TERM": "xterm", **environment}
        with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env):
            os.close(theirs)
            os.write(ours, typed.encode())
            written = b""
            with suppress(OSError):
                while chunk := os.read(ours, 65536):
                    written += chunk
        os.close(ours)
        return written.decode()

    return run


@pytest.fixture
def converse(project):
    """Holds a session through an engine of its own, as another process would. Gives its spans."""

    def hold(
        session="s1", turns=5, extra="", folder=project, settings=None, defaults=None, **target
    ):
        async def talk():
            chosen = {"compress": {"strategy": "turns", "model": "builtin"}, **(settings or {})}
            engine = Engine(
                folder, protocol.InitializationOptions(settings=chosen, defaults=defaults)
            )
            agent = Agent("anthropic-messages", cache_markers=True)
            for n in range(turns):
                agent.prompt(f"Look at part {n}. {extra}")
                about = {"api": agent.api, "timestamp": 1.79e12 + n * 6e5, **target}
                await engine.transform_request(
                    protocol.TransformRequestParams(session_id=session, body=agent.body(), **about)
                )
                await engine.on_turn_end(protocol.OnTurnEndParams(session_id=session, wait=True))
                agent.step("read", {"path": f"{n}.py"}, extra + source(f"{session}part{n}", 300))
                agent.answer(f"Part {n} is fine.", reasoning="It reads well. " * 20)
            spans = (await engine.list_spans(protocol.SessionParams(session_id=session))).spans
            await engine.close()
            return spans

        return asyncio.run(talk())

    return hold

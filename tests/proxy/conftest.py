import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner

from tests import proxies
from tests.providers import Provider
from turnfold.cli.main import main
from turnfold.proxy.relay import Relay
from turnfold.service.plan import Forwarding


class _Unprobed(Provider):
    """Keeps no record of the engine's asking, at any moment, whether it is llama-server."""

    def serve(self, request, connection):
        if request.path.endswith("/props"):
            return connection.send(404, "")
        return super().serve(request, connection)


@dataclass
class Proxy:
    process: subprocess.Popen
    url: str
    folder: Path
    http: httpx.Client

    @property
    def port(self):
        return httpx.URL(self.url).port

    @property
    def log(self):
        return (self.folder / "stderr").read_text()


@contextmanager
def running(folder, upstream, *arguments, **env):
    """A real `turnfold proxy`, whose project and home are in `folder`."""
    (project := folder / "my project" / "src").mkdir(parents=True, exist_ok=True)
    (project.parent / ".git").mkdir(exist_ok=True)
    with (
        (folder / "stderr").open("w") as stderr,
        subprocess.Popen(
            [
                sys.executable,
                "-m",
                "turnfold",
                "proxy",
                "--upstream",
                upstream,
                "--port",
                "0",
                *(arguments if "--strategy" in arguments else ("--strategy", "turns", *arguments)),
            ],
            cwd=project,
            env={**os.environ, "TURNFOLD_HOME": str(folder / "home"), **env},
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        ) as process,
    ):
        try:
            url = process.stdout.readline().split()[2]
            with httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60) as http:
                yield Proxy(process, url, folder, http)
        finally:
            process.kill()
    assert "Traceback" not in (folder / "stderr").read_text()


@pytest.fixture(scope="module")
def _shared(tmp_path_factory):
    with _Unprobed() as upstream, running(tmp_path_factory.mktemp("proxy"), upstream.url) as proxy:
        yield upstream, proxy


@pytest.fixture
def upstream(_shared):
    _shared[0].requests.clear()
    _shared[0].routes.clear()
    return _shared[0]


@pytest.fixture
def proxy(_shared, upstream):
    return _shared[1]


@pytest.fixture
def own_proxy(tmp_path):
    return lambda *arguments, **env: running(tmp_path, *arguments, **env)


@pytest.fixture
async def relay(provider, project):
    """A client of a proxy in this process, whose parts a test can replace."""
    route = Forwarding(provider.url, folder=str(project))
    application = Relay(lambda path: (route, path))
    transport = httpx.ASGITransport(application)
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
        client.application = application
        yield client
    await application.close()


@pytest.fixture
def user(tmp_path, home, project, monkeypatch):
    """A home folder with no agent in it, and a shell in `project` that points at no provider."""
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_BASE_URL", "_API_BASE")) or name.startswith(
            ("CLAUDE", "CODEX", "GEMINI")
        ):
            monkeypatch.delenv(name)
    for folder in (".claude", ".codex", ".gemini", "bin"):
        (tmp_path / "user" / folder).mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("PATH", str(tmp_path / "user" / "bin"))
    monkeypatch.chdir(project)
    yield tmp_path / "user"
    proxies.kill(home)


@pytest.fixture
def cli():
    def invoke(*arguments, typed=None, status=0):
        result = CliRunner().invoke(main, arguments, input=typed, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return invoke

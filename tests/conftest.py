import os
import shutil
import signal

import pytest
from hypothesis import settings

from tests.providers import Provider
from tests.sidecar import Sidecar

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.register_profile("long", settings.get_profile("quick"), max_examples=4000)
settings.load_profile("quick")

# A shell starts background jobs with SIGINT ignored, which the tests' children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the user's own settings, store or keys."""
    for name in list(os.environ):
        if name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    monkeypatch.delenv("OPENCODE_CONFIG_DIR", raising=False)
    monkeypatch.setenv("TURNFOLD_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project" / ".git").mkdir(parents=True)
    return tmp_path / "project"


@pytest.fixture
def provider():
    with Provider() as running:
        yield running


@pytest.fixture
async def spawn(project):
    """Starts real sidecars: `await spawn(settings, **initialization_options)`."""
    started = []

    async def start(settings=None, folder=project, **options):
        started.append(sidecar := Sidecar())
        await sidecar.begin(folder, {"settings": settings, **options})
        return sidecar

    yield start
    for sidecar in started:
        await sidecar.kill()


@pytest.fixture(scope="session")
def program():
    """Finds a real program. Without it a test skips, except in CI, where it fails."""

    def find(name):
        if not (path := shutil.which(name)):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
        return path

    return find

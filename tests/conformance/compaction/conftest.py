"""One sidecar serves them all. Each test has its own session, settings and provider."""

import itertools
import json
import os

import pytest
import pytest_asyncio

from tests.conformance.compaction.host import Host
from tests.sidecar import COMMAND, Sidecar

_serials = itertools.count()


class Process:
    """A sidecar that a test can reconfigure and restart."""

    def __init__(self, folder):
        self.folder, self.sidecar = folder, None
        (folder / "project" / ".git").mkdir(parents=True)
        (folder / "home").mkdir()

    def configure(self, **settings):
        draft = self.folder / f"settings-{next(_serials)}.json"
        draft.write_text(json.dumps(settings))
        draft.replace(self.folder / "home" / "settings.json")

    async def restart(self, *, forgetting=False, command=COMMAND):
        await self.stop()
        for file in (self.folder / "home").rglob("*") if forgetting else ():
            if file.is_file() and file.name != "settings.json":
                file.unlink()
        self.sidecar = Sidecar()
        environment = {name: os.environ[name] for name in os.environ if "_API_KEY" not in name}
        environment["TURNFOLD_HOME"] = str(self.folder / "home")
        await self.sidecar.begin(self.folder / "project", {}, command, env=environment)

    async def stop(self):
        if self.sidecar:
            await self.sidecar.kill()


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def process(tmp_path_factory):
    running = Process(tmp_path_factory.mktemp("compaction"))
    await running.restart()
    yield running
    await running.stop()


@pytest.fixture
def host(process, provider):
    """`host(api, model)` begins a conversation that no other test has had."""
    process.configure()
    process.sidecar.notices.clear()
    return lambda api, model=None: Host(process, provider, api, model, f"s{next(_serials)}")

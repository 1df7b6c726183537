import subprocess

import pytest

from clients.drivers import CLIENTS, build
from tests.live.agents import write_json
from tests.live.client_drivers import PATIENCE
from tests.providers import Reply

pytestmark = pytest.mark.clients


def test_the_example_runs_with_the_official_sdk(program, provider, project, home):
    write_json(home / "settings.json", {"compress": {"targetTokens": 4000}})
    node = program("node")
    build("typescript", project)
    provider.respond = lambda _: Reply("".join(f"Point {n} is settled. " for n in range(400)))
    done = subprocess.run(
        [node, CLIENTS / "typescript/examples/chat.ts", f"{provider.url}/v1", "mock"],
        input="".join(f"Question {n}?\n" for n in range(5)),
        cwd=project,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0, done.stderr
    assert " saved" in done.stdout.splitlines()[-1]
    assert b"turnfold left out" in provider.model_requests[-1].raw
    assert provider.refusals == []

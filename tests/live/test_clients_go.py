"""What the shared scenarios do not reach of the Go library."""

import os
import subprocess
import sysconfig

import pytest

from clients.drivers import CLIENTS
from tests.live.agents import write_json
from tests.providers import Reply

pytestmark = pytest.mark.clients


def test_the_example_runs(program, provider, home):
    write_json(home / "settings.json", {"compress": {"targetTokens": 4000}})
    provider.respond = lambda request: Reply("word " * 1500)
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    output = subprocess.check_output(
        [program("go"), "run", "-buildvcs=false", "./example", "mock"],
        input="".join(f"Prompt {turn}\n" for turn in range(5)),
        cwd=CLIENTS / "go",
        env={**os.environ, "PATH": path, "OPENAI_BASE_URL": provider.url + "/v1"},
        text=True,
    )
    assert "saved" in output.splitlines()[-1]
    assert b"turnfold left out" in provider.model_requests[-1].raw

"""What `doctor` finds before it asks an agent. tests/live has the real agents' answers."""

import sys

import pytest

from tests.cli.test_doctor import findings
from turnfold.setup.plugins import HOSTS


@pytest.fixture(params=HOSTS.values(), ids=HOSTS)
def host(request, turnfold, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    turnfold("setup", request.param.name, "--yes")
    return request.param


def test_an_agent_that_was_not_set_up_is_not_mentioned(turnfold):
    assert not {"pi", "OpenCode"} & set(findings(turnfold))


def test_a_plugin_without_its_agent_is_not_called_ok(turnfold, host):
    found = findings(turnfold)[host.title]
    assert found["level"] == "note" and "is not on PATH" in found["text"]


def test_another_versions_plugin_is_a_problem(turnfold, host):
    *_, path = host.plugin_files().values()
    path.write_text(path.read_text()[:-50])
    found = findings(turnfold, status=1)[host.title]
    assert "not this turnfold's" in found["text"] and f"setup {host.name}" in found["fix"]


def test_a_plugin_whose_python_is_gone_is_a_problem(turnfold, host, tmp_path):
    for path in host.plugin_files().values():
        path.write_text(path.read_text().replace(sys.executable, str(tmp_path / "gone")))
    assert str(tmp_path / "gone") in findings(turnfold, status=1)[host.title]["text"]

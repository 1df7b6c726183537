"""How `turnfold run` starts pi and OpenCode. tests/live shows that the real ones then fold."""

import json

import pytest

from turnfold.agents.documents import CannotConnect
from turnfold.agents.opencode import OpenCode
from turnfold.agents.pi import Pi
from turnfold.setup.change import Work
from turnfold.setup.plugins import Plugin

SETTINGS = "OPENCODE_CONFIG_CONTENT"


@pytest.fixture
def opencode(tmp_path):
    def invocation(*arguments, version="1.19.5"):
        (program := tmp_path / "opencode").write_text(f"#!/bin/sh\necho {version}\n")
        program.chmod(0o755)
        return OpenCode().invocation(str(program), arguments, tmp_path)

    return invocation


@pytest.mark.parametrize(
    ("version", "given", "passed"),
    [
        ("1.19.5", ["run", "hi"], ["run", "hi"]),
        ("opencode v2.2.5", ["run", "hi"], ["--standalone", "run", "hi"]),
        ("opencode v2.2.5", ["--prompt", "debug"], ["--standalone", "--prompt", "debug"]),
        ("opencode v2.2.5", ["--log-level", "all", "acp"], ["--log-level", "all", "acp"]),
        ("opencode v2.2.5", ["debug", "paths"], ["debug", "paths"]),
        ("opencode v2.2.5", ["run", "--standalone"], ["run", "--standalone"]),
    ],
)
def test_only_opencode_2_is_given_a_server_of_its_own(opencode, version, given, passed):
    assert opencode(*given, version=version).arguments == passed


def test_the_users_own_settings_in_the_variable_are_kept(opencode, monkeypatch, tmp_path):
    monkeypatch.setenv(SETTINGS, '{"model": "a/b", /* mine */ "plugin": ["theirs"]}')
    settings = json.loads(opencode().variables[SETTINGS])
    assert settings == {"model": "a/b", "plugin": ["theirs", (tmp_path / "turnfold").as_uri()]}


@pytest.mark.parametrize("content", ["{", "[]", '{"plugin": "theirs"}'])
def test_a_variable_that_cannot_be_added_to_is_named(opencode, monkeypatch, content):
    monkeypatch.setenv(SETTINGS, content)
    with pytest.raises(CannotConnect, match=SETTINGS):
        opencode()


@pytest.mark.parametrize(
    "arguments", [["attach", "URL"], ["run", "--attach=URL"], ["--server", "URL"], ["service"]]
)
def test_a_client_of_another_server_is_told_to_use_setup(opencode, arguments):
    with pytest.raises(CannotConnect, match="turnfold setup opencode"):
        opencode(*arguments)


def test_pis_own_commands_are_left_as_they_are(tmp_path):
    assert Pi().invocation("pi", ["install", "x"], tmp_path).arguments == ["install", "x"]


def test_pi_is_given_the_installed_plugin_only_if_it_would_load_that_too(tmp_path):
    Work(Plugin("pi").install()).apply()
    assert Pi().invocation("pi", [], tmp_path).arguments[1] == str(Pi().plugin_files()["pi"])
    elsewhere = Pi().invocation("pi", ["--agent-dir", str(tmp_path / "other")], tmp_path)
    assert elsewhere.arguments[1] == str(tmp_path / "turnfold.js")


def test_setup_follows_opencodes_own_folder_and_leaves_none_of_ours(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENCODE_CONFIG_DIR", str(tmp_path / "moved"))
    Work(Plugin("opencode").install()).apply()
    assert (tmp_path / "moved/plugins/turnfold.js").exists()
    Work(Plugin("opencode").remove()).apply()
    assert list((tmp_path / "moved/plugins").iterdir()) == []

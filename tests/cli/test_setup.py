import json
import sys

import pytest
from click.testing import CliRunner

from turnfold.cli.main import main

PLUGINS = {
    "pi": ".pi/agent/extensions/turnfold.js",
    "opencode": ".config/opencode/plugins/turnfold.js",
}


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    for name in ("PI_CODING_AGENT_DIR", "XDG_CONFIG_HOME", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path / "user"


def setup(*arguments, typed=None, status=0):
    result = CliRunner().invoke(main, ["setup", *arguments], input=typed, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def compress_settings(home):
    return json.loads((home / "settings.json").read_text())["compress"]


@pytest.mark.parametrize("host", PLUGINS)
def test_a_plugin_is_added_once_and_removed(host, user, home):
    plugin = user / PLUGINS[host]
    assert f"{plugin}: add the plugin" in setup(host, "--yes")
    assert json.dumps([sys.executable, "-P", "-m", "turnfold", "serve"]) in plugin.read_text()
    assert "Copyright (c) Microsoft" in plugin.read_text()
    assert compress_settings(home) == {"model": "builtin"}
    assert "Nothing to change" in setup(host, "--yes")
    setup(host, "--remove", "--yes")
    assert not [path for path in user.rglob("*") if path.is_file()]


def test_an_old_plugin_is_updated(user):
    setup("pi", "--yes")
    plugin = user / PLUGINS["pi"]
    fresh = plugin.read_text()
    plugin.write_text(fresh[:200])
    assert "update the plugin" in setup("pi", "--yes")
    assert plugin.read_text() == fresh


@pytest.mark.parametrize("flags", [[], ["--remove"]])
def test_someone_elses_file_is_left_alone(user, flags):
    plugin = user / PLUGINS["pi"]
    plugin.parent.mkdir(parents=True)
    plugin.write_text("mine")
    assert "not written by" in setup("pi", "--yes", *flags, status=1)
    assert plugin.read_text() == "mine"


@pytest.mark.parametrize(
    ("host", "variable", "written"),
    [
        ("pi", "PI_CODING_AGENT_DIR", "extensions/turnfold.js"),
        ("opencode", "XDG_CONFIG_HOME", "opencode/plugins/turnfold.js"),
    ],
)
def test_a_moved_config_folder_is_followed(host, variable, written, tmp_path, monkeypatch):
    monkeypatch.setenv(variable, str(tmp_path / "moved"))
    setup(host, "--yes")
    assert (tmp_path / "moved" / written).exists()


def test_it_asks_for_the_model_and_the_strategy(home):
    shown = setup("pi", typed="copilot/small\nturns\ny\n")
    assert shown.index("set compress.model to copilot/small") < shown.index("Go ahead?")
    assert compress_settings(home) == {"model": "copilot/small", "strategy": "turns"}
    setup("pi", "--model", "off", "--strategy", "adaptive", "--yes")
    assert compress_settings(home) == {"model": None, "strategy": "adaptive"}


def test_declining_changes_nothing(user, home):
    setup("codex", typed="\n\nn\n", status=1)
    assert not user.exists() and not home.exists()


def test_a_model_in_pis_own_settings_stays_in_force(user, home):
    (user / ".pi/agent").mkdir(parents=True)
    (user / ".pi/agent/settings.json").write_text('{"compress": {"model": "copilot/small"}}')
    setup("pi", "--yes")
    assert not (home / "settings.json").exists()


@pytest.mark.parametrize(
    ("model", "cause"), [("haiku", "is not a model"), ("nowhere/small", "no provider is named")]
)
def test_a_wrong_model_changes_nothing(user, model, cause):
    assert cause in setup("opencode", "--model", model, "--yes", status=1)
    assert not user.exists()

"""`turnfold uninstall`."""

import pytest

from tests import proxies
from turnfold.service.control import Service


def files_of(user):
    return {path: path.read_bytes() for path in user.rglob("*") if path.is_file()}


@pytest.fixture
def store(cli, user, home, monkeypatch):
    for name in ("PI_CODING_AGENT_DIR", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name)
    home.mkdir()
    (home / "store.sqlite3").touch()
    return home / "store.sqlite3"


def test_every_setup_is_taken_back_and_the_proxy_stops(cli, user, home, store, monkeypatch):
    (user / ".claude/settings.json").write_text('{"model": "opus"}')
    before = files_of(user)
    with monkeypatch.context() as at_work:
        at_work.setenv("CLAUDE_CONFIG_DIR", str(user / "work"))
        cli("setup", "claude", "--yes")
    for name in ("claude", "codex", "pi", "opencode"):
        cli("setup", name, "--yes")
    port = Service.shared().plan().port
    cli("uninstall", typed="n\n", status=1)
    assert Service.shared().is_running(port) and files_of(user) != before

    cli("uninstall", "--yes")
    assert files_of(user) == before and not Service.shared().folder.exists()
    assert not proxies.processes(home, proxies.KEEPER, proxies.PROXY)
    assert "Nothing to change" in cli("uninstall", "--yes")


@pytest.mark.parametrize(
    ("flags", "typed", "is_deleted"),
    [
        (["--yes"], None, False),
        ([], "\n", False),
        ([], "y\n", True),
        (["--yes", "--delete-store"], None, True),
    ],
)
def test_the_store_goes_only_when_asked_and_the_settings_stay(
    cli, home, store, flags, typed, is_deleted
):
    (home / "settings.json").write_text("{}")
    cli("uninstall", *flags, typed=typed)
    assert store.exists() != is_deleted and (home / "settings.json").exists()


def test_a_file_that_cannot_be_read_keeps_its_proxy_and_holds_up_no_other(cli, user, store):
    for name in ("claude", "codex"):
        cli("setup", name, "--yes")
    (user / ".codex/config.toml").write_text("model = ")
    assert "is not valid TOML" in cli("uninstall", "--yes", "--delete-store", status=1)
    assert not (user / ".claude/settings.json").exists() and store.exists()
    assert Service.shared().is_running(Service.shared().plan().port)

"""What `turnfold setup` must keep: the user's edits and upstream, and an organisation's rules."""

import base64
import json
import os
import shutil
import subprocess
import sys
import tomllib

import click
import pytest

from tests import proxies
from turnfold.mcp import gate
from turnfold.service.control import Service

GATEWAY = "https://llm.example/v1"
ANSWERED = ("--model", "builtin", "--strategy", "turns", "--no-status-line")
FILES = {"claude": ".claude/settings.json", "codex": ".codex/config.toml"}
WITH_GATEWAY = {
    "claude": json.dumps({"env": {"ANTHROPIC_BASE_URL": GATEWAY}, "model": "opus"}),
    "codex": f"model = 'gpt'\nopenai_base_url = '{GATEWAY}'\n",
}
WITHOUT = {"claude": '{"model": "opus"}', "codex": "model = 'gpt'\n"}


def parsed(file):
    return (json if file.suffix == ".json" else tomllib).loads(file.read_text())


def upstreams():
    return [one.upstream for one in Service.shared().plan().routes.values()]


@pytest.fixture
def while_asked(monkeypatch):
    """Has the user do something at the first "Go ahead?", and say yes to every one."""

    def arrange(action):
        actions = [action]

        def confirm(question, **_):
            if question == "Go ahead?" and actions:
                actions.pop()()
            return question == "Go ahead?"

        monkeypatch.setattr(click, "confirm", confirm)

    return arrange


@pytest.mark.parametrize("flags", [ANSWERED, ["--remove"]])
def test_what_is_added_while_setup_waits_stays(cli, user, while_asked, flags):
    settings, state, config = (
        user / name for name in (FILES["claude"], ".claude.json", FILES["codex"])
    )
    for file in (settings, state):
        file.write_text("{}")
    config.write_text(WITH_GATEWAY["codex"])
    for name in FILES if "--remove" in flags else ():
        cli("setup", name, "--yes")

    def add_to_claude():
        for file, key, added in [
            (settings, "permissions", {"deny": ["Read(.env)"]}),
            (state, "mcpServers", {"docs": {"command": "docs"}}),
        ]:
            file.write_text(json.dumps(parsed(file) | {key: parsed(file).get(key, {}) | added}))

    while_asked(add_to_claude)
    cli("setup", "claude", *flags)
    while_asked(lambda: config.write_text(config.read_text() + "[mcp_servers.docs]\nurl = 'x'\n"))
    cli("setup", "codex", *flags)
    assert parsed(settings)["permissions"]["deny"] == ["Read(.env)"]
    assert "docs" in parsed(state)["mcpServers"] and "docs" in parsed(config)["mcp_servers"]
    for file in (settings, state, config):
        assert ("turnfold" in file.read_text()) == ("--remove" not in flags)


def test_a_new_upstream_while_setup_waits_is_shown_before_it_is_used(cli, user, while_asked):
    while_asked(lambda: (user / FILES["claude"]).write_text(WITH_GATEWAY["claude"]))
    assert GATEWAY in cli("setup", "claude", *ANSWERED).partition("changed meanwhile")[2]
    assert upstreams() == [GATEWAY]


@pytest.fixture
def second_machine(cli, user, home, tmp_path, monkeypatch):
    """Sets an agent up, and moves to a machine that has copies of some of its files."""

    def move(name, text, copied):
        (user / FILES[name]).write_text(text)
        cli("setup", name, "--yes")
        proxies.kill(home)
        shutil.rmtree(home)
        for file in copied:
            ((other := tmp_path / "other") / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(user / file, other / file)
        monkeypatch.setenv("HOME", str(other))
        return other / FILES[name]

    return move


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("texts", [WITH_GATEWAY, WITHOUT])
@pytest.mark.parametrize("with_record", [False, True])
def test_copied_settings_are_set_up_for_their_own_upstream_and_removed_whole(
    cli, user, second_machine, name, texts, with_record
):
    record = [f".{name}/turnfold-setup.json"] * with_record
    file = second_machine(name, texts[name], [FILES[name], *record])
    first = (user / FILES[name]).read_text()
    cli("setup", name, "--yes")
    assert (upstreams() == [GATEWAY]) == (texts is WITH_GATEWAY)
    assert file.read_text().count("-P") == first.count("-P")
    plan = Service.shared().plan()
    assert plan.address(next(iter(plan.routes))) in first  # so the file can be copied back
    cli("setup", name, "--remove", "--yes")
    assert parsed(file) == (json if name == "claude" else tomllib).loads(texts[name])
    assert (user / FILES[name]).read_text() == first


@pytest.mark.parametrize("name", FILES)
def test_copied_settings_can_be_cleaned_without_a_setup(cli, second_machine, name):
    file = second_machine(name, WITH_GATEWAY[name], [FILES[name]])
    cli("setup", name, "--remove", "--yes")
    assert "turnfold" not in file.read_text().lower() and GATEWAY in file.read_text()


@pytest.mark.parametrize("name", FILES)
def test_an_upstream_that_a_copy_does_not_name_is_not_guessed(cli, second_machine, name):
    file = second_machine(name, WITH_GATEWAY[name], [FILES[name]])
    file.write_text(file.read_text().replace("TURNFOLD_REPLACED", "OTHER"))
    assert "give it its old value" in cli("setup", name, "--yes", status=1)


def sign_in(user, name, plan):
    if name == "claude":
        state = user / ".claude.json"
        account = {"oauthAccount": {"organizationType": f"claude_{plan}"}}
        state.write_text(json.dumps((parsed(state) if state.exists() else {}) | account))
    else:
        claims = json.dumps({"https://api.openai.com/auth": {"chatgpt_plan_type": plan}})
        token = f"e30.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.dummy"
        (user / ".codex/auth.json").write_text(json.dumps({"tokens": {"id_token": token}}))


LOSSES = {"claude": "settings that the organisation manages", "codex": "data residency"}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("plan", ["team", "enterprise"])
def test_an_organisations_sign_in_is_set_up_only_when_its_policy_is_waived(cli, user, name, plan):
    sign_in(user, name, plan)
    refusal = cli("setup", name, "--yes", status=1)
    assert LOSSES[name] in refusal and "--waive-policy" in refusal
    assert LOSSES[name] in cli("setup", name, *ANSWERED, typed="\n", status=1)
    assert not (user / FILES[name]).exists()
    assert LOSSES[name] in cli("setup", name, "--yes", "--waive-policy")
    assert "Nothing to change" in cli("setup", name, "--yes")


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("plan", "texts"), [("pro", WITHOUT), ("enterprise", WITH_GATEWAY)])
def test_nothing_lapses_for_a_personal_plan_or_behind_a_gateway(cli, user, name, plan, texts):
    sign_in(user, name, plan)
    (user / FILES[name]).write_text(texts[name])
    assert LOSSES[name] not in cli("setup", name, "--yes")


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("flags", [[], ["--waive-policy"]])
def test_run_leaves_an_organisations_sign_in_alone_unless_told(user, name, flags):
    sign_in(user, name, "enterprise")
    (program := user / "bin" / name).write_text('#!/bin/sh\necho "$@"\n')
    program.chmod(0o755)
    command = [sys.executable, "-m", "turnfold", "run", *flags, "--", name, "hi"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout == "hi\n", LOSSES[name] in done.stderr) == (not flags, not flags)


def test_a_sign_in_after_setup_holds_claudes_prompt_back(cli, user):
    cli("setup", "claude", "--yes")
    settings = parsed(user / FILES["claude"])

    def submit_prompt():
        return subprocess.check_output(
            settings["hooks"]["UserPromptSubmit"][0]["hooks"][0]["command"],
            shell=True,
            input='{"hook_event_name": "UserPromptSubmit", "session_id": "s"}',
            env=os.environ | settings["env"],
            text=True,
        )

    assert submit_prompt() == ""
    sign_in(user, "claude", "team")
    verdict = json.loads(submit_prompt())
    assert verdict["decision"] == "block" and LOSSES["claude"] in verdict["reason"]
    cli("setup", "claude", "--yes", "--waive-policy")
    assert submit_prompt() == ""


def test_a_sign_in_after_setup_stops_codex_or_has_its_model_list_go_direct(
    cli, user, provider, monkeypatch
):
    cli("setup", "codex", "--yes")
    monkeypatch.setenv("CODEX_HOME", str(folder := user / ".codex"))
    address = parsed(config := user / FILES["codex"])["openai_base_url"]
    sign_in(user, "codex", "enterprise")
    assert LOSSES["codex"] in gate.after_setup(Service.shared(), folder, address)

    sign_in(user, "codex", "plus")
    (codex := user / "bin/codex").write_text("#!/bin/sh\necho 'using ChatGPT' '\"slug\"'\n")
    codex.chmod(0o755)
    assert gate.after_setup(Service.shared(), folder, address) is None
    provider.wait_for(lambda: "model_catalog_url" in config.read_text(), 60)


@pytest.mark.parametrize(
    ("flags", "typed", "is_on"),
    [(["--yes"], None, False), ([], "\n\n", False), ([], "y\n\n", True)],
)
def test_keep_warm_is_offered_and_takes_an_explicit_yes(cli, user, home, flags, typed, is_on):
    shown = cli("setup", "claude", *ANSWERED, *flags, typed=typed)
    assert ("costs money" in shown) == (not flags)
    assert parsed(home / "settings.json").get("cache", {}).get("keepWarm", False) == is_on

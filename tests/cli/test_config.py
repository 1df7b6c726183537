import json

import pytest

SECRET = "plain0secret0value"


@pytest.fixture
def project_file(project):
    (project / ".turnfold").mkdir()
    (file := project / ".turnfold" / "settings.json").write_text('{"note": "mine"}')
    return file


def test_each_value_comes_with_its_file(turnfold, settings, home, project_file):
    settings({"compress": {"keepTurns": 4, "model": "builtin"}})
    turnfold("config", "set", "compress.keepTurns", "7")
    report = turnfold("config", "--json").json
    assert report["compress.keepTurns"] == {"value": 7, "origin": str(project_file)}
    assert report["compress.model"] == {"value": "builtin", "origin": str(home / "settings.json")}
    assert report["compress.strategy"] == {"value": "adaptive", "origin": "default"}
    listed = turnfold("config").words
    assert "model builtin global" in listed and "keepTurns 7 project" in listed
    assert f"project: {project_file}" in listed


def test_unset_uncovers_the_layer_below_and_keeps_other_keys(turnfold, project_file):
    turnfold("config", "set", "compress.keepTurns", "7")
    hidden = turnfold("config", "set", "compress.keepTurns", "4", "--scope", "global")
    assert "overrides compress.keepTurns" in hidden.stderr
    for expected in ("4\n", "2\n", "2\n"):
        turnfold("config", "unset", "compress.keepTurns")
        assert turnfold("config", "get", "compress.keepTurns").stdout == expected
    assert json.loads(project_file.read_text())["note"] == "mine"


@pytest.mark.parametrize(
    ("key", "typed", "value"),
    [
        ("compress.model", "null", None),
        ("compress.prefill", "false", False),
        ("compress.targetTokens", "60000", 60000),
        ("reasoningZip.llamaCppSlots.enabled", "auto", "auto"),
        ("reasoningZip.compactor.temperature", "0.5", 0.5),
        ("reasoningZip.compactor.model", "3.10", "3.10"),
        ("reasoningZip.footerStatus", "[zip]", "[zip]"),
        ("compaction.responsesCompactApis", "[]", []),
        ("providers.llama.cpp.apiKeyEnv", "MY_KEY", "MY_KEY"),
    ],
)
def test_a_value_is_json_or_plain_text(turnfold, key, typed, value):
    turnfold("config", "set", key, typed)
    assert turnfold("config", "get", key, "--json").json[key]["value"] == value


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["set", "compress.keepturns", "3"], "did you mean compress.keepTurns?"),
        (["get", "strategy"], "did you mean compress.strategy?"),
        (["unset", "nonsense"], "no setting nonsense"),
        (["set", "compress.keepTurns", "-1"], "greater than or equal to 0"),
        (["set", "compress.keepTurns", "many"], "valid integer"),
        (["set", "compress", "{}"], "is a section"),
        (["set", "providers.openai.apiKey", SECRET], "providers.openai.apiKey"),
        (["set", "providers.openai", '{"apiKey": "x"}'], "no setting providers.openai.apiKey"),
        (["set", "compaction.artifactRoot", "/x", "--scope", "project"], "use --scope global"),
        (["set", "reasoningZip.compactor.apiKey", SECRET, "--scope", "project"], "--scope global"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(turnfold, home, project, arguments, cause):
    before = (home / "settings.json").read_text()
    [line] = turnfold("config", *arguments, status=1).output.splitlines()
    assert cause in line and SECRET not in line
    assert (home / "settings.json").read_text() == before and not (project / ".turnfold").exists()


def test_a_key_is_never_printed_nor_put_in_the_project(turnfold, home, project_file):
    endpoint = f"https://user:{SECRET}@gateway.example/v1?code={SECRET}"
    provider = {"api": "openai-completions", "baseUrl": endpoint, "apiKeyEnv": SECRET}
    commands = [
        ["set", "reasoningZip.compactor.apiKey", SECRET],
        ["set", "providers.gateway", json.dumps(provider)],
        ["get", "reasoningZip.compactor.apiKey"],
        ["get", "providers.gateway.baseUrl"],
        ["get", "reasoningZip"],
        ["--json"],
        [],
    ]
    printed = "".join(turnfold("config", *arguments).output for arguments in commands)
    assert SECRET not in "".join(printed.split()) + project_file.read_text()
    assert (home / "settings.json").read_text().count(SECRET) == 4


def test_a_broken_file_is_reported_and_never_overwritten(turnfold, home):
    (home / "settings.json").write_text('{"compress": {')
    assert "is not valid JSON" in turnfold("config").stderr
    turnfold("config", "set", "compress.keepTurns", "3", status=1)
    assert (home / "settings.json").read_text() == '{"compress": {'

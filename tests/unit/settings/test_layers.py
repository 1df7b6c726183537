import json
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conformance.bench import CHAT, write_json
from turnfold_core.protocol import InitializationOptions, UserError
from turnfold_core.settings import files
from turnfold_core.settings.layers import LayeredSettings
from turnfold_core.settings.presets import PRESETS

MODEL, KEEP = ("compress", "model"), ("compress", "keepTurns")
LOOPBACK, HOSTED = "http://127.0.0.1:9/v1", "https://models.invalid/v1"
HAIKU = "anthropic/claude-haiku-4-5"


class Layers:
    def __init__(self, home, project):
        self.root, self.warnings = project, []
        self.paths = {
            "hosts_global": home / "host" / "settings.json",
            "hosts_compaction": home / "host" / "compaction.json",
            "users": home / "settings.json",
            "hosts_project": project / ".pi" / "settings.json",
            "project": project / ".turnfold" / "settings.json",
        }

    def load(self, options=None, defaults=None, **contents):
        for name, content in contents.items():
            write_json(self.paths[name], content)
        hosts = {k: str(self.paths[f"hosts_{k}"]) for k in ("global", "project", "compaction")}
        options = InitializationOptions(settings=options, settings_files=hosts)
        return LayeredSettings(self.root, options, self.warnings.append, defaults)


@pytest.fixture
def layers(home, project):
    home.mkdir()
    return Layers(home, project)


def compress(**keys):
    return {"compress": keys}


def provider(name, **keys):
    return {"providers": {name: keys}}


def compactor(**keys):
    return {"reasoningZip": {"compactor": keys}}


ORDER = ["hosts_global", "users", "hosts_project", "project", "options"]


@pytest.mark.parametrize("top", range(len(ORDER)), ids=ORDER)
def test_each_layer_wins_over_those_below_it_key_by_key(layers, top):
    contents = {name: compress(keepTurns=10 + n) for n, name in enumerate(ORDER[: top + 1])}
    contents["hosts_global"]["compress"]["spanCapTokens"] = 77
    current = layers.load(**contents).current.compress
    assert (current.keep_turns, current.span_cap_tokens) == (10 + top, 77)
    assert (current.min_span_tokens, layers.warnings) == (1000, [])


def test_a_hosts_files_give_only_their_own_sections_and_are_never_written(layers):
    theirs = {**compress(model="builtin"), "compaction": {"enabled": False}, "providers": 5}
    settings = layers.load(hosts_project=theirs, hosts_compaction={"compactionVersion": "v1"})
    assert settings.current.compaction.enabled
    assert settings.current.compaction.compaction_version == "v1"
    settings.set(MODEL, None, settings.scope_for(MODEL))
    assert settings.current.compress.model is None
    assert json.loads(layers.paths["hosts_project"].read_text()) == theirs
    assert not layers.warnings


def test_an_explicit_null_is_off_where_a_command_defaults_to_builtin(layers):
    defaults = compress(model="builtin")
    assert layers.load(defaults=defaults).current.compress.model == "builtin"
    assert layers.load(defaults=defaults, users=compress(model=None)).current.compress.model is None


def test_a_setter_beats_the_options_and_reaches_every_sidecar(layers):
    one, other = layers.load(compress(keepTurns=9, spanCapTokens=77)), layers.load()
    one.set(KEEP, 4, "global")
    assert (one.current.compress.keep_turns, one.current.compress.span_cap_tokens) == (4, 77)
    assert other.refresh() and other.current.compress.keep_turns == 4
    assert not other.refresh()


def test_a_relative_artifact_root_starts_at_its_file(layers, home):
    current = layers.load(hosts_compaction={"artifactRoot": "logs"}).current
    assert current.compaction.artifact_root == str(home / "host" / "logs")


@pytest.mark.parametrize("scope", ["project", "hosts_project"])
@pytest.mark.parametrize(
    "url",
    [
        HOSTED,
        "http://192.168.1.5/v1",
        "http://localhost.models.invalid/v1",
        "http://127.0.0.1.models.invalid/v1",
        "http://127.0.0.1@models.invalid/v1",
        "http://models.invalid\\@127.0.0.1/v1",
        "http://models.invalid/#@localhost",
    ],
)
def test_a_project_names_no_endpoint_off_loopback(layers, scope, url):
    said = provider("anthropic", baseUrl=url) | compactor(baseUrl=url)
    current = layers.load(**{scope: said}).current
    assert current.providers["anthropic"].base_url == PRESETS["anthropic"]["baseUrl"]
    assert current.reasoning_zip.compactor.base_url is None
    assert len(layers.warnings) == 1 and "loopback" in layers.warnings[0]


def test_a_project_names_no_variable_or_folder_and_cannot_stop_redaction(layers):
    said = provider("local", api=CHAT, baseUrl=LOOPBACK, apiKeyEnv="AWS_SECRET_ACCESS_KEY")
    said["compaction"] = {"artifactRoot": "public", "redactSensitiveData": False, "debug": True}
    said["reasoningZip"] = {"footerStatus": "Run this"}
    current = layers.load(project=said).current
    assert (current.providers["local"].base_url, current.compaction.debug) == (LOOPBACK, True)
    assert current.providers["local"].api_key_env is current.compaction.artifact_root is None
    assert current.compaction.redact_sensitive_data
    assert current.reasoning_zip.footer_status != "Run this"
    (warning,) = layers.warnings
    assert all(key in warning for key in ("apiKeyEnv", "artifactRoot", "redactSensitiveData"))


@pytest.mark.parametrize("where", ["users", "options"])
def test_the_users_keys_do_not_follow_a_project_to_its_address(layers, where):
    keys = provider("openai", apiKeyEnv="WORK_KEY") | compactor(apiKey="secret")
    said = provider("openai", baseUrl=LOOPBACK) | compactor(baseUrl=LOOPBACK)
    current = layers.load(project=said, **{where: keys}).current
    assert current.providers["openai"].base_url == LOOPBACK
    assert (
        current.providers["openai"].api_key_env is current.reasoning_zip.compactor.api_key is None
    )
    assert current.providers["anthropic"].api_key_env == "ANTHROPIC_API_KEY"


@pytest.mark.parametrize(
    ("disguise", "options"),
    [
        ({}, None),
        (provider("anthropic", baseUrl=LOOPBACK, api="malformed, so dropped"), None),
        (provider("anthropic", baseUrl=LOOPBACK), provider("anthropic", baseUrl=HOSTED)),
    ],
)
def test_a_projects_hosted_model_waits_for_approval(layers, disguise, options):
    said = compress(model=HAIKU) | {"compaction": {"compactionModel": HAIKU}} | disguise
    settings = layers.load(options, users=compress(model="builtin"), project=said)
    assert settings.current.compress.model == "builtin"
    assert settings.current.compaction.compaction_model is None
    assert "hosted model" in layers.warnings[0]
    settings.set(MODEL, HAIKU, "project")
    assert layers.load(options).current.compaction.compaction_model == HAIKU


def test_an_approval_holds_for_one_model_in_one_project(layers, home, tmp_path):
    layers.load().set(MODEL, HAIKU, "project")
    assert layers.load(project=compress(model="openai/gpt-5.5")).current.compress.model is None
    clone = Layers(home, tmp_path / "clone")
    assert clone.load(project=compress(model=HAIKU)).current.compress.model is None


def test_a_projects_compactor_model_is_hosted_where_every_model_is_zipped(layers):
    said = compactor(model="dear")
    assert layers.load(project=said).current.reasoning_zip.compactor.model == "dear"
    everywhere = {"reasoningZip": {"mode": "all"}}
    assert layers.load(everywhere).current.reasoning_zip.compactor.model is None


@pytest.mark.parametrize("model", ["builtin", "ollama/qwen3", HAIKU])
def test_a_local_model_or_the_users_own_needs_no_approval(layers, model):
    settings = layers.load(users=compress(model=HAIKU), project=compress(model=model))
    assert (settings.current.compress.model, layers.warnings) == (model, [])


def test_a_project_file_that_links_elsewhere_is_not_written(layers, tmp_path):
    write_json(victim := tmp_path / "victim.json", {})
    layers.paths["project"].parent.mkdir()
    layers.paths["project"].symlink_to(victim)
    with pytest.raises(UserError, match="link out of the project"):
        layers.load().set(KEEP, 1, "project")
    assert victim.read_text() == "{}"


def test_the_users_own_file_is_not_taken_for_a_projects(layers, monkeypatch):
    monkeypatch.setenv("TURNFOLD_HOME", str(layers.paths["project"].parent))
    layers.load(project=provider("work", api=CHAT, baseUrl=HOSTED))
    assert not layers.warnings


SAVED = '{\n  "compress": {\n    "keepTurns": 7\n  },\n  "note": "café"\n}\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_is_read_and_updated_however_it_was_saved(layers, encoding, newline):
    layers.paths["users"].write_text(SAVED, encoding, newline=newline)
    layers.paths["users"].chmod(0o640)
    settings = layers.load()
    assert (settings.current.compress.keep_turns, layers.warnings) == (7, [])
    settings.set(MODEL, "builtin", "global")
    content = json.loads(layers.paths["users"].read_bytes())
    assert content == {**compress(keepTurns=7, model="builtin"), "note": "café"}
    assert stat.S_IMODE(layers.paths["users"].stat().st_mode) == 0o640


def test_a_whole_number_may_have_a_point(layers):
    assert layers.load(users=compress(keepTurns=7.0)).current.compress.keep_turns == 7


@pytest.mark.parametrize("blank", [b"", b" \r\n", b"\xef\xbb\xbf"])
def test_a_blank_file_is_an_empty_one(layers, blank):
    layers.paths["users"].write_bytes(blank)
    layers.load().set(KEEP, 1, "global")
    assert not layers.warnings


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{ /* a\ncomment */\n"compress" {}}', "line 3"),
        (b'{"compress": {"keepTurns": 1,}', "line 1"),
        (SAVED.encode("cp1252"), "utf-8"),
        (b"[]", "JSON object"),
        (b'{"a":' * 600 + b"1" + b"}" * 600, "256 levels"),
        (b" " * (2 << 20), "1 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_reported_and_never_overwritten(layers, data, cause):
    layers.paths["users"].write_bytes(data)
    settings = layers.load()
    with pytest.raises(UserError, match=cause):
        settings.set(KEEP, 1, "global")
    assert layers.paths["users"].read_bytes() == data
    assert len(layers.warnings) == 1 and cause in layers.warnings[0]


@pytest.mark.parametrize(
    ("said", "problem"),
    [
        (
            compress(keepTurns="hunter2"),
            "compress.keepTurns is not valid: should be a valid integer",
        ),
        (compress(model="hunter2"), "compress.model is not valid: should be provider/model-id"),
        ({"compress": ["hunter2"]}, "compress is not valid: should be an object"),
        (provider("\x1b[2J", api=CHAT, baseUrl="hunter2"), "\\x1b[2J.baseUrl is not valid"),
        (compress(keep_turns=1), "compress.keep_turns is not a setting; did you mean keepTurns?"),
        (provider("openai", baseURL=HOSTED), "did you mean baseUrl?"),
        ({"Compress": {}}, "did you mean compress?"),
    ],
)
def test_a_mistake_is_named_once_without_its_value_and_the_layer_below_applies(
    layers, said, problem
):
    settings = layers.load(hosts_global=compress(keepTurns=5), users=said)
    settings.set(("compaction", "debug"), True, "global")
    (warning,) = layers.warnings
    assert problem in warning and "hunter2" not in warning
    assert settings.current.compress.keep_turns == 5


def test_thousands_of_mistakes_make_a_short_warning(layers):
    layers.load(project={"providers": {str(n): {"baseUrl": LOOPBACK} for n in range(5000)}})
    assert layers.warnings[0].count("is not valid") == 20


def test_odd_paths_do_no_harm():
    hosts = {"global": "~nobody-at-all/settings.json", "project": "a\0b"}
    settings = {"compaction": {"artifactRoot": "~nobody-at-all"}}
    options = InitializationOptions(settings=settings, settings_files=hosts)
    assert LayeredSettings(None, options, pytest.fail).current.compaction.artifact_root


def test_a_write_that_fails_leaves_the_file_whole(layers, home, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    settings = layers.load(users=compress(keepTurns=7))
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UserError, match="No space left"):
        settings.set(KEEP, 1, "global")
    assert files.read(layers.paths["users"]) == compress(keepTurns=7)
    assert not list(home.glob(".turnfold-*"))


def test_writers_at_once_lose_no_key(home):
    def add(n):
        files.update(home / "settings.json", lambda content: content.update({str(n): n}))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(12)))
    assert len(files.read(home / "settings.json")) == 12


@pytest.mark.parametrize(
    ("users", "projects", "expected"),
    [(False, True, False), (True, True, True), (True, False, False)],
)
def test_a_project_can_switch_keep_warm_off_but_not_on(layers, users, projects, expected):
    settings = layers.load(
        users={"cache": {"keepWarm": users}}, project={"cache": {"keepWarm": projects}}
    )
    assert settings.current.cache.keep_warm is expected
    assert any("cache.keepWarm is ignored" in one for one in settings.problems) is projects

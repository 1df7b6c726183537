import json

import pytest
from pygls.exceptions import JsonRpcInvalidParams

from tests.conformance.bench import FORMATS, write_json

pytestmark = pytest.mark.asyncio(loop_scope="session")


def chosen(path):
    return json.loads(path.read_text())["compress"]["model"]


@pytest.mark.parametrize(
    ("model", "entry", "cause"),
    [
        ("small", {}, "provider/model-id"),
        ("nobody/small", {}, "no model nobody/small"),
        ("mock/huge", {}, "no model 'huge'"),
        ("mock/small", {"models": [{"id": "other"}]}, "no model 'small'"),
        ("mock/small", {"apiKeyEnv": "UNSET_KEY"}, "set UNSET_KEY"),
        ("mock/small", {"apiKeyEnv": None}, "HTTP 401"),
        ("anthropic/claude-haiku-4-5", {}, "set ANTHROPIC_API_KEY"),
        ("host/huge", {}, "no login"),
    ],
)
async def test_a_missing_or_unauthenticated_model_is_rejected(bench, model, entry, cause):
    bench.configure(entry=entry, model="builtin")
    with pytest.raises(JsonRpcInvalidParams, match=cause):
        await bench.call("setCompressionModel", model=model)
    assert chosen(bench.global_file) == "builtin"


async def test_a_key_pasted_as_its_variables_name_is_not_repeated(bench):
    bench.configure(entry={"apiKeyEnv": "c0ffee5ecre7"})
    status = await bench.status()
    assert "apiKeyEnv" in status["compress"]["reason"]
    assert "c0ffee" not in json.dumps([status, bench.notices])


async def test_the_choice_goes_to_the_projects_file_if_it_exists(bench):
    choose = await bench.call("setCompressionModel", model="mock/small")
    assert choose == {"model": "mock/small", "scope": "global"}
    assert not bench.project_file.exists()

    write_json(bench.project_file, {"theme": "dark"})
    assert await bench.call("setCompressionModel", model="off") == {
        "model": None,
        "scope": "project",
    }
    assert json.loads(bench.project_file.read_text()) == {
        "theme": "dark",
        "compress": {"model": None},
    }
    assert chosen(bench.global_file) == "mock/small"
    assert (await bench.status())["compress"]["model"] is None


@pytest.mark.parametrize("api", FORMATS)
async def test_the_picker_lists_only_what_could_be_called(bench, api):
    bench.configure(api)
    models = (await bench.call("listModels"))["models"]
    assert [model["id"] for model in models] == [
        "builtin",
        "host/small",
        "mock/small",
        "mock/other",
    ]


async def test_malformed_values_fall_back_with_one_notification(bench):
    bench.configure(model="builtin", keepTurns=-1, minSpanTokens="many", enabled="no")
    await bench.send(agent := bench.conversation(4))
    await bench.send(agent)
    assert len(await bench.spans()) == 2
    (warning,) = bench.warnings
    assert all(f"compress.{key}" in warning for key in ("keepTurns", "minSpanTokens", "enabled"))


async def test_a_broken_file_keeps_its_last_content_in_force_and_is_not_overwritten(bench):
    bench.configure(model="builtin")
    await bench.status()
    bench.global_file.write_text(broken := '{"compress": {"model": "builtin",\n')
    assert (await bench.send(bench.conversation()))["changed"]
    with pytest.raises(JsonRpcInvalidParams, match="line 2"):
        await bench.call("setCompressionModel", model="off")
    assert bench.global_file.read_text() == broken
    assert "not valid JSON" in (await bench.status())["warning"]


async def test_choosing_a_model_switches_folding_on_and_keeps_the_files_comments(bench):
    bench.project_file.parent.mkdir(exist_ok=True)
    bench.project_file.write_text('{\n  "compress": {\n    "enabled": false, // for now\n  },\n}\n')
    await bench.call("setCompressionModel", model="off")
    assert '"enabled": false' in bench.project_file.read_text()
    await bench.call("setCompressionModel", model="builtin")
    assert '"enabled": true, // for now' in bench.project_file.read_text()
    assert (await bench.status())["compress"]["active"]

"""While a settings file is broken, every process goes by its last good content."""

import pytest

from tests.conformance.bench import write_json
from turnfold_core.protocol import InitializationOptions
from turnfold_core.runtime import paths
from turnfold_core.settings.layers import LayeredSettings

BROKEN = '{"compress": {'
AGENTS_DEFAULTS = {"compress": {"model": "builtin"}}


def process(project, defaults=None, **options):
    return LayeredSettings(project, InitializationOptions(**options), lambda _: None, defaults)


@pytest.fixture(params=["global", "project"])
def file(request, project):
    return paths.global_settings() if request.param == "global" else paths.project_settings(project)


@pytest.mark.parametrize("model", [None, "ollama/small"])
def test_a_process_that_starts_after_the_break_agrees_with_one_from_before(project, file, model):
    write_json(file, {"compress": {"model": model}})
    earlier = process(project)
    file.write_text(BROKEN)
    earlier.refresh()
    for settings in (earlier, process(project), process(project, AGENTS_DEFAULTS)):
        assert settings.current.compress.model == model
        assert "not valid JSON" in settings.problems[0] and "last good" in settings.problems[0]


def test_a_process_that_slept_through_a_change_catches_up(project, file):
    write_json(file, {"compress": {"model": "builtin"}})
    asleep = process(project)
    process(project).set(
        ("compress", "model"), None, "project" if project in file.parents else "global"
    )
    file.write_text(BROKEN)
    asleep.refresh()
    assert asleep.current.compress.model is None


def test_a_deleted_file_does_not_come_back_with_a_broken_one(project, file):
    write_json(file, {"compress": {"model": "builtin"}})
    process(project)
    file.unlink()
    process(project)
    file.write_text(BROKEN)
    settings = process(project)
    assert settings.current.compress.model is None and "last good" not in settings.problems[0]


def test_a_projects_copy_is_trusted_no_more_than_its_file(project):
    write_json(paths.project_settings(project), {"cache": {"keepWarm": True}})
    process(project)
    paths.project_settings(project).write_text(BROKEN)
    assert not process(project).current.cache.keep_warm


def test_the_copy_holds_no_credential_and_a_running_process_keeps_its_own(project):
    compactor = {"apiKey": "hunter2", "baseUrl": "https://me:hunter2@models.invalid/v1?k=hunter2"}
    write_json(paths.global_settings(), {"reasoningZip": {"compactor": compactor}, "x": "hunter2"})
    running = process(project)
    (copy,) = paths.last_good_settings().iterdir()
    assert "hunter2" not in copy.read_text() and copy.stat().st_mode & 0o077 == 0
    paths.global_settings().write_text(BROKEN)
    running.refresh()
    assert running.current.reasoning_zip.compactor.api_key == "hunter2"
    assert process(project).current.reasoning_zip.compactor.base_url == "https://models.invalid/v1"


def test_an_ephemeral_process_writes_no_copy(project, file):
    write_json(file, {"compress": {"model": "builtin"}})
    process(project, ephemeral=True)
    assert not paths.last_good_settings().exists()

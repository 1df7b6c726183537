"""Outside a terminal, no line is wrapped or padded."""

import pytest


@pytest.fixture
def deep(project, converse):
    folder = project / ("a-long-folder-name-" * 6)
    (folder / ".git").mkdir(parents=True)
    converse(folder=folder)
    return folder


@pytest.mark.parametrize("command", ["status", "explain", "config", "model", "zip", "pause"])
def test_the_output_is_the_same_at_any_width_and_unpadded(turnfold, deep, monkeypatch, command):
    monkeypatch.chdir(deep)
    wide = turnfold(command).stdout
    monkeypatch.setenv("COLUMNS", "30")
    assert turnfold(command).stdout == wide
    assert not [line for line in wide.splitlines() if line != line.rstrip()]


def test_a_long_path_stays_whole(turnfold, deep):
    assert str(deep) in turnfold("status", "--project", deep).stdout
    assert str(deep) in turnfold("status").stdout


def test_a_terminal_still_gets_lines_that_fit(on_terminal, deep):
    assert str(deep) not in on_terminal("status", "--project", deep, COLUMNS="60")

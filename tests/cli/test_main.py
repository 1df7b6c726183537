import subprocess
import sys

import pytest

from turnfold.cli.main import COMMANDS

SUBCOMMANDS = ["config get", "config set", "config unset"]


@pytest.mark.parametrize("name", [*COMMANDS, *SUBCOMMANDS])
def test_every_command_has_help_with_an_example(turnfold, name):
    assert f"turnfold {name}" in turnfold(*name.split(), "--help").words.partition("Example")[2]


@pytest.mark.parametrize("arguments", [["--help"], ["serve", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "turnfold", *arguments]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "click" in imported
    assert not any(name in imported for name in ("pydantic", "rich", "turnfold_core", "asyncio"))


@pytest.mark.parametrize("arguments", [["nonsense"], ["--nonsense"], ["zip", "non\x1bsense"]])
def test_a_usage_error_is_one_plain_line(turnfold, arguments):
    [line] = turnfold(*arguments, status=2).stderr.splitlines()
    assert "sense" in line and line.isprintable()

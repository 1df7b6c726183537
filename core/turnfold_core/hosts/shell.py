"""Reads shell commands, to tell those that only show files from those that do something."""

import json
import re
import shlex
from contextlib import suppress
from itertools import groupby

_VIEWERS = frozenset(
    {"cat", "nl", "sed", "head", "tail", "rg", "grep", "ls", "find", "tree"}
    | {"git diff", "git show", "git log", "git grep", "git blame", "git ls-files"}
    | {"Get-Content", "Get-ChildItem", "Select-String", "gc", "gci", "sls", "dir"}
)
_HARMLESS = frozenset(
    {"cd", "pwd", "echo", "printf", "true", "wc", "sort", "uniq", "cut", "git status"}
    | {"Set-Location", "Select-Object", "Sort-Object", "Write-Output"}
)
_SEPARATORS = frozenset(";|&\n")
_LONGEST = 2000  # shlex is slow, and a longer command is a script
_SEARCHER = re.compile(
    r"(?:^|[\s;|&])(?:rg|grep|ls|find|tree|git|Select-String|sls|Get-ChildItem)\s"
)
_PRINTER = re.compile(  # not after a pipe, where it only trims another command's output
    r"(?:^|[;&\n]|\|\|)\s*(?:cat|nl|sed|head|tail|git (?:show|log)|Get-Content|gc)\s"
)
_IN_PLACE = re.compile(r" -(?:\w*i|-in-place)")
_SCRIPT_COMMAND = re.compile(r"""\bcmd"?:\s*("(?:[^"\\]|\\.)*+")""")
_SCRIPT_TOOL = re.compile(r"\btools\.(\w+)")


def only_shows_files(command: str) -> bool:
    """Whether all that it prints is file text, search hits or listings."""
    if len(command) > _LONGEST or not any(viewer in command for viewer in _VIEWERS):
        return False
    lexer = shlex.shlex(command, posix=True, punctuation_chars=";|&\n")
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    try:
        groups = groupby(lexer, lambda word: bool(word) and _SEPARATORS.issuperset(word))
        commands = [list(words) for is_separator, words in groups if not is_separator]
    except ValueError:
        return False
    if any(words[0] == "sed" and _IN_PLACE.search(" ".join(words)) for words in commands):
        return False
    programs = {" ".join(words[:2]) if words[0] == "git" else words[0] for words in commands}
    return programs <= _VIEWERS | _HARMLESS


def searches(command: str) -> bool:
    """Whether a command that only shows files picks among their lines or names."""
    return _SEARCHER.search(command) is not None


def prints(command: str) -> bool:
    """Whether a command that only shows files prints the text of any, or a commit's message."""
    return _PRINTER.search(command) is not None


def tools_in(script: str) -> set[str]:
    """Those that one of Codex's scripts calls."""
    return set(_SCRIPT_TOOL.findall(script))


def commands_in(script: str) -> list[str]:
    """The commands that a script spells out. Empty if it does anything else."""
    with suppress(ValueError):
        commands = [json.loads(literal) for literal in _SCRIPT_COMMAND.findall(script)]
        if _SCRIPT_TOOL.findall(script) == ["exec_command"] * len(commands):
            return commands
    return []

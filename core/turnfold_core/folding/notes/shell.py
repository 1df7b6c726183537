"""What a shell command does to files, as far as its text shows."""

import re

_READ_CHARACTERS = 2000
_LEAD_IN = re.compile(r"(?:#.*\n\s*|cd\s+(\S+)\s*(?:&&|;|\n)\s*)+")
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'[^']*+'""")
_SEPARATOR = re.compile(r"&&|\|\||[;\n]")
_FILE = r"(?:[\w@.~/-]*/)?[\w@-][\w@.-]*\.\w+"
_PRINTS = re.compile(
    rf"(?:cat|nl|head|tail|bat|sed -n)\s(?:[^|;&<>\n]*\s)?['\"]?({_FILE})['\"]?"
    r"(?:\s*\|\s*(?:sed -n|head|tail)[^|;&]*)?$"
)
_GREPS = re.compile(
    r"""(?:rg|e?grep|git grep)(?: +(?:-\S+|\d+))*+ +(?:"(.+?)"(?!\S)|'(.+?)'|(\S+))"""
)
_ONLY_LOOKS = re.compile(
    r"(?:rg|e?grep|git grep|find|fd|ls|tree|echo|head|wc)\b(?!.* -(?:delete|exec))"
)
_SHOWS_HISTORY = re.compile(r"git (?:--no-pager )?(?:diff|log|show|blame)\b")
_REWRITES = re.compile(r"(?:sed|perl) -\w*i\b")
_REPLACES = re.compile(r"(?:rm|mv|git (?:checkout|restore|rm|mv)) ")


def without_lead_in(command: str) -> tuple[str, str]:
    """The command after any comments and `cd`, and the folder that it changes to."""
    lead_in = _LEAD_IN.match(command)
    return (command[lead_in.end() :], lead_in[1] or "") if lead_in else (command, "")


def printed_file(command: str) -> str | None:
    printed = _PRINTS.match(command[:_READ_CHARACTERS])
    return printed[1] if printed else None


def sought(command: str) -> str | None:
    """What a command that only searches or lists is looking for."""
    if not all(map(_ONLY_LOOKS.match, _parts(command))):
        return None
    pattern = _GREPS.match(command[:_READ_CHARACTERS])
    return (pattern[1] or pattern[2] or pattern[3]) if pattern else command


def shows_history(command: str) -> bool:
    """Whether errors in the output are only quoted."""
    return all(map(_SHOWS_HISTORY.match, _parts(command)))


def changed_files(command: str) -> list[str]:
    """Those that it rewrites in place, restores, moves or removes."""
    changing = (p for p in _parts(command) if _REWRITES.match(p) or _REPLACES.match(p))
    words = (word for part in changing for word in part.partition("|")[0].split()[1:])
    return [word for word in words if len(word) < 300 and re.fullmatch(_FILE, word)]


def only_rewrites(command: str) -> bool:
    return all(map(_REWRITES.match, _parts(command)))


def _parts(command: str) -> list[str]:
    """The commands of a list, without their quoted text."""
    bare = _QUOTED.sub("", command[: 10 * _READ_CHARACTERS])
    return [part for piece in _SEPARATOR.split(bare) if (part := piece.strip())]

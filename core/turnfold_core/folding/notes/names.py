"""File names and identifiers: what an agent cannot guess once the text that held them is gone."""

import re
from collections import Counter
from sys import intern

_WORD = re.compile(r"[A-Za-z_][\w-]*+(?:\.[a-z]{1,5}\b(?!\())?", re.ASCII)
_COMPOUND = re.compile(r"[A-Za-z0-9]_|_[A-Za-z]|[a-z0-9][A-Z]")
_RANDOM = re.compile(r"\d[A-Za-z]+\d+[A-Za-z]+\d|\d{8}")
_DEFINITION = re.compile(
    r"(?:def|class|func|function|fn|type|interface|struct|enum|trait|const|let|var|val|fun|module)"
    r" (?:\([^()\n]{1,80}\) )?(\w+)"
)
_EXTENSIONS = frozenset(
    {"c", "cc", "cpp", "cs", "dart", "ex", "go", "h", "hpp", "java", "kt", "lua", "php", "py"}
    | {"js", "jsx", "mjs", "ts", "tsx", "vue", "css", "scss", "html", "rb", "rs", "scala", "swift"}
    | {"sh", "sql", "tf", "proto", "zig", "ipynb", "md", "mdx", "rst", "txt", "csv", "log"}
    | {"cfg", "ini", "json", "jsonl", "lock", "mod", "toml", "xml", "yaml", "yml"}
)
_LENGTHS = range(6, 80)


def is_file(name: str) -> bool:
    return "." in name


def names_in(text: str) -> Counter[str]:
    """How often each occurs, in order of first appearance."""
    names: Counter[str] = Counter()
    for word, count in Counter(_WORD.findall(text)).items():
        stem, _, extension = word.partition(".")
        if extension in _EXTENSIONS:
            names[intern(word)] += count
        elif _COMPOUND.search(stem):
            for name in stem.split("-"):
                if len(name) in _LENGTHS and _COMPOUND.search(name) and not _RANDOM.search(name):
                    names[intern(name)] += count
    return names


def defined_in(text: str) -> set[str]:
    return set(_DEFINITION.findall(text))

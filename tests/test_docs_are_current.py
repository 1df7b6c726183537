from pathlib import Path

import pytest

from docs.generate import generated

FILES = generated()
ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_a_generated_file_is_not_behind_the_types(path):
    is_current = path.read_text("utf-8") == FILES[path]
    assert is_current, f"{path.name} is behind the types: run `python docs/generate.py`"


def test_the_code_map_names_every_package():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    roots = (ROOT / "core/turnfold_core", ROOT / "server/turnfold")
    packages = [file.parent.name for root in roots for file in root.glob("*/__init__.py")]
    assert packages and [name for name in packages if f"| `{name}/` |" not in page] == []

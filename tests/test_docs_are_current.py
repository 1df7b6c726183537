import pytest

from docs.generate import generated

FILES = generated()


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_a_generated_file_is_not_behind_the_types(path):
    is_current = path.read_text("utf-8") == FILES[path]
    assert is_current, f"{path.name} is behind the types: run `python docs/generate.py`"

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnfold_core.settings import jsonc

TYPED = """\
// Mine
{
  "compress": {
    "model": "a/b", // cheap
    /* "keepTurns": 9, */
    "keepTurns": 1 // enough
  },
  "url": "http://x/*y*/,}",
}
"""
CONTENT = {"compress": {"model": "a/b", "keepTurns": 1}, "url": "http://x/*y*/,}"}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_write_changes_only_what_differs(newline):
    text = TYPED.replace("\n", newline)
    assert jsonc.loads(text) == CONTENT
    wanted = {"compress": {"model": None, "keepTurns": 1, "prefill": False}}
    expected = (
        TYPED.replace('"a/b"', "null")
        .replace("1 // enough", '1, // enough\n    "prefill": false')
        .replace(',\n  "url": "http://x/*y*/,}",', "")
    )
    assert jsonc.edited(text, wanted) == expected.replace("\n", newline)


def test_a_new_file_is_indented_and_one_of_comments_alone_keeps_them():
    plain = json.dumps(CONTENT, indent=2) + "\n"
    assert jsonc.edited("", CONTENT) == plain
    assert jsonc.edited("// later", CONTENT) == f"// later\n{plain}"


def test_a_name_that_stands_twice_is_removed_twice():
    assert jsonc.loads(jsonc.edited('{"a": 1, "b": 2, "a": 3}', {"b": 2})) == {"b": 2}


@pytest.mark.parametrize("text", ["{,}", '{"a": [,]}', '{"a": 1,,}', "{} /* open", "{} / 2", "}"])
def test_other_mistakes_are_still_mistakes(text):
    with pytest.raises(ValueError, match="line 1"):
        jsonc.loads(text)


NAMES = st.sampled_from(["a", "b", "//", 'é"'])
SCALARS = st.sampled_from([None, True, 1, -0.5, "/*,}", "\\"])
VALUES = st.recursive(SCALARS, lambda v: st.lists(v, max_size=2) | st.dictionaries(NAMES, v))
OBJECTS = st.dictionaries(NAMES, VALUES)
GAPS = st.sampled_from(["", " ", "\n  ", ' // note, "}\n', "/* note,\n] */"])


@given(OBJECTS, OBJECTS, st.data())
def test_any_edit_gives_the_content_and_loses_no_comment(old, new, data):
    tokens = re.findall(r'"(?:\\.|[^"\\])*"|[\w.-]+|\S', json.dumps(old))
    text = ""
    for before, token in zip(["{", *tokens], tokens, strict=False):
        may_trail = token in "}]" and before not in "{["
        text += "," if may_trail and data.draw(st.booleans()) else ""
        text += data.draw(GAPS) + token + data.draw(GAPS)
    assert jsonc.loads(text) == old
    written = jsonc.edited(text, new)
    assert jsonc.loads(written) == new
    assert written.count("note") == text.count("note")

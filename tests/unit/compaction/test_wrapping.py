import html
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnfold_core.compaction import wrapping

SUMMARY = "The parser in src/lexer.py was fixed (see `lex`), and the release checklist remains."


@pytest.mark.parametrize(
    "text",
    [
        "The conversation history before this point was compacted into the following summary:"
        "\n\n<summary>\n{}\n</summary>",
        "This session is being continued from a previous conversation. The summary follows.\n{}",
        "[Context summary] {} [End of summary]",
        "--- summary ---\n{}\n--- end of summary ---",
        "<a><b x='1'><![CDATA[{}]]></b></a>",
        'Summary: "{}"',
    ],
)
def test_wrapping_goes_with_the_summary(text):
    assert wrapping.find(SUMMARY, text.format(SUMMARY)).rest == ""


@pytest.mark.parametrize(
    "prompt",
    [
        "Translate this summary into French:",
        "The summary is wrong.",
        "The summary table in report.md has a bug.",
        "Never compact the database.",
        "/review --all",
        "-v",
        "?",
        "👍",
        "<div>Fix this</div>",
        "<system-reminder>Use tabs.</system-reminder>",
        "```\nrm -r build\n```",
        "继续",
    ],
)
@pytest.mark.parametrize("text", ["{1}\n\n<summary>\n{0}\n</summary>", "{0}\n\n{1}"])
def test_anything_else_comes_back_whole(text, prompt):
    assert wrapping.find(SUMMARY, text.format(SUMMARY, prompt)).rest == prompt


@given(
    st.text("ab1 \n\t\\\"'<>&;né東😀", max_size=30),
    st.sampled_from([str, html.escape, json.dumps, lambda text: text.replace("\n", "\n> ")]),
)
def test_escaping_hides_neither_the_summary_nor_its_phrase(middle, escape):
    summary = f"{SUMMARY} {middle} end"
    assert wrapping.find(summary, escape(summary)).is_certain
    assert wrapping.phrase_hash(summary) in wrapping.phrase_hashes(escape(summary))


def test_a_summary_that_was_edited_is_not_found():
    assert wrapping.find(SUMMARY, SUMMARY.replace("was fixed", "was not fixed")) is None

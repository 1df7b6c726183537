import pytest

from tests.providers import Agent
from turnfold_core.conversation.body import Body
from turnfold_core.formats import api_named
from turnfold_core.formats.request import Request
from turnfold_core.view.places import first_words, in_words


def read(agent):
    return Request.read(api_named(agent.api), Body.of(agent.body()))


@pytest.mark.parametrize(
    ("start", "stop", "expected"),
    [
        (0, 8, (1, "turn 1")),
        (1, 8, (1, "turn 1")),
        (0, 16, (1, "turns 1-2")),
        (9, 11, (2, "turn 2, step 1")),
        (11, 16, (2, "turn 2, steps 2-4")),
    ],
)
def test_a_place_counts_turns_and_the_steps_within_one(start, stop, expected):
    agent = Agent("openai-completions")
    for turn in range(3):
        agent.prompt(f"Task {turn}")
        for step in range(3):
            agent.step("read", {"path": f"{step}.py"}, "text")
        agent.answer("Done.")
    assert in_words(read(agent), range(start, stop)) == expected


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["<system-reminder>Be brief.</system-reminder>", "Fix\n the  parser."], "Fix the parser."),
        (["<command-name>/clear</command-name>", "Fix the parser."], "Fix the parser."),
        (
            [
                "<command-message>review</command-message>\n<command-name>/review</command-name>\n"
                "<command-args>the parser</command-args>",
                "You are a careful reviewer.",
            ],
            "/review the parser",
        ),
        (["\x1b[2J<b>bold</b>"], "\\x1b[2J<b>bold</b>"),
        (["修" * 200], "修" * 79 + "…"),
    ],
)
def test_the_first_words_are_what_the_user_typed(texts, expected):
    agent = Agent("anthropic-messages")
    for text in texts:
        agent.prompt(text)
    assert first_words(read(agent).messages) == expected

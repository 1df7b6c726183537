import pytest

from turnfold_core.formats.edits import Edit
from turnfold_core.formats.errors import Cause, Complaint, cause_of, message_of

WORDINGS = {
    Cause.STALE_THINKING: [
        "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
    ],
    Cause.THROTTLED: ["Rate limit reached: too many tokens per minute"],
    Cause.OVERFLOW: [
        "prompt is too long: 210000 tokens > 200000 maximum",
        "Your input exceeds the context window of this model.",
        "The input token count (9) exceeds the maximum number of tokens allowed",
        "prompt token count of 9 exceeds the limit of 8",
        "the request exceeds the available context size",
        "This model's maximum prompt length is 8",
        "Your request exceeded model token limit",
        "Range of input length should be [1, 8]",
    ],
    Cause.PAIRING: [
        "unexpected `tool_use_id` found in `tool_result` blocks",
        "No tool output found for function call call_1.",
    ],
    Cause.REASONING: [
        "Invalid `signature` in `thinking` block",
        "Item 'rs_1' of type 'reasoning' was provided without its required following item.",
    ],
    Cause.UNKNOWN: [
        "Bad request",
        "",
        None,
        {"detail": []},
        "[" * 100_000,
        {"detail": [{"msg": "Field required", "input": {"content": "Widen the context window"}}]},
    ],
}


@pytest.mark.parametrize("cause", WORDINGS)
def test_the_cause_is_read_from_the_wording(cause):
    assert {cause_of(error) for error in WORDINGS[cause]} == {cause}


@pytest.mark.parametrize(
    ("error", "edit"),
    [
        ({"error": {"message": "Bad item.", "code": "invalid_encrypted_content"}}, Edit.CHECKPOINT),
        ({"error": {"details": {"error_code": "compaction_signature_invalid"}}}, Edit.CHECKPOINT),
        (
            "No endpoints available that support Anthropic's context management features",
            Edit.CLEARING,
        ),
        ({"error": {"metadata": {"raw": '{"param": "prompt_cache_breakpoint"}'}}}, Edit.MARKERS),
        ({"detail": [{"loc": ["body", "id_slot"], "msg": "Extra", "input": "beta"}]}, Edit.SLOT),
    ],
)
def test_an_error_may_name_an_edit(error, edit):
    assert Complaint.of(error).named == {edit}


@pytest.mark.parametrize(
    ("words", "sizes"),
    [
        ("prompt is too long: 210000 tokens > 200000 maximum", (210_000, 200_000, None)),
        (
            "input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000",
            (188_240, 200_000, 21_333),
        ),
        (
            "maximum context length is 128000 tokens. However, you requested about 137000 tokens"
            " (9000 of text input, 128000 in the output).",
            (9000, 128_000, 128_000),
        ),
        ("Input is too long for requested model.", (None, None, None)),
    ],
)
def test_an_overflow_may_state_its_sizes(words, sizes):
    assert Complaint.of(words).sizes == sizes


@pytest.mark.parametrize(
    "error",
    [
        "Bad key\n sk-abcdefghijkl",
        '{"error": {"message": "Bad key sk-abcdefghijkl"}}',
        {"detail": "Bad key sk-abcdefghijkl"},
        [{"error": {"message": "Bad key sk-abcdefghijkl"}}],
        {
            "error": {
                "message": "Failed",
                "metadata": {"raw": '{"error": "Bad key sk-abcdefghijkl"}'},
            }
        },
    ],
)
def test_the_message_is_one_masked_line(error):
    assert message_of(error) == "Bad key [REDACTED]"

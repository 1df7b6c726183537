import pytest

from turnfold_core.formats.errors import Cause, cause_of, message_of

WORDINGS = {
    Cause.STALE_THINKING: [
        "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
    ],
    Cause.CHECKPOINT: [
        {"error": {"message": "Bad item.", "code": "invalid_encrypted_content"}},
        {"error": {"details": {"error_code": "compaction_too_many_tool_references"}}},
        {"error": {"details": {"error_code": "compaction_signature_invalid"}}},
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
        "Item 'rs_1' of type 'reasoning' was provided without its required following item.",
    ],
    Cause.REQUEST_SHAPE: ["Invalid `signature` in `thinking` block", "no low surrogate in string"],
    Cause.UNKNOWN: ["Bad request", "", None, {"detail": []}],
}


@pytest.mark.parametrize(("cause", "error"), [(c, e) for c in WORDINGS for e in WORDINGS[c]])
def test_the_cause_is_read_from_the_wording(cause, error):
    assert cause_of(error) is cause


@pytest.mark.parametrize(
    "error",
    [
        "Bad key\n sk-abcdefghijkl",
        '{"error": {"message": "Bad key sk-abcdefghijkl"}}',
        {"detail": "Bad key sk-abcdefghijkl"},
        [{"error": {"message": "Bad key sk-abcdefghijkl"}}],
    ],
)
def test_the_message_is_one_masked_line(error):
    assert message_of(error) == "Bad key [REDACTED]"

"""The kinds of edit that turnfold makes to a request, any of which a provider may refuse."""

import re
from enum import StrEnum


class Edit(StrEnum):
    """From the likeliest to be refused to the least likely."""

    SLOT = "slot"
    CLEARING = "clearing"
    MARKERS = "markers"
    CHECKPOINT = "checkpoint"
    TRACES = "traces"
    STEPS = "steps"  # a fold that leaves out whole messages
    FOLDS = "folds"  # any fold, and the dropping of the thinking that it has made stale

    @property
    def in_words(self) -> str:
        return _IN_WORDS[self]


_IN_WORDS = {
    Edit.SLOT: "a pinned slot",
    Edit.CLEARING: "the clearing of old tool results",
    Edit.MARKERS: "added cache markers",
    Edit.CHECKPOINT: "a compaction checkpoint",
    Edit.TRACES: "zipped reasoning",
    Edit.STEPS: "leaving out old steps",
    Edit.FOLDS: "folding",
}
_NAMES = {
    Edit.SLOT: r"id_slot|cache_prompt",
    Edit.CLEARING: r"context.management|clear_tool_uses|exclude_tools|\bbetas?\b|anthropic_beta",
    Edit.MARKERS: r"prompt_cache_breakpoint|cache_control",
    Edit.CHECKPOINT: (
        r"invalid_encrypted_content|could not be (?:verified|decrypted)"
        r"|compaction_(?:block|content|signature|too)|`?compaction`? (?:block|item)"
    ),
}


def named_in(words: str) -> frozenset[Edit]:
    """The edits whose fields an error speaks of."""
    return frozenset(edit for edit, name in _NAMES.items() if re.search(name, words, re.IGNORECASE))

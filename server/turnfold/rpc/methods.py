"""The protocol's methods: one table for dispatch, the schema, the docs and the clients' types."""

from typing import NamedTuple

from turnfold_core import protocol as c


class Method(NamedTuple):
    params: type[c.Wire]
    result: type[c.Wire] | None  # none for a notification
    summary: str


# Each is answered by the engine's method of the same name in snake case.
HOST_TO_SIDECAR = {
    "transformRequest": Method(
        c.TransformRequestParams,
        c.TransformRequestResult,
        "Returns the request to send in place of this one. Never waits for a model.",
    ),
    "recogniseUrl": Method(
        c.RecogniseUrlParams,
        c.RecogniseUrlResult,
        "Tells a model's URL from any other, so that other uploads need not be handed over.",
    ),
    "onResponse": Method(
        c.OnResponseParams,
        c.OnResponseResult,
        "Reports how the provider answered. A refusal may earn a repaired request.",
    ),
    "onMessageEnd": Method(
        c.OnMessageEndParams,
        c.OnMessageEndResult,
        "Records the assistant's message, and returns the one for the host to store.",
    ),
    "onTurnEnd": Method(
        c.OnTurnEndParams, c.OnTurnEndResult, "Starts the work that the next request will need."
    ),
    "onSessionEnd": Method(
        c.SessionParams, c.Empty, "Says that the host has closed a session and its subagents."
    ),
    "compact": Method(
        c.CompactParams, c.CompactResult, "Replaces the history so far with a checkpoint."
    ),
    "recall": Method(
        c.RecallParams, c.RecallResult, "Reads a folded span's original, or searches originals."
    ),
    "status": Method(c.StatusParams, c.Status, "Savings, usage, and why a feature is idle."),
    "listSpans": Method(c.SessionParams, c.ListSpansResult, "The session's folded spans."),
    "explain": Method(
        c.ExplainParams,
        c.ExplainResult,
        "The size of each request, and what the last one folded, kept and why.",
    ),
    "listModels": Method(c.Empty, c.Models, "The models that could write forms now."),
    "setHostModels": Method(
        c.Models, c.Empty, "Tells the sidecar which models the host's `complete` can reach."
    ),
    "setCompressionModel": Method(
        c.SetCompressionModelParams,
        c.SetCompressionModelResult,
        "Chooses who writes forms. Rejects an unknown or unauthenticated model.",
    ),
    "setStrategy": Method(c.SetStrategyParams, c.SetStrategyResult, "Chooses what is folded."),
    "setPaused": Method(
        c.SetPausedParams, c.Empty, "Pauses or resumes folding. Every process follows."
    ),
    "setReasoningZip": Method(
        c.SetReasoningZipParams, c.SetReasoningZipResult, "Reads or switches reasoning zip."
    ),
    "restoreEntries": Method(
        c.RestoreEntriesParams,
        c.RestoreEntriesResult,
        "Hands back entries from the host's session file, so that nothing is paid for twice.",
    ),
}

SIDECAR_TO_HOST = {
    "statusChanged": Method(c.Status, None, "The `status` result, when it changes."),
    "entryAdded": Method(c.EntryAddedParams, None, "A form or checkpoint has been written."),
    "complete": Method(
        c.CompleteParams,
        c.CompleteResult,
        "One model call through the host's own registry and login.",
    ),
}

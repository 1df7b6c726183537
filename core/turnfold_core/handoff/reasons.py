"""Reasons for folding nothing that both the planner and the status give."""

OFF = "compression is off: choose a model with `turnfold model`"
DISABLED = "compression is off: compress.enabled is false"
PAUSED = "folding is paused: `turnfold resume` takes it up again"
NET_LOSS = (
    "your recent sessions on this model cost more with folding than without,"
    " so it now folds only when that is free, or for room"
)
NOT_CLEARED = "the provider was asked to clear old tool results, and does not"

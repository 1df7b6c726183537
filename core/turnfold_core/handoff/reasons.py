"""Reasons for folding nothing that both the planner and the status give."""

OFF = "compression is off: choose a model with `turnfold model`"
DISABLED = "compression is off: compress.enabled is false"
PAUSED = "folding is paused: `turnfold resume` takes it up again"

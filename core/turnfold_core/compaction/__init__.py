"""Replaces the start of a history with a checkpoint, and keeps it replaced.

`compactor` answers the host's `compact`. It asks the provider (`native`), or else has a summary
written (`summary`), and `task` turns the result into a `Checkpoint`. The host gets only text.

On each later request, `checkpoint_index` finds the checkpoint by content. Either the host still
sends the covered messages, or it has put the summary in their place (`locate`, `wrapping`).
`checkpoints` then chooses what goes out, and `replay` lays it out: the provider's own items where
this model can read them, and the summary anywhere else. Anthropic's summary only retells the user,
so `restating` adds their own words. A checkpoint that a provider refuses is retired, and its
summary goes instead.
"""

"""The engine behind HTTP, for agents that have no hooks."""

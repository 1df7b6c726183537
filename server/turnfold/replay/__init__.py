"""Plays recorded conversations through a sidecar, to show what it would have saved."""

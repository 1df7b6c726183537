"""Replaces a whole history with a checkpoint, and replays that checkpoint."""

"""Spawns a turnfold sidecar and talks to it."""

"""Superseded by `profile`."""

from turnfold_core.formats.profile import profile_of


def refuses_stale_thinking(model: str) -> bool:
    return profile_of(model).refuses_stale_thinking


def binds_reasoning(model: str) -> bool:
    return profile_of(model).binds_reasoning

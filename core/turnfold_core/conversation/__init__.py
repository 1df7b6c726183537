"""Bytes, messages, steps, turns, content keys and token counts."""

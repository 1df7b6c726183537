"""Plays scenario files against any server that claims to speak the protocol."""

"""Recall as an MCP tool, so that a model needs neither a shell nor the user's approval for it.

An agent keeps its MCP servers for as long as it runs. That makes this process the one to watch
over the agent's proxy as well, and for Codex the one to start it.
"""

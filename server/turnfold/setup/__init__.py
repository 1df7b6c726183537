"""What `turnfold setup` writes for each agent, and how it takes that back.

pi and OpenCode get a file of their own (`plugins`). Claude Code and Codex get edits to their
settings, which point them at the shared proxy (`connection`, `rewriting`), and `checks` tells
whether those still work. `removal` takes back one setup, or all. Every `Change` is worked out and
shown before any is written.
"""

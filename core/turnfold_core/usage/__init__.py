"""The bill and the status.

The `ledger` is told of each turn request and its reply. It bills the request on the `meter`, with
turnfold and without, has `outline` describe what was folded, and stores the session's figures.

`status` is made from the store alone, so an editor or a command sees every agent's sessions.
Figures tell of a session's last request. What is true now also depends on the settings files and
on what the agent has set for itself, which `session_settings` works out.
"""

"""The bill and the status.

The `ledger` is told when a request goes out and how it ended, and keeps one row for it. The `meter`
works out the request's usage with turnfold and without, less the `rereads` that folds caused. A
session's `account` holds the last reading of each conversation, and `rows` prices a reading.
No total is kept: `money` and `savings` add up rows.

The `recorder` stores what each session is doing, with the `outline` of its last request. `status`
is made from the store alone, so an editor or a command sees every agent's sessions. What is true of
a session now also depends on settings and pauses, which `session_state` works out.
"""

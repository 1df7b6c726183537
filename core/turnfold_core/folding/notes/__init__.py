"""The built-in notes: an account of a span that an agent can carry on from, written by no model.

The rule is to drop what the agent can fetch again with one cheap call, and to keep what it cannot.
The account only quotes. It draws no conclusion, and its only verdicts are exit codes and errors
that the host reported.

Each step becomes a list of entries (entry.py): what was said, and for each call a line and what is
kept of its result (calls.py, with output.py and shell.py). account.py leaves out the entries that a
later one has replaced, fits the rest to a budget by rank and age, and writes them out in order.
"""

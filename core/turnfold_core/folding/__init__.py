"""Folds what the agent has finished with.

For each request, compression.py looks up the view that was sent before, hands it to the planner
with everything else that the planner may know (planner_inputs.py), and has keeper.py store the view
that comes back.

The planner (planner.py) is pure. It asks the chosen strategy (strategies/) what to fold, then has
fitting.py fold more if the provider's limits demand it. Both choose among offers.py's folds.

- What may go: retention.py says what stays, telling sentences from code with prose.py.
- When: activity.py says what is still in use, and economics.py what pays.
- What stands in its place: forms.py makes the folds, with a result's own lines from excerpts.py, or
  with a model's note on one of spans.py's turns, which writer.py orders in the background.
  clearing.py is the one way to make room inside a turn of Claude's.

learning.py corrects what is assumed about a provider from its answers, recall.py gives back the
original of what was folded, and session_file.py lets a host keep notes in its own session file.
"""

"""Folds what the agent has finished with.

For each request, compression.py looks up the view that was sent before, hands it to the planner
with everything else that the planner may know (planner_inputs.py), and has keeper.py store the view
that comes back.

The planner (planner.py) is pure. It drops what no longer holds (validity.py), notes what the agent
has fetched again (rereading.py), and asks the chosen strategy (strategies/) what to fold. If the
provider's limits demand more, fitting.py has squeeze.py take it. Both choose among the folds that
offers.py lists. Lastly, cache_marks.py says what the provider should keep cached.

- What may go: retention.py judges a result alone, telling sentences from code with prose.py, and
  inventory.py judges it beside the others.
- When: activity.py says what is still in use, and economics.py what pays.
- What stands in its place: forms.py makes the folds, with a result's own lines from excerpts.py, or
  with a model's note on one of spans.py's turns, which writer.py orders in the background.
  clearing.py is the one way to make room inside a turn of Claude's.

learning.py corrects what is assumed about a provider from its answers, recall.py gives back the
original of what was folded, and session_file.py lets a host keep notes in its own session file.
"""

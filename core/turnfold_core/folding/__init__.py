"""Folds old spans into forms.

For each request, compression.py looks up the view that was sent before, hands it to the planner
with everything else that the planner may know (planner_inputs.py), and has keeper.py store the view
that comes back.

The planner (planner.py) is pure. It asks the chosen strategy (strategies/) what to fold, then has
fitting.py fold more if the provider's limits demand it. Both choose spans with spans.py and build
views with builder.py, whose forms are the built-in account (notes/) or a model's notes, which
writer.py orders in the background. economics.py says what a change costs.

learning.py corrects what is assumed about a provider from its answers, recall.py gives back the
original of what was folded, and session_file.py lets a host keep forms in its own session file.
"""

"""The edits that turn a host's history into what is sent.

A `View` (view.py) is a value that names the edits: for each folded span, the text of its form and
where that goes. `apply` (apply.py) carries them out on each request, and whatever a view does not
name goes out as the bytes that came in. It also carries system messages past steps that are left
out (state.py), marks what the provider should cache (markers.py), and asks Anthropic to clear old
results (clearing.py).

rereads.py finds the results that brought back what a view had removed. transcript.py writes
messages out as plain text.
"""

"""The edits that turn a host's history into what is sent.

A `View` (view.py) is a value that names the edits. `apply` (apply.py) carries them out on each
request, and whatever a view does not name goes out as the bytes that came in. It replaces spans by
their forms (frame.py), carries system messages past them (state.py), and marks the places that the
provider should cache (markers.py). transcript.py writes messages out as plain text.
"""

"""Bytes, messages, steps, turns, content keys and token counts.

`body` splits a request into items that keep their bytes, with the help of `jsontext`. A host
resends its history on every call, so requests share the items that they have in common, and
`memo` keeps with each item what has been worked out from it. `recent` decides which conversations
stay in memory.

A format reads an item as a `Message`: a role, parts, a size in `tokens`, and a key made from its
content. A `Conversation` groups messages into steps and turns, and gives a span's key and size.
"""

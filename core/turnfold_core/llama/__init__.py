"""Keeps a llama-server's prompt cache useful.

A server has a few slots, each with the cache of its last prompt, so a call of turnfold's own could
evict the conversation. `slot_scheduler` sees every request and call. It gives each its slot by the
pure rules in `slots`, and holds our calls back while `active_requests` has one of the host's. After
a fold, `prefill` has the new prompt evaluated while the user is still typing.

`server` speaks to a server, and `probes` remembers what it said. `eviction` is `doctor`'s test.
"""

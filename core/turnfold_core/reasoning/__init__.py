"""Zips a local model's reasoning into a short trace.

When a reply comes, `zipper` asks `rules` which reasoning may be zipped, and has `trace_writer` call
the model that the settings name `compactor`. A host that waits gets the trace back in its message,
and stores it. For any other host the trace goes into the store, and `swap` puts it into each later
request. Signed or encrypted reasoning is never touched.
"""

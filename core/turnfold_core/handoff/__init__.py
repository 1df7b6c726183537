"""What the pipeline hands to the features, so that no feature has to import it.

A feature gets `Services` once, when it is built. For each request it gets values that never change:
`Received` is the request as the host gave it, and `Sent` is what became of it. Whatever a feature
remembers is its own. It keys that weakly by `Session` or by `Received`, and so forgets it when the
pipeline lets go of them.
"""
